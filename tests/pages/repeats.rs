//! A double click, a reload, the Back button and a second tab.

use std::thread::scope;

use attendrix_sandbox::Visitor;
use attendrix_tests::{OrFail, Shutdown};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, OFFICE, Site, assert_page, sent_on};

at_each_width!(a_second_tab_never_undoes_the_first);
fn a_second_tab_never_undoes_the_first(width: u32) {
    let site = Site::college();
    let (desk, page) = (Browser::signed_in(&site, width, OFFICE), site.class_page(4));
    desk.open(&page);
    desk.tab("1");
    desk.open(&page);
    desk.fill(&[("Start", "15:00"), ("End", "15:50")]).press_twice("Move").says("Moved History");
    desk.reload().says("Moved History");
    site.assert_mailed(AARAV, 1, &["at 15:00"]);

    desk.tab("0");
    desk.fill(&[("Room", "Annexe"), ("Reason", "A leak")])
        .press("Move")
        .says("This class has changed since you opened the page");
    assert_eq!(
        ["Start", "Room", "Reason"].map(|label| desk.value(label).0),
        ["15:00", "Annexe", "A leak"]
    );
    desk.press("Move");
    site.assert_mailed(AARAV, 2, &["at 15:00 has a change of room: it is now in Annexe"]);

    desk.open("/office/add?course=HI103");
    let typed = [("Day", &*site.day(5)), ("Start", "10:00"), ("End", "11:00")];
    desk.fill(&typed).press_twice("Add").says("Added History");
    desk.back();
    desk.fill(&typed).press("Add").says("They have a class of this course at that time already.");
    site.assert_mailed(AARAV, 3, &["extra"]);

    desk.open("/office/announce?course=HI103");
    desk.fill(&[("Title", "Bring a map"), ("Message", "And boots.")]).press("Check who");
    desk.press_twice("Send it").says("To History (HI103).");
    desk.back().says("To History (HI103).");
    desk.open("/office/announce?course=HI103");
    desk.fill(&[("Title", "Bring a map"), ("Message", "And boots.")])
        .press("Check who")
        .says("They would get them twice.");
    site.assert_mailed(AARAV, 4, &["And boots."]);
}

#[test]
fn each_form_that_is_sent_many_times_at_once_is_done_once() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let (saturday, tuesday) = (site.day(5), site.day(1));
    let model = site.class_page(4).split_off("/office/class?id=".len());
    let upload = site.upload(&clerk, "timetable", &[("Room 7", "Room 9")]);
    let forms: [(&str, &[(&str, &str)]); 8] = [
        ("/office/waiting", &[("action", "hold")]),
        (&site.class_page(0), &[("action", "cancel")]),
        ("/office/action?id=3", &[("action", "undo")]),
        (
            "/office/add?course=HI103",
            &[
                ("action", "add"),
                ("like", &model),
                ("day", &saturday),
                ("start", "10:00"),
                ("end", "11:00"),
            ],
        ),
        ("/office/close", &[("action", "close"), ("day", &tuesday)]),
        (&upload, &[]),
        ("/office/waiting", &[("action", "release")]),
        (
            "/office/announce",
            &[
                ("action", "announce"),
                ("to", "[null, null, null]"),
                ("title", "Hello"),
                ("body", "Hello"),
            ],
        ),
    ];
    let mut sent = Vec::new();
    for (done, (page, typed)) in (2..).zip(forms) {
        let mut form = Visitor::form(&clerk.get(page).or_fail(), typed);
        if page.ends_with("close") || page.ends_with("announce") {
            form = Visitor::form(&clerk.post(page, &form).or_fail(), typed);
        }
        let answers = scope(|threads| {
            [(); 4]
                .map(|()| threads.spawn(|| sent_on(&clerk.post(page, &form).or_fail())))
                .map(|one| one.join().unwrap())
        });
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
        assert_eq!(site.count("attendrix_impl.office_action"), done, "{page}");
        sent.push((page, form));
        site.wait_until_idle();
    }
    site.assert_mailed(AARAV, 2, &[]);
    // Much later too, when the class is again as the form found it.
    let before = site.office_state();
    sent.iter().for_each(|(page, form)| drop(sent_on(&clerk.post(page, form).or_fail())));
    assert_eq!(site.office_state(), before);
}

#[test]
fn a_release_sends_only_what_its_page_showed() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    sent_on(&clerk.submit("/office/waiting", &[("action", "hold")]).or_fail());
    let form =
        Visitor::form(&clerk.get("/office/waiting").or_fail(), &[("action", "release_silently")]);
    site.sql("UPDATE attendrix_timetable.classes SET room = 'Annexe' WHERE course_id = 'HI103'");
    assert_page(&clerk.post("/office/waiting", &form).or_fail(), 422, "what waits has changed");
    site.wait_until_idle();
    sent_on(&clerk.submit("/office/waiting", &[("action", "release")]).or_fail());
    site.assert_mailed(AARAV, 1, &["Annexe"]);
}

#[test]
fn a_hold_or_a_release_that_is_sent_again_later_says_that_it_does_not_apply_now() {
    let site = Site::college();
    let (clerk, page) = (site.visitor(OFFICE), "/office/waiting");
    let form = |action| Visitor::form(&clerk.get(page).or_fail(), &[("action", action)]);
    let send = |form| clerk.get(&sent_on(&clerk.post(page, form).or_fail())).or_fail();
    let hold = form("hold");
    assert_page(&send(&hold), 200, "Changes are on hold");
    let release = form("release");
    assert_page(&send(&release), 200, "Released. The messages are leaving.");
    assert_page(&send(&hold), 200, "Changes are not on hold");

    sent_on(&clerk.submit(page, &[("action", "hold")]).or_fail());
    sent_on(&clerk.submit(&site.class_page(0), &[("action", "cancel")]).or_fail());
    let again = send(&release);
    assert_page(&again, 200, "A new hold has begun since.");
    assert!(!again.body.contains("The messages are leaving"));
    site.assert_mailed(AARAV, 0, &[]);
}

#[test]
fn a_stale_form_of_choices_is_refused_and_a_repeated_one_is_not() {
    let site = Site::college();
    let aarav = site.visitor(AARAV);
    let page = aarav.get("/settings").or_fail();
    let seen = page.body.rsplit("name=\"seen\" value=\"").next().unwrap()[..32].to_owned();
    let choose = |minutes| {
        let typed = [
            ("action", "choose"),
            ("seen", &seen),
            ("tone", "direct"),
            ("time_format", "24h"),
            ("reminder_minutes", minutes),
        ];
        aarav.post("/settings", &Visitor::form(&page, &typed)).or_fail()
    };
    assert_eq!([choose("20").status, choose("20").status], [303, 303]);
    assert_page(&choose("30"), 422, "your choices have changed since");
    assert_eq!(site.count("attendrix_app.students WHERE reminder_minutes = 20"), 1);
}

#[test]
fn what_was_typed_outlasts_a_restart_of_the_database() {
    let site = Site::college();
    let desk = Browser::signed_in(&site, 360, OFFICE);
    desk.open(&site.class_page(4));
    site.server.stop(Shutdown::Fast).or_fail();
    desk.fill(&[("Reason for cancelling", "Field trip")])
        .press("Cancel the class")
        .says("cannot be reached")
        .says("Field trip");
    site.server.start().or_fail();
    desk.press("Send it again").says("Cancelled History");
    site.assert_mailed(AARAV, 1, &["Field trip"]);
}

#[test]
fn what_was_typed_outlasts_a_sign_out_and_a_locked_table() {
    let site = Site::college();
    let desk = Browser::signed_in(&site, 1280, OFFICE);
    desk.open(&site.class_page(4));
    let mut migration = site.new_session();
    migration.batch_execute("BEGIN; LOCK attendrix_timetable.classes").or_fail();
    desk.fill(&[("Reason for cancelling", "Field trip")])
        .press("Cancel the class")
        .says("has the timetable locked")
        .says("Field trip");
    drop(migration);
    site.sql("DELETE FROM attendrix_impl.session");
    desk.press("Send it again").says("You are signed out").says("Field trip");
    site.assert_mailed(AARAV, 0, &[]);
}

#[test]
fn a_form_that_outlasts_its_upload_or_its_table_says_that_nothing_was_changed() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let upload = || site.upload(&clerk, "timetable", &[("Room 7", "Room 9")]);
    let first = upload();
    let form = Visitor::form(&clerk.get(&first).or_fail(), &[]);
    (0..3).for_each(|_| drop(upload()));
    assert_page(&clerk.post(&first, &form).or_fail(), 404, "This upload is no longer kept");

    site.sql("ALTER TABLE attendrix_timetable.classes RENAME room TO venue");
    let answer = clerk.submit(&site.class_page(0), &[("action", "cancel")]).or_fail();
    assert_page(&answer, 422, "Tell whoever runs the database.");
}
