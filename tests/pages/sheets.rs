//! The office uploads sheets.

use attendrix_import::limits;
use attendrix_sandbox::Visitor;
use attendrix_tests::{OrFail, World};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, act, assert_page, sent_on, token};

at_each_width!(the_office_uploads_a_sheet_sees_what_is_wrong_and_publishes, with_no_script);
fn the_office_uploads_a_sheet_sees_what_is_wrong_and_publishes(width: u32) {
    let site = Site::college();
    let desk = Browser::signed_in(&site, width, OFFICE);
    let upload = |edits: &[(&str, &str)]| {
        desk.press("Sheets");
        desk.fill(&[("Timetable", site.sheet("timetable.csv", edits).to_str().unwrap())])
            .press("Upload")
    };
    desk.press("Sheets");
    desk.picture("office-sheets");
    desk.press("Upload").says("Choose at least one file.");
    upload(&[]).says("would change nothing");
    upload(&[("Friday,09:00", "Fryday,09:00")])
        .says("new-timetable.csv, row 8, column E")
        .says("Fryday")
        .lacks("Publish");
    upload(&[("Course,Name", "Fach,Zweitname"), ("Room 7", "Room 9")])
        .says("expected a column \"course\"")
        .lacks("--");
    desk.fill(&[("Columns", "course=Fach\nname=Zweitname")]);
    let shown = desk
        .press("Read them again")
        .says("6 moved")
        .says("“Fach” as course")
        .says("Room 7 → Fri 09:00-09:50, Room 9");
    desk.picture("office-upload");
    site.assert_mailed(AARAV, 0, &[]);
    desk.press_twice("Publish").says("Imported new-timetable.csv (classes: 6 moved)");
    site.assert_mailed(AARAV, 1, &["is now in Room 9"]);
    site.assert_mailed(AKHIL, 0, &[]);
    shown.says(
        &site
            .value_with::<String>("SELECT body FROM attendrix.inbox($1)", &[&site.person(AARAV)])
            .replace('\n', " "),
    );
    desk.back().says("Imported new-timetable.csv");
    assert_eq!(site.count("attendrix_impl.office_action WHERE actor = 'office@example.edu'"), 1);
}

#[test]
fn what_looks_like_a_mistake_must_be_accepted_and_a_silent_upload_tells_nobody() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let page = site.upload(
        &clerk,
        "timetable",
        &[("Monday,09:00,09:50,", "Monday,09:00,09:50,1"), ("11:30,", "11:30,1")],
    );
    let before = site.office_state();
    let refused = clerk.submit(&page, &[]).or_fail();
    assert_page(&refused, 422, "This looks like a mistake.");
    assert!(!refused.body.contains("--force") && site.office_state() == before);
    sent_on(&clerk.submit(&page, &[("accept", "on"), ("silent", "on")]).or_fail());
    site.assert_mailed(AARAV, 0, &[]);
    assert_eq!(site.count("attendrix_impl.published WHERE is_gone"), 22);
    assert_eq!(site.count("attendrix_impl.office_upload"), 0);
}

#[test]
fn an_upload_is_not_published_over_what_its_page_did_not_show_and_keeps_an_edit() {
    let site = Site::college_on(World::builder().with_defaults(), &[]);
    let clerk = site.visitor(OFFICE);
    let page = site.upload(&clerk, "timetable", &[("Room 7", "Room 9")]);
    let form = Visitor::form(&clerk.get(&page).or_fail(), &[]);
    sent_on(&clerk.submit(&site.class_page(4), &[("action", "cancel")]).or_fail());
    let again = clerk.post(&page, &form).or_fail();
    assert_page(&again, 422, "the timetable has changed since you opened the page");
    sent_on(&clerk.post(&page, &Visitor::form(&again, &[])).or_fail());
    site.assert_mailed(AARAV, 1, &["1 cancelled", "is now in Room 9"]);
}

#[test]
fn a_new_person_can_sign_in_and_one_who_has_left_cannot() {
    let site = Site::college();
    let (clerk, aarav) = (site.visitor(OFFICE), site.visitor(AARAV));
    let page = site.upload(
        &clerk,
        "people",
        &[("0101,Aarav Example,aarav@", "0105,Arjun Example,arjun@")],
    );
    assert_page(&clerk.get(&page).or_fail(), 200, "Joining and leaving are no news");
    sent_on(&clerk.submit(&page, &[("accept", "on")]).or_fail());
    assert_eq!(sent_on(&aarav.get("/week").or_fail()), "/sign-in");
    site.sql("SELECT attendrix.release_changes()");
    assert_page(&site.visitor("arjun@example.edu").get("/").or_fail(), 200, "Algebra");
}

#[test]
fn uploads_have_the_importers_limits() {
    let site = Site::college();
    let clerk = site.visitor(OFFICE);
    let send = |files: &[(&str, &str, &[u8])]| clerk.upload(&token(&clerk), files).or_fail();
    let (large, before) = (vec![b'x'; limits::FILE_BYTES + 1], site.office_state());
    assert_page(&send(&[("people", "large.csv", &large)]), 422, "Large.csv has over 50 MB.");
    assert_page(&send(&[("people", "a.csv", &b"x"[..]); 51]), 422, "at most 50 files");
    assert_eq!(site.office_state(), before);

    let wide = format!("Id,Name,Email\n1,{},a@example.edu\n", "n".repeat(limits::CELL_BYTES + 1));
    for (bytes, words) in
        [(wide.as_bytes(), "10000"), (b"PK\x03\x04 no workbook", "cannot be read")]
    {
        let page = clerk.get(&sent_on(&send(&[("people", "people.xlsx", bytes)]))).or_fail();
        assert_page(&page, 200, "These sheets cannot be read");
        assert_page(&page, 200, words);
    }
    (0..3).for_each(|_| drop(site.upload(&clerk, "people", &[])));
    assert_eq!(site.count("attendrix_impl.office_upload"), 3);
    site.sql("SELECT attendrix.prune(now() + interval '25 hours')");
    assert_eq!(site.count("attendrix_impl.office_upload"), 0);
}

#[test]
fn a_closed_day_stays_closed_and_can_be_reopened_after_a_sheet() {
    let site = Site::college();
    let (clerk, tuesday) = (site.visitor(OFFICE), site.day(1));
    let typed = [("action", "close"), ("day", &*tuesday), ("reason", "Snow")];
    let closure = act(&clerk, "/office/close", &typed);
    site.assert_mailed(AKHIL, 1, &["Snow"]);
    let moved = [("action", "move"), ("day", &*tuesday), ("start", "15:00"), ("end", "16:00")];
    assert_page(&clerk.submit(&site.class_page(4), &moved).or_fail(), 200, "it is closed (Snow)");
    let crowding =
        site.upload(&clerk, "timetable", &[("Friday,09:00,09:50", "Tuesday,15:00,15:50")]);
    assert_page(
        &clerk.submit(&crowding, &[]).or_fail(),
        422,
        "is closed, and the sheets put classes on it (1)",
    );

    let later =
        site.upload(&clerk, "timetable", &[("10:00,11:30,,Great Hall", "10:30,12:00,,Annexe")]);
    sent_on(&clerk.submit(&later, &[]).or_fail());
    site.assert_mailed(AKHIL, 2, &["11 moved"]);
    sent_on(&clerk.submit(&closure, &[("action", "undo")]).or_fail());
    site.assert_mailed(AKHIL, 3, &["is back on", "10:30 in Annexe"]);
    assert_page(&clerk.submit(&closure, &[("action", "undo")]).or_fail(), 422, "done already");
}

#[test]
fn a_preview_names_the_edits_that_a_sheet_overrules_or_puts_on_a_holiday() {
    let site = Site::college();
    let (clerk, saturday) = (site.visitor(OFFICE), site.day(5));
    let moved = [("action", "move"), ("day", &*saturday), ("start", "15:00"), ("end", "16:00")];
    sent_on(&clerk.submit(&site.class_page(4), &moved).or_fail());
    let holidays = site.upload(&clerk, "holidays", &[("2040-03-07", &saturday)]);
    assert_page(
        &clerk.get(&holidays).or_fail(),
        200,
        &format!("on a holiday: HI103 on {saturday}"),
    );
    let timetable =
        site.upload(&clerk, "timetable", &[("Friday,09:00,09:50", "Friday,11:00,11:50")]);
    assert_page(
        &clerk.get(&timetable).or_fail(),
        200,
        &format!("changed their slot or room: HI103 on {saturday}"),
    );
}

#[test]
fn a_sheet_that_catches_up_keeps_a_cancellation_and_a_shared_address_needs_a_tick() {
    let site = Site::college();
    let (clerk, wednesday) = (site.visitor(OFFICE), site.day(2));
    let typed = [
        ("action", "move"),
        ("scope", "weekly"),
        ("day", &*wednesday),
        ("start", "15:00"),
        ("end", "16:30"),
        ("room", "Great Hall"),
    ];
    act(&clerk, &site.class_page(1), &typed);
    site.sql(&format!("UPDATE attendrix_timetable.classes SET is_cancelled = true WHERE starts_at = '{wednesday} 15:00 Europe/London'"));
    let told = site.mailed(AKHIL).len();
    let sheet =
        site.upload(&clerk, "timetable", &[("Tuesday,10:00,11:30", "Wednesday,15:00,16:30")]);
    sent_on(&clerk.submit(&sheet, &[]).or_fail());
    site.assert_mailed(AKHIL, told, &[]);
    assert_eq!(site.count("attendrix_timetable.classes WHERE is_cancelled"), 1);

    let people = site.upload(&clerk, "people", &[("aditi@", "AARAV@")]);
    assert_page(&clerk.submit(&people, &[]).or_fail(), 422, "signs nobody in: aarav@example.edu");
}

#[test]
fn a_line_about_many_classes_has_a_title_only_if_they_all_have_it() {
    let site = Site::college();
    site.sql(
        "UPDATE attendrix_timetable.classes SET room = 'Annexe'
         WHERE course_id = 'MA101' OR course_id = 'HI103'",
    );
    // Algebra has lectures and seminars, and History only lectures.
    site.assert_mailed(AARAV, 1, &["Every class of Algebra from", "History (Lecture) on Fridays"]);
}
