//! The office uploads sheets.

use attendrix_import::limits;
use attendrix_sandbox::Visitor;
use attendrix_tests::{OrFail, World};

use crate::at_each_width;
use crate::browser::Browser;
use crate::support::{AARAV, AKHIL, OFFICE, Site, assert_page, sent_on, token};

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
    assert_page(&clerk.get(&page).or_fail(), 200, "joining and leaving are no news");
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
