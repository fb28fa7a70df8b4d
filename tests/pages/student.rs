//! What a student and a teacher do.

use attendrix_sandbox::Visitor;
use attendrix_standins::VAPID_PUBLIC_KEY;
use attendrix_tests::{OrFail, eventually, request};
use serde_json::{Value, json};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, Site, TEACHER, assert_says};

fn edit(site: &Site, days: u64, hour: &str, assignments: &str) {
    let day = site.day(days);
    site.sql(&format!(
        "UPDATE attendrix_timetable.classes SET {assignments} WHERE starts_at = '{day} {hour} Europe/London'"
    ));
    site.wait_until_idle();
}

at_each_width!(a_student_signs_in_and_sees_what_has_changed, with_no_script);
fn a_student_signs_in_and_sees_what_has_changed(width: u32) {
    let site = Site::college();
    let phone = Browser::new(&site, width);
    phone.open("/week").says("Sign in");
    phone.picture("sign-in");
    phone
        .fill(&[("Your e-mail", " Aarav@Example.edu ")])
        .press("Mail me a link")
        .says("a link is on its way");
    eventually("the link is mailed", || !Visitor::links(&site.standins, AARAV).is_empty());
    phone.open(&Visitor::links(&site.standins, AARAV)[0]);
    phone
        .press("Sign in")
        .says(&format!("Next {} 09:00 to 09:50 Algebra Great Hall", site.date(0)))
        .lacks("Attendance");
    phone.press("Week").says("Nothing is on this week.");
    phone.press(&site.date(0)).says("Botany Lab 2").lacks("Moved");
    phone.press("Inbox").says("Nothing yet.");

    edit(&site, 0, "09:00", "is_cancelled = true, reason = 'The lecturer is ill'");
    edit(&site, 1, "10:00", "room = 'The Old Observatory, Upper Lecture Theatre'");
    edit(
        &site,
        2,
        "11:00",
        "starts_at = starts_at + '3 days 2 hours', ends_at = ends_at + '3 days 2 hours'",
    );
    site.sql(&format!(
        "DELETE FROM attendrix_timetable.classes WHERE starts_at::date = '{}'",
        site.day(4)
    ));
    site.wait_until_idle();
    phone
        .open(&format!("/week?day={}", site.day(3)))
        .says("Teacher Example Cancelled The lecturer is ill")
        .says("The Old Observatory, Upper Lecture Theatre")
        .says("New room was in Great Hall")
        .says(&format!("Moved to {}, 13:00, Room 4", site.date(5)))
        .says(&format!("{} 13:00 to 13:50 Algebra Room 4", site.date(5)))
        .says(&format!("Moved from {}, 11:00", site.date(2)))
        .says("History Room 7 Lecture · Group 1A Cancelled")
        .lacks("Group 1B");
    phone.picture("week");
    phone.press(&site.date(1)).says("New room was in Great Hall").lacks("Algebra");
    phone.press("Later").says("Moved to");
    phone.press("Inbox").says("Inbox 4 unread").says("Reason: The lecturer is ill");
    phone.picture("inbox");
    phone.press("Mark all as read").lacks("unread").says("Reason: The lecturer is ill");

    // One class is on now, and the next one has moved.
    edit(
        &site,
        7,
        "09:00",
        "starts_at = now() - interval '10 min', ends_at = now() + interval '30 min'",
    );
    edit(
        &site,
        8,
        "10:00",
        "starts_at = now() + interval '40 min', ends_at = now() + interval '90 min'",
    );
    phone
        .press("Today")
        .says("Now ")
        .says("Botany Great Hall")
        .says(&format!("Moved from {}, 10:00", site.date(8)));
    assert!(phone.text().0.split("Next").next().unwrap().contains("Algebra"));
    phone.picture("today");

    phone.press("Sign out").says("You are signed out.");
    phone.back().says("Sign in").lacks("Algebra");
    phone.sign_in(&site, TEACHER);
    phone
        .open(&format!("/week?day={}", site.day(0)))
        .says("Group 1B")
        .says("Cancelled")
        .lacks("Botany");
}

at_each_width!(a_student_subscribes_connects_chooses_and_takes_their_data, with_no_script);
fn a_student_subscribes_connects_chooses_and_takes_their_data(width: u32) {
    let site = Site::college();
    let (phone, aarav) = (Browser::signed_in(&site, width, AARAV), site.person(AARAV));
    phone.press("Settings");
    phone.press_twice("Make my calendar address");
    let feed = phone.value("Or add this address").0;
    phone.reload();
    assert_eq!(phone.value("Or add this address").0, feed);
    assert_says(request("GET", &feed, "").body(), "SUMMARY:History (Lecture)");
    phone.picture("settings");
    phone.press("Replace the address");
    assert_eq!(request("GET", &feed, "").status(), 404);
    phone.press("End the address").says("no longer works");

    phone.press_until("Connect Google", "is connected");
    site.wait_until_idle();
    let google = site.standins.google();
    let events = || google.account(&google.accounts()[0]).events().len() as i64;
    assert_eq!(events(), 12 * 3 + 6 + 6);
    phone.reload().says("with 48 events to come");
    phone.press("Disconnect").says("Connect Google Calendar");

    let typed = [("When a class moves", "off"), ("Clock", "2:30 PM"), ("Minutes before", "500")];
    phone.fill(&typed).press("Save").says("from 1 to 180 minutes");
    assert_eq!(phone.value("Clock").0, "12h");
    phone.fill(&[("Minutes before", "25")]).press("Save").says("Your choices are saved.");
    edit(&site, 4, "09:00", "room = 'Room 9'");
    site.assert_mailed(AARAV, 0, &[]);
    edit(&site, 0, "09:00", "is_cancelled = true");
    site.assert_mailed(AARAV, 1, &["at 9:00 AM", "cancelled"]);
    site.assert_mailed(AKHIL, 1, &["at 09:00", "cancelled"]);
    phone.press("Stop news by e-mail").says("News is not mailed");
    edit(&site, 1, "10:00", "is_cancelled = true");
    site.assert_mailed(AARAV, 1, &[]);

    let data: Value = serde_json::from_str(&phone.download("Download my data").0).or_fail();
    assert_eq!(
        (&data["user_id"], &data["profile"][0]["reminder_minutes"]),
        (&json!(aarav), &json!(25))
    );
    assert_eq!(data["sessions"][0]["address"], AARAV);
}

at_each_width!(it_installs_shows_pushes_and_keeps_the_week_until_sign_out);
fn it_installs_shows_pushes_and_keeps_the_week_until_sign_out(width: u32) {
    let mut site = Site::college();
    let (phone, aarav) = (Browser::new(&site, width), site.person(AARAV));
    phone.ask(json!(["subscribe_as", site.standins.push_service().subscribe(aarav)]));
    phone.sign_in(&site, AARAV);
    assert_eq!(phone.ask(json!(["why_not_installable"])), json!([]));
    phone.press("Settings");
    phone.press("Notify me on this device").says("This device now gets your notifications.");
    assert_eq!(phone.evaluate("localStorage.serverKey"), VAPID_PUBLIC_KEY);

    edit(&site, 0, "09:00", "is_cancelled = true");
    site.assert_mailed(AARAV, 0, &[]);
    let [push] = &site.standins.received(aarav)[..] else { panic!("not one push") };
    let payload = json!({"notification": {"title": push.title, "body": push.body, "tag": push.tag, "data": push.data}});
    let shown = "new Promise((go) => setTimeout(go, 300, navigator.serviceWorker.ready)).then((w) => w.getNotifications()).then((all) => all.map((n) => n.body))";
    // Chromium may forget a notification that is listed while it appears. A repeat has the same tag.
    eventually("the push is shown", || {
        phone.ask(json!(["deliver", payload.to_string()]));
        phone.evaluate(shown) == json!([push.body])
    });
    assert_says(&push.body, "cancelled");

    let saved = "caches.match('/week').then((week) => week?.text() ?? '')";
    let week = format!("/week?day={}", site.day(0));
    phone.open(&week).lacks("You are offline");
    eventually("the week is kept", || {
        phone.evaluate(saved).as_str().unwrap().contains("Cancelled")
    });
    phone.press("Sign out");
    eventually("the week is forgotten", || phone.evaluate(saved) == "");
    edit(&site, 1, "10:00", "is_cancelled = true");
    site.assert_mailed(AARAV, 1, &["Botany"]);
    assert_eq!(site.standins.received(aarav).len(), 1);

    phone.sign_in(&site, AKHIL);
    eventually("the worker runs", || phone.evaluate(saved) != "");
    phone.open(&week);
    eventually("his week is kept", || phone.evaluate(saved).as_str().unwrap().contains("Group 1B"));
    site.gateway.terminate().or_fail();
    site.gateway.wait_for_exit().or_fail();
    phone.open("/").says("You are offline.").says("Group 1B").says("Cancelled").lacks("History");
    phone.picture("offline");
}

#[test]
fn an_inbox_says_when_the_cap_holds_newer_news_and_no_summary_is_made_of_no_absences() {
    let site = Site::college();
    site.set("attendrix.push_cap", "1");
    let aarav = site.visitor(AARAV);
    edit(&site, 0, "09:00", "is_cancelled = true");
    assert!(!aarav.get("/inbox").or_fail().body.contains("still to come"));
    edit(&site, 0, "09:00", "is_cancelled = false");
    assert_says(&aarav.get("/inbox").or_fail().body, "that message is still to come");

    edit(
        &site,
        1,
        "10:00",
        "starts_at = now() - interval '2 hours', ends_at = now() - interval '1 hour'",
    );
    let summary = "SELECT reason FROM attendrix.preview_notification($1, 'weekly_summary')";
    assert_says(&site.value_with::<String>(summary, &[&site.person(AARAV)]), "records no absences");
}
