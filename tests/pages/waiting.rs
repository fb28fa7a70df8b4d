//! What waits, why someone was not told, and what is wrong.

use attendrix_standins::{Fault, Provider, Reply};
use attendrix_tests::{OrFail, World, eventually};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, assert_page, assert_says, sent_on};

at_each_width!(the_office_holds_reads_the_very_message_and_releases, with_no_script);
fn the_office_holds_reads_the_very_message_and_releases(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.press("Waiting").says("No change is waiting.");
    desk.press("Hold all changes").says("Changes are on hold");
    desk.open(&site.class_page(4));
    desk.fill(&[("Room", "Annexe")]).press("Move").says("when the hold ends");
    site.wait_until_idle();
    desk.open("/office/week?course=HI103").says("Annexe").says("Not sent yet");
    desk.press("Waiting")
        .says("1 change in 1 course")
        .says("Waits until you release it.")
        .says("Room 7 → ");
    desk.unfold("2 people are affected").says("Aditi Example");
    desk.picture("office-waiting");
    let shown = desk.press("Aarav Example").says("Not sent yet");
    site.assert_mailed(AARAV, 0, &[]);
    assert_page(
        &site.visitor(AARAV).get(&format!("/day?day={}", site.day(4))).or_fail(),
        200,
        "Room 7",
    );

    desk.press("Waiting");
    desk.press("Release and tell them").says("Released.").lacks("on hold");
    site.assert_mailed(AARAV, 1, &["it is now in Annexe"]);
    shown.says(
        &site
            .value_with::<String>("SELECT body FROM attendrix.inbox($1)", &[&site.person(AARAV)])
            .replace('\n', " "),
    );

    desk.press("Hold all changes");
    desk.open(&site.class_page(0));
    desk.press("Cancel the class");
    site.wait_until_idle();
    desk.press("Waiting");
    desk.press("Release without messages");
    site.assert_mailed(AARAV, 1, &[]);
    desk.open(&format!("/office/person?id={}", site.person(AARAV)))
        .says("Not told It was published without messages.")
        .says("Told by email.");
    desk.open("/office/history")
        .says("Released 1 change without messages")
        .says("Held all changes");
}

at_each_width!(the_office_learns_why_a_student_was_not_told);
fn the_office_learns_why_a_student_was_not_told(width: u32) {
    let site = Site::college();
    let (clerk, aarav) = (site.visitor(OFFICE), site.visitor(AARAV));
    sent_on(&aarav.submit("/settings", &[("action", "stop_email")]).or_fail());
    site.sql("UPDATE attendrix_timetable.preferences SET notifications_enabled = false WHERE person_id = attendrix.id('0102')");
    sent_on(&clerk.submit(&site.class_page(2), &[("action", "cancel")]).or_fail());
    site.wait_until_idle();

    let desk = Browser::signed_in(&site, width, OFFICE);
    let about = |name| {
        desk.open("/office");
        desk.fill(&[("Find", name)]).press("Find");
        desk.press(name)
    };
    about("Aarav")
        .says("They have no channel")
        .says("They have stopped news by e-mail.")
        .says("Not told No ");
    desk.picture("office-person");
    about("Aditi")
        .says("They have switched all messages off")
        .says("Not told The student has switched off all messages, or has left.");
    about("Akhil").says("Yes, by e-mail.").says("It is for group 1A, and was not their class.");
    about("Teacher").says("Told by email.");

    // An earlier message about a class is no word of its next change.
    site.sql("UPDATE attendrix_timetable.people SET has_left = true WHERE number = 'T1'");
    site.sql("UPDATE attendrix_timetable.classes SET is_cancelled = false WHERE is_cancelled");
    site.wait_until_idle();
    assert_eq!(
        about("Teacher").says("Not told The student has switched off").0.matches("Told by").count(),
        1
    );
}

#[test]
fn a_college_without_google_is_not_warned_about_it() {
    let site = Site::college();
    site.set_secret("GOOGLE_CLIENT_ID", None).or_fail();
    let desk = Browser::signed_in(&site, 1280, OFFICE);
    site.sql("SELECT pg_reload_conf()");
    eventually("the worker waits", || site.count("attendrix.workers WHERE state = 'waiting'") > 0);
    desk.open("/office").says("Work waits");
    site.set("attendrix.google_redirect_uri", "");
    desk.open("/office").lacks("Work waits");
    desk.press("Health").says("found nothing wrong").lacks("GOOGLE_CLIENT_ID");
}

at_each_width!(a_pause_and_an_outage_are_said_on_every_page_of_the_office);
fn a_pause_and_an_outage_are_said_on_every_page_of_the_office(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.press("Health").lacks("Stops work").says("found nothing wrong");
    site.sql("SELECT attendrix.pause('notification_queue')");
    desk.open(&site.class_page(0)).says("Messages are paused");
    desk.press("Cancel the class").says("Messages are paused");
    desk.press("See what to do").says("Messages are waiting or paused").says("attendrix.resume");
    desk.picture("office-health");

    let outage =
        site.standins.inject(Fault::new(Provider::Mail, Reply::new(421, "Closed for the night")));
    site.sql("SELECT attendrix.resume()");
    eventually("the outage is seen", || {
        site.count("attendrix.providers WHERE trouble ~ 'Closed for the night'") > 0
    });
    desk.press("Waiting")
        .says("Closed for the night")
        .says("5 messages are on the way")
        .lacks("paused");
    site.standins.clear_fault(outage);
    site.assert_mailed(AKHIL, 1, &["cancelled"]);

    site.sql("SELECT attendrix.detach()");
    desk.press("Classes").says("The app's tables are not attached.");
    desk.press("see what is wrong")
        .says("The timetable cannot be read in full")
        .says("attendrix.setup()");
}

#[test]
fn with_every_default_each_kind_of_wait_says_why() {
    let site = Site::college_on(World::builder().with_defaults(), &[]);
    let clerk = site.visitor(OFFICE);
    let waiting = |statements: &str, words: &str| {
        site.sql(statements);
        eventually(words, || clerk.get("/office/waiting").or_fail().body.contains(words));
        clerk.get("/office/waiting").or_fail().body
    };
    let seats = "DELETE FROM attendrix_timetable.seats WHERE person_id = attendrix.id('0101') AND course_id = 'HI103'";
    let page = waiting(seats, "in case the rest of this person");
    assert_says(&page, "Leaves HI103");
    let page = waiting(
        "DELETE FROM attendrix_timetable.classes WHERE course_id = 'MA101'",
        "looks like a mistake",
    );
    assert_says(&page, "36 changes in 1 course");
    assert_says(&page, "It leaves by itself in about");
    site.assert_mailed(AKHIL, 0, &[]);
}
