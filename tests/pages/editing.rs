//! The office finds classes and edits them.

use attendrix_tests::{OrFail, World};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, TEACHER, assert_page, sent_on};

at_each_width!(the_office_sees_the_week_of_a_course_a_group_a_room_and_a_person);
fn the_office_sees_the_week_of_a_course_a_group_a_room_and_a_person(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.text().says("Algebra MA101").says("Aarav Example 0101 · aarav@example.edu");
    desk.picture("office");
    desk.press("Algebra").says(&site.date(0)).says("Group 1A ").says("Group 1B").lacks("Botany");
    desk.press("Classes");
    desk.press("1B").says("Group 1A + 1B").says("12:00 to 12:50").lacks("11:00").lacks("Room 7");
    desk.picture("office-week");
    desk.press("Classes");
    desk.fill(&[("Find", "great")]).press("Find").lacks("Room 4");
    desk.press("Great Hall").says("Algebra").says("Botany").lacks("Seminar");
    desk.press("Classes");
    desk.fill(&[("Find", "nobody %")]).press("Find").says("Nothing has those words.");
    desk.fill(&[("Find", "TUTOR@")]).press("Find");
    desk.press("Tutor Example");
    desk.press("Their week").says("Lab 2").lacks("Algebra");
    desk.press("Earlier").says("Nothing is on this week. The next class is on");
}

at_each_width!(the_office_cancels_moves_and_adds_a_class_and_undoes_it, with_no_script);
fn the_office_cancels_moves_and_adds_a_class_and_undoes_it(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.press("History").says("by the program attendrix");
    desk.open("/office/week?course=HI103");
    desk.press_by_keyboard("History on");
    desk.fill(&[("Reason for cancelling", "Field trip")])
        .press_by_keyboard("Cancel the class")
        .says("Cancelled History for 1A");
    site.assert_mailed(AARAV, 1, &[&format!("on {} at 09:00", site.date(4)), "Reason: Field trip"]);
    desk.press("Undo").says("Undid, for 1 class: Cancelled History");
    site.assert_mailed(AARAV, 2, &["is back on"]);
    site.assert_mailed(AKHIL, 0, &[]);

    // Into the hall, while the same students have Botany there.
    desk.open(&site.class_page(4));
    let tuesday = site.day(1);
    desk.fill(&[
        ("Day", &tuesday),
        ("Start", "11:00"),
        ("End", "10:50"),
        ("Room", "great hall"),
        ("Reason", "A guest comes"),
    ]);
    desk.press("Move").says("The class must end after it starts.");
    desk.fill(&[("End", "11:50")])
        .press("Move")
        .says("Botany is on from 10:00 to 11:30, in Great Hall, for A")
        .says("Nothing is changed yet.");
    desk.picture("office-clash");
    site.assert_mailed(AARAV, 2, &[]);
    desk.press("Move anyway").says("Moved History");
    desk.picture("office-action");
    site.assert_mailed(
        AARAV,
        3,
        &[&format!("is now on {} at 11:00 in great hall", site.date(1)), "Reason: A guest comes"],
    );

    desk.open("/office/week?course=MA101");
    desk.press("Add a class");
    let saturday = site.day(5);
    desk.fill(&[
        ("For", "Group 1B"),
        ("Day", &saturday),
        ("Start", "10:00"),
        ("End", "12:00"),
        ("Room", "Room 4"),
        ("Reason", "Revision"),
    ]);
    desk.press("Add").says("Added Algebra for 1B");
    for told in [AKHIL, TEACHER] {
        site.assert_mailed(
            told,
            1,
            &[&format!("{} at 10:00 in Room 4", site.date(5)), "Reason: Revision"],
        );
    }
    let week = format!("/week?day={saturday}");
    assert_page(&site.visitor(AKHIL).get(&week).or_fail(), 200, "Revision");
    desk.press("Undo").says("removed");
    site.assert_mailed(AKHIL, 2, &["cancelled"]);
    site.assert_mailed(AARAV, 3, &[]);
    desk.open("/office/history")
        .says("Added Algebra for 1B")
        .says("Undone Revision office@example.edu");
    desk.picture("office-history");
}

at_each_width!(the_office_changes_a_weekly_slot_and_closes_a_day, with_no_script);
fn the_office_changes_a_weekly_slot_and_closes_a_day(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    desk.open(&site.class_page(16));
    let thursday = site.day(17);
    desk.fill(&[
        ("Day", &thursday),
        ("Start", "09:00"),
        ("End", "09:50"),
        ("Move", "Every week"),
        ("Reason", "By request"),
    ]);
    desk.press("Move").says("This would change 10 classes.");
    desk.press("Move: confirm").says("weekly from");
    site.assert_mailed(
        AARAV,
        1,
        &["on Wednesdays at 11:00 is now Thursdays at 09:00", "By request"],
    );
    // The clocks may change during the term.
    let slot = "attendrix_timetable.classes WHERE to_char(starts_at AT TIME ZONE 'Europe/London', 'Dy HH24:MI')";
    assert_eq!(
        [
            site.count(&format!("{slot} = 'Thu 09:00'")),
            site.count(&format!("{slot} = 'Wed 11:00'"))
        ],
        [10, 2]
    );

    desk.press("Classes");
    desk.press("Close a day");
    desk.fill(&[("Day", "2020-01-06"), ("Reason", "Snow")])
        .press("Close the day")
        .says("That day is over");
    desk.fill(&[("Day", &thursday)]).press("Close the day").says("This would change 2 classes.");
    desk.press("Close the day: confirm").says("(2 classes)");
    site.assert_mailed(AARAV, 2, &["2 cancelled", "Snow"]);
    let closure = desk.address().0;

    // One is put back at another time, so the undo leaves that one alone.
    desk.press("Algebra");
    desk.fill(&[("Start", "08:00"), ("End", "08:50")])
        .press("Put back on")
        .says("it is closed (Snow)");
    desk.press("Put back on anyway");
    site.assert_mailed(AARAV, 3, &["at 08:00"]);
    desk.open(&closure[site.gateway.url().len()..]);
    desk.press("Undo").says("1 other is over or changed again");
    desk.press("Undo: confirm");
    site.assert_mailed(AARAV, 4, &["Botany", "is back on"]);
    site.assert_mailed(AKHIL, 0, &[]);
}

#[test]
fn with_every_default_an_edit_that_is_undone_at_once_is_never_told() {
    let site = Site::college_on(World::builder().with_defaults(), &[]);
    let clerk = site.visitor(OFFICE);
    let cancel =
        |days| sent_on(&clerk.submit(&site.class_page(days), &[("action", "cancel")]).or_fail());
    let mistake = cancel(0);
    assert_page(&clerk.get(&mistake).or_fail(), 200, "Students hear of it in about");
    sent_on(&clerk.submit(&mistake, &[("action", "undo")]).or_fail());
    cancel(4);
    site.assert_mailed(AARAV, 1, &["History"]);
    site.assert_mailed(AKHIL, 0, &[]);
}

#[test]
fn what_is_typed_wrongly_is_named_and_changes_nothing() {
    let site = Site::college();
    let (clerk, page, before) = (site.visitor(OFFICE), site.class_page(0), site.office_state());
    let (monday, long) = (site.day(0), "x".repeat(201));
    let skipped: String = site.value(
        "SELECT min(day)::date::text FROM generate_series(current_date, current_date + 370, '1 day') AS day
         WHERE to_char(day, 'MM Dy') = '03 Sun' AND extract(day FROM day) > 24",
    );
    for (wrong, words) in [
        (&[("day", "03/04/2027")][..], "is not a day such as"),
        (&[("day", "2027-02-30")], "is not a day such as"),
        (&[("day", "")], "Give both the day and the time."),
        (&[("start", "9am")], "is not a time such as 14:30"),
        (&[("day", "2020-01-06")], "That time is over."),
        (&[("day", "2207-01-06")], "Check the year."),
        (&[("day", &skipped), ("start", "01:30")], "The clocks skip 01:30"),
        (&[("reason", &long)], "at most 200 characters"),
        (&[], "That is how the class is already."),
        (&[("action", "shred")], "no such action"),
        (&[("action", "import")], "no such action"),
    ] {
        let same = [
            ("action", "move"),
            ("day", &monday),
            ("start", "09:00"),
            ("end", "09:50"),
            ("room", "Great Hall"),
        ];
        assert_page(&clerk.submit(&page, &[&same, wrong].concat()).or_fail(), 422, words);
    }
    assert_eq!(site.office_state(), before);
    for address in [
        "/office/class?id=7",
        "/office/action?id=999",
        "/office/week",
        "/office/upload",
        "/nowhere",
    ] {
        assert_page(&clerk.get(address).or_fail(), 404, "There is no such page");
    }
    for address in ["/office/action?id=x", "/office/week?room=1&day=soon", "/office?q=%00"] {
        assert_page(&clerk.get(address).or_fail(), 400, "That did not work");
    }
}
