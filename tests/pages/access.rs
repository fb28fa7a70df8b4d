//! Who may see and do what, and that users' text stays text.

use std::collections::BTreeSet;
use std::fs;

use attendrix_sandbox::{Visitor, workspace};
use attendrix_tests::OrFail;

use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, act, assert_says, sent_on, token};

const OWN: [&str; 8] =
    ["/", "/day", "/week", "/inbox", "/attendance", "/settings", "/export", "/report"];
const OPEN: [&str; 4] = ["/sign-in", "/sign-in/link", "/worker.js", "/static/style.css"];

/// The address of each of the office's pages, once there is something on each.
fn office_pages(site: &Site, clerk: &Visitor, words: &str) -> Vec<String> {
    let typed = [
        ("action", "announce"),
        ("to", "[\"HI103\", null, null]"),
        ("title", words),
        ("body", words),
    ];
    let announcement = act(clerk, "/office/announce", &typed);
    let action = sent_on(
        &clerk.submit(&site.class_page(4), &[("action", "cancel"), ("reason", words)]).or_fail(),
    );
    site.wait_until_idle();
    site.sql("SELECT attendrix.hold_changes()");
    let moved = [
        ("action", "move"),
        ("day", &site.day(11)),
        ("start", "16:00"),
        ("end", "17:00"),
        ("room", words),
        ("reason", words),
    ];
    sent_on(&clerk.submit(&site.class_page(11), &moved).or_fail());
    let plain = [
        "",
        "/add?course=HI103",
        "/announce",
        "/announcements",
        "/close",
        "/health",
        "/history",
        "/sheets",
        "/waiting",
        "/week?course=HI103",
    ];
    let upload = site.upload(
        clerk,
        "timetable",
        &[("Room 7", &format!("\"{}\"", words.replace('"', "\"\"")))],
    );
    let person = format!("/office/person?id={}", site.person(AARAV));
    plain
        .map(|rest| format!("/office{rest}"))
        .into_iter()
        .chain([announcement, action, upload, person, site.class_page(4)])
        .collect()
}

/// By the names of their templates, which each have a route.
fn assert_all_are_walked(folder: &str, addresses: &[String], others: &[&str]) {
    let templates =
        fs::read_dir(workspace::root().join("crates/gateway/src/pages/templates").join(folder))
            .or_fail();
    let names =
        templates.map(|file| file.or_fail().path().file_stem().unwrap().display().to_string());
    let walked = addresses
        .iter()
        .map(|address| address.split('?').next().unwrap().rsplit('/').next().unwrap());
    let walked: BTreeSet<_> = walked.chain(others.iter().copied()).collect();
    assert_eq!(names.filter(|name| !walked.contains(&**name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_route_gives_each_kind_of_visitor_only_what_is_theirs() {
    let site = Site::college();
    site.sql("INSERT INTO attendrix.office_members VALUES (' Teacher@example.edu'), ('former@example.edu')");
    let [aarav, akhil, former_teacher, former, member] =
        [AARAV, AKHIL, "teacher@example.edu", "former@example.edu", OFFICE]
            .map(|address| site.visitor(address));
    let stranger = site.stranger();
    let office = office_pages(&site, &member, "For History only");
    let tokens = [
        aarav.get("/"),
        akhil.get("/"),
        former_teacher.get("/office"),
        former.get("/office"),
        stranger.get("/sign-in"),
    ]
    .map(|page| page.or_fail().field("token").unwrap());
    site.sql("DELETE FROM attendrix.office_members WHERE email <> 'office@example.edu'");
    assert_all_are_walked("office", &office, &["find", "renew"]);
    assert_all_are_walked("own", &OWN.map(str::to_owned), &["today"]);
    let outsiders =
        [(&aarav, 403), (&akhil, 403), (&former_teacher, 403), (&former, 303), (&stranger, 303)];

    let (before, members_token) = (site.office_state(), token(&member));
    for address in &office {
        let page = member.get(address).or_fail();
        assert_eq!(page.status, 200, "{address}");
        assert_says(page.header("content-security-policy"), "default-src 'none'");
        assert_eq!(page.header("cache-control"), "no-store");
        let takes_forms = member.post(address, &[("token", "")]).or_fail().status != 405;
        for ((visitor, status), token) in outsiders.iter().zip(&tokens) {
            let seen = visitor.get(address).or_fail();
            assert!(
                seen.status == *status && !seen.body.contains("History"),
                "{address}: {seen:?}"
            );
            for action in ["hold", "release", "cancel", "undo", "withdraw", "close", "announce"]
                .iter()
                .filter(|_| takes_forms)
            {
                let form = |token| {
                    Visitor::form(
                        &page,
                        &[("token", token), ("action", action), ("day", &site.day(0))],
                    )
                };
                let refused = visitor.post(address, &form(token)).or_fail();
                assert!(
                    [303, 401, 403].contains(&refused.status),
                    "{address} {action}: {refused:?}"
                );
                assert!(["", "/sign-in"].contains(&refused.header("location")), "{refused:?}");
                assert_eq!(
                    member.post(address, &form(token)).or_fail().status,
                    403,
                    "{address} {action}"
                );
            }
        }
    }
    for ((visitor, status), token) in outsiders.iter().zip(&tokens) {
        let files = [("people", "people.csv", &b"Id,Name\n1,A\n"[..])];
        assert_eq!(
            [visitor.upload(token, &files), member.upload(token, &files)]
                .map(|page| page.or_fail().status),
            [*status, 403]
        );
    }
    assert_eq!(site.office_state(), before);

    // No parameter names another student.
    let id = site.person(AARAV);
    site.add_new_device(&mut site.new_session(), id, "webpush").or_fail();
    for path in OWN.iter().chain(&["/report.csv"]) {
        let address = format!("{path}?day={}&id={id}&user_id={id}&person={id}", site.day(4));
        let [own, others] = [&aarav, &akhil].map(|student| student.get(&address).or_fail());
        let status = if path.starts_with("/report") { 404 } else { 200 };
        assert_eq!([own.status, others.status], [status; 2], "{path}");
        assert!(
            !others.body.contains("History") && !others.body.to_lowercase().contains("aarav"),
            "{others:?}"
        );
        assert_eq!(
            own.body.contains("For History only"),
            ["/day", "/week", "/inbox", "/export"].contains(path),
            "{path}"
        );
        for nobody in [&stranger, &former] {
            assert_eq!(sent_on(&nobody.get(&address).or_fail()), "/sign-in");
        }
        assert!([303, 404].contains(&member.get(&address).or_fail().status), "{path}");
    }
    let device = site.value::<i64>("SELECT id FROM attendrix.devices").to_string();
    for (visitor, token, status) in [
        (&akhil, &tokens[1], 303),
        (&aarav, &tokens[1], 403),
        (&stranger, &tokens[4], 401),
        (&member, &members_token, 404),
    ] {
        for page in ["/settings", "/inbox"] {
            let form = [("token", &**token), ("action", "remove_device"), ("id", &device)];
            assert_eq!(visitor.post(page, &form).or_fail().status, status);
        }
    }
    assert_eq!(aarav.post("/sign-out", &[("token", &tokens[1])]).or_fail().status, 403);
    assert_eq!(site.count("attendrix.devices"), 1);
    OPEN.iter().for_each(|path| assert_eq!(stranger.get(path).or_fail().status, 200));
}

#[test]
fn the_gateways_own_login_cannot_enter_the_office() {
    let site = Site::college();
    site.sql("SET ROLE gateway");
    let vouched: String = site.value_with("SELECT attendrix.sign_in_by_oidc($1)", &[&OFFICE]);
    for (session, sqlstate) in [(&*vouched, "0P000"), ("invented", "28000")] {
        for call in [
            "office_page('$', 'find')",
            "office_action('$', 'hold', '{}')",
            "office_upload('$', '{people}', '{a}', '{a}')",
            "office_file('$', gen_random_uuid(), 1)",
            "office_rows('$', 'rest', now())",
        ] {
            assert_eq!(
                site.error(&format!("SELECT attendrix.{}", call.replace('$', session))).sqlstate,
                sqlstate,
                "{call}"
            );
        }
    }
    for role in ["gateway", "attendrix_app", "attendrix_worker"] {
        let joins = format!(
            "RESET ROLE; SET ROLE {role}; INSERT INTO attendrix.office_members VALUES ('me@example.edu')"
        );
        site.assert_error(&joins, "42501", "permission denied");
    }
}

#[test]
fn markup_in_names_rooms_and_reasons_stays_text() {
    const MARKUP: &str = r#""><marquee onfocus=1>'&amp;{{ 1 }}</textarea><img src=x>"#;
    let site = Site::college();
    let silently = "SET attendrix.announce = off";
    site.sql(&format!(
        "{silently}; UPDATE attendrix_timetable.people SET name = $${MARKUP}$$; UPDATE attendrix_timetable.courses SET name = $${MARKUP}$$ || id;
         UPDATE attendrix_timetable.classes SET room = $${MARKUP}$$, title = $${MARKUP}$$, note = $${MARKUP}$$, link = 'javascript:alert(1)'
         WHERE course_id = 'HI103'"
    ));
    site.wait_until_idle();
    let office = office_pages(&site, &site.visitor(OFFICE), MARKUP);
    let browser = Browser::signed_in(&site, 360, OFFICE);
    let has_no_text = ["/office/close", "/office/health", "/office/sheets"];
    for address in office.iter().filter(|address| !has_no_text.contains(&&***address)) {
        browser.open(address).says(MARKUP);
    }
    browser.open("/office/announce");
    browser.fill(&[("To", "All"), ("Title", MARKUP), ("Message", MARKUP)]).press("Check who");
    assert_eq!([browser.value("Title").0, browser.value("Message").0], [MARKUP; 2]);
    browser.sign_in(&site, AARAV).says(MARKUP);
    for path in ["/day", "/week", "/inbox"] {
        browser.open(&format!("{path}?day={}", site.day(18))).says(MARKUP);
        assert_eq!(browser.evaluate("document.querySelectorAll('[href^=javascript]').length"), 0);
    }
}
