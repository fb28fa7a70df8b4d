//! The office announces.

use attendrix_tests::OrFail;

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, TEACHER, act, assert_page, sent_on};

at_each_width!(the_office_announces_corrects_cancels_and_sees_who_was_reached, with_no_script);
fn the_office_announces_corrects_cancels_and_sees_who_was_reached(width: u32) {
    let site = Site::college();
    sent_on(
        &site
            .visitor("aditi@example.edu")
            .submit("/settings", &[("action", "stop_email")])
            .or_fail(),
    );
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.press("Announcements").says("None lately.");
    desk.open("/office/week?group=1A");
    desk.press("Announce to them");
    desk.fill(&[("Title", "Guest lecture"), ("Message", &"é".repeat(600))])
        .press("Check who")
        .says("1200 bytes long");
    assert_eq!(desk.value("Message").0.chars().count(), 600);
    desk.fill(&[("Message", "At 4 in Room 12."), ("Day", &site.day(0)), ("Time", "08:00")]);
    desk.press("Check who").says("This goes to 2 students (group 1A)");
    desk.picture("office-announce");
    desk.press("Send it").says(&format!("It leaves on {}, 08:00", site.date(0)));
    site.assert_mailed(AARAV, 0, &[]);

    desk.fill(&[("Message", "At 4 in Room 21."), ("Day", ""), ("Time", "")]).press("Save");
    site.assert_mailed(AARAV, 1, &["At 4 in Room 21."]);
    site.assert_mailed(AKHIL, 0, &[]);
    desk.reload()
        .says("Reached 1 of 2")
        .says("Aditi Example No channel")
        .says("Aarav Example Reached by email");
    desk.picture("office-announcement");
    desk.fill(&[("Message", "At 5 in Room 21.")]).press("Check who");
    desk.press("Send it").says("Correction: Guest lecture");
    site.assert_mailed(AARAV, 2, &["At 5 in Room 21."]);

    for (title, day, time) in [("Never mind", &*site.day(1), "08:00"), ("Welcome", "", "")] {
        desk.press("Announcements");
        desk.press("Write one");
        desk.fill(&[
            ("To", "All students"),
            ("Title", title),
            ("Message", title),
            ("Day", day),
            ("Time", time),
        ]);
        desk.press("Check who").says("4 students");
        desk.press("Send it");
        if !day.is_empty() {
            desk.press("Cancel the announcement").says("nobody got it");
        }
    }
    site.assert_mailed(AKHIL, 1, &["Welcome"]);
    site.assert_mailed(TEACHER, 0, &[]);
    desk.press("Announcements").says("Never mind Cancelled").says("reached 3 of 4");
}

#[test]
fn a_correction_starts_as_urgent_as_the_first_and_the_office_is_told_who_waits() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let typed = [
        ("action", "announce"),
        ("to", r#"["HI103", null, null]"#),
        ("title", "Bus"),
        ("body", "At 8."),
        ("urgent", "on"),
    ];
    for (typed, says, is_urgent) in
        [(&typed[..], "quiet hours too.", true), (&typed[..4], "gets it afterwards.", false)]
    {
        assert_page(&clerk.submit("/office/announce", typed).or_fail(), 200, says);
        let page = act(&clerk, "/office/announce", typed);
        site.wait_until_idle();
        let page = clerk.get(&page).or_fail();
        assert_page(&page, 200, "Send a correction");
        assert_eq!(page.body.contains(r#"name="urgent" checked"#), is_urgent);
    }
}
