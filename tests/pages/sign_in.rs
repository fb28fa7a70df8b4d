//! Signing in by a mailed link.

use attendrix_sandbox::{Gateway, Visitor};
use attendrix_tests::{OrFail, World, command, eventually};

use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, assert_page, sent_on};

const SPENT: &str = "That link has been used";

#[test]
fn a_link_is_spent_once_by_a_post_and_is_kept_nowhere() {
    let site = Site::college_on(World::builder().with_defaults(), &[]);
    let (owner, filter) = (site.stranger(), site.stranger());
    let link = owner.link_for(&site.standins, AARAV).or_fail();
    let secret = link.rsplit('=').next().unwrap();
    let everything = || {
        let tables = "SELECT concat(ARRAY(SELECT l FROM attendrix_impl.sign_in_link l), ARRAY(SELECT s FROM attendrix_impl.session s))";
        let dump = command::output(&mut site.server.pg_dump()).or_fail();
        [site.value(tables), dump, site.server_log(), site.gateway.log()].concat()
    };
    assert_eq!(filter.get(&link).or_fail().status, 200);
    assert_eq!(sent_on(&filter.get("/").or_fail()), "/sign-in");
    assert_page(
        &site.stranger().post("/sign-in/link", &[("secret", secret)]).or_fail(),
        403,
        "out of date",
    );
    assert!(!everything().contains(secret));

    let entered = owner.submit(&link, &[]).or_fail();
    assert!(entered.header("set-cookie").ends_with("HttpOnly; SameSite=Lax"), "{entered:?}");
    assert_page(&owner.get("/").or_fail(), 200, "Algebra");
    assert_page(&filter.submit(&link, &[]).or_fail(), 410, SPENT);
    let session = owner.session().unwrap();
    assert!(![secret, &session].iter().any(|secret| everything().contains(secret)));

    let token = owner.get("/").or_fail().field("token").unwrap();
    assert_eq!(sent_on(&owner.post("/sign-out", &[("token", token)]).or_fail()), "/sign-in?out");
    assert_eq!(sent_on(&site.stranger().with_session(&session).get("/").or_fail()), "/sign-in");
    assert_page(&owner.submit(&link, &[]).or_fail(), 410, SPENT);
}

#[test]
fn a_double_click_signs_in_and_a_link_may_be_pasted() {
    let site = Site::college();
    let phone = Browser::new(&site, 360);
    phone.open(&site.stranger().link_for(&site.standins, AARAV).or_fail());
    phone.press_twice("Sign in").says("Signed in as aarav@");
    let link = site.stranger().link_for(&site.standins, AKHIL).or_fail();
    phone.open("/sign-in?sent");
    phone.unfold("The link opens in another browser");
    phone
        .fill(&[("Copy it", &format!(" {}{link} ", site.gateway.url()))])
        .press("Sign in here")
        .says("Signed in as akhil@");
    assert_eq!(site.column::<String>("SELECT address FROM attendrix_impl.session"), [AKHIL]);
}

#[test]
fn links_and_sessions_end() {
    let site = Site::college();
    let link = site.stranger().link_for(&site.standins, AARAV).or_fail();
    let lasts =
        "attendrix_impl.sign_in_link WHERE expires_at - now() BETWEEN '14 min' AND '15 min'";
    assert_eq!(site.count(lasts), 1);
    site.sql("UPDATE attendrix_impl.sign_in_link SET expires_at = now()");
    assert_page(&site.stranger().submit(&link, &[]).or_fail(), 410, SPENT);

    let [phone, laptop, akhil, clerk] =
        [AARAV, AARAV, AKHIL, OFFICE].map(|address| site.visitor(address));
    let token = phone.get("/").or_fail().field("token").unwrap();
    sent_on(&phone.post("/sign-out", &[("token", &*token), ("everywhere", "")]).or_fail());
    assert_eq!(sent_on(&laptop.get("/").or_fail()), "/sign-in");

    site.sql("UPDATE attendrix_impl.session SET created_at = now() - interval '8 days'");
    assert_page(&clerk.get("/office").or_fail(), 403, "Sign in again for the office");
    assert_eq!(akhil.get("/").or_fail().status, 200);
    site.sql("UPDATE attendrix_impl.session SET expires_at = now()");
    assert_eq!(sent_on(&akhil.get("/").or_fail()), "/sign-in");
    site.sql("SELECT attendrix.prune()");
    assert_eq!(site.count("attendrix_impl.session") + site.count("attendrix_impl.sign_in_link"), 0);
}

#[test]
fn an_unknown_or_shared_address_is_answered_alike_and_gets_nothing() {
    let site = Site::college();
    let early = site.stranger().link_for(&site.standins, AKHIL).or_fail();
    site.sql(
        "UPDATE attendrix_timetable.people SET email = 'AKHIL@example.edu' WHERE number = '0104'",
    );
    assert_page(&site.stranger().submit(&early, &[]).or_fail(), 410, SPENT);
    let answers = [AARAV, "nobody@example.edu", AKHIL].map(|address| {
        [(); 7].map(|()| {
            let page = site.stranger().submit("/sign-in", &[("email", address)]).or_fail();
            (page.status, page.header("location").to_owned())
        })
    });
    assert_eq!(answers[0], answers[1]);
    assert_eq!(answers[0][..4], answers[2][..4]);
    assert_eq!(
        answers[0].each_ref().map(|(status, _)| *status),
        [303, 303, 303, 303, 303, 429, 429]
    );
    // The database has the same limit, for a gateway that has been restarted.
    site.rows("SELECT attendrix.ask_for_sign_in_link($1)", &[&AARAV]);
    site.wait_until_idle();
    assert_eq!([Visitor::links(&site.standins, AARAV).len(), site.standins.mails().len()], [5, 6]);

    let ask = |number| {
        site.stranger().submit("/sign-in", &[("email", &format!("{number}@example.edu"))]).or_fail()
    };
    assert!((0..1000).any(|number| ask(number).status == 429));
}

#[test]
fn an_address_that_is_given_to_another_ends_its_sessions() {
    let site = Site::college();
    let aarav = site.visitor(AARAV);
    site.sql("UPDATE attendrix_timetable.people SET email = CASE number WHEN '0101' THEN 'new@example.edu' ELSE 'aarav@example.edu' END
              WHERE number IN ('0101', '0103')");
    assert_eq!(sent_on(&aarav.get("/inbox").or_fail()), "/sign-in");
}

#[test]
fn a_link_overtakes_news_and_many_links_do_not_starve_it() {
    let site = Site::college();
    site.set("attendrix.email_rate", "60");
    site.sql("UPDATE attendrix_timetable.classes SET room = 'Annexe' WHERE title = 'Lecture'");
    eventually("the first news is mailed", || !site.standins.mails().is_empty());
    site.sql(
        "SELECT attendrix.ask_for_sign_in_link('office@example.edu') FROM generate_series(1, 5)",
    );
    site.wait_until_idle();
    let is_link: Vec<_> =
        site.standins.mails().iter().map(|mail| mail.list_unsubscribe.is_none()).collect();
    let place = |kind, last| {
        let mut places = (0..is_link.len()).filter(|at| is_link[*at] == kind);
        if last { places.next_back() } else { places.next() }.unwrap()
    };
    assert_eq!(is_link.len(), 11);
    assert!(place(true, false) < place(false, true), "{is_link:?}");
    assert!(is_link[place(true, false)..place(true, true)].contains(&false), "{is_link:?}");
}

#[test]
fn the_pages_need_no_jwt_key_and_say_when_mail_is_not_set_up() {
    let site = Site::college();
    let url = site.server.url(Gateway::USER);
    let behind_tls = Gateway::launch_with_secret(
        &url,
        "",
        &["--pages", "--public-url=https://timetable.example.edu"],
    )
    .or_fail();
    let cookie =
        Visitor::new(behind_tls.url()).get("/sign-in").or_fail().header("set-cookie").to_owned();
    assert!(cookie.starts_with("__Host-") && cookie.ends_with("; Secure"), "{cookie}");
    assert_eq!(
        Visitor::new(Gateway::launch(&url, &[]).or_fail().url()).get("/sign-in").or_fail().status,
        404
    );

    site.set("attendrix.smtp_url", "");
    eventually("it says so", || {
        let page = site
            .stranger()
            .submit("/sign-in", &[("email", &format!("{}@example.edu", fastrand::u32(..)))]);
        page.or_fail().body.contains("not set up to send mail")
    });
}
