//! What students get of an import.

use attendrix_sandbox::example;
use attendrix_tests::{OrFail, World, eventually};

use crate::support::*;

#[test]
fn with_every_default_a_changed_cell_is_one_message_in_the_dry_runs_words() {
    let office = Office::on(World::builder().with_defaults());
    office.run(FIRST);
    let aarav = office.person("0101");
    example::connect_student(&mut office.new_session(), aarav).or_fail();
    office.wait_until_idle();
    assert_eq!(office.events(aarav).iter().filter(|event| !event.all_day).count(), 44);

    office.edit("timetable.csv", "Room 7", "Room 9");
    let report = office.report(&format!("{AGAIN} --dry-run"));
    assert_eq!(report["messages"][0]["to"], "Aarav Example");
    office.run(AGAIN);
    let news = "attendrix.notification_log WHERE subject = 'news' AND decided_at IS NOT NULL";
    eventually("both students have news", || office.count(news) == 2);
    office.wait_until_idle();
    let [told, ..] = office.told();
    assert_eq!(told, [report["messages"][0]["body"].as_str().unwrap()]);
    assert_says(&told[0], "History (Lecture) on Fridays at 9:00 AM is now in Room 9");
    let moved =
        office.events(aarav).into_iter().filter(|e| e.location.as_deref() == Some("Room 9"));
    assert_eq!((moved.count(), office.count(news)), (6, 2));
}

#[test]
fn the_first_import_and_the_same_timetable_saved_another_way_tell_and_write_nothing() {
    let office = Office::imported();
    let versions = office.versions();
    assert_says(&office.run(FIRST), "Nothing has changed.");
    assert_eq!(office.versions(), versions);
    office.run("template other");
    let book = "other/college.xlsx";
    let report =
        office.report(&format!("import --timetable {book} --people {book} --holidays {book}"));
    assert_eq!(report["changed"], false);
    assert_eq!(office.told().map(|told| told.len()), [0; 6]);
}

#[test]
fn each_kind_of_edit_is_one_message_to_those_whom_it_concerns() {
    let history = "HI103,History,Lecture,1A,Friday,09:00,09:50,\"1-5, 8\",Room 7,\n";
    for (file, was, now, told, words) in [
        ("timetable.csv", history, "", [1, 1, 0, 0, 0, 0], "6 cancelled"),
        (
            "timetable.csv",
            "Seminar,1B,Wednesday",
            "Seminar,1B,Friday",
            [0, 0, 1, 1, 1, 0],
            "now Fridays",
        ),
        (
            "timetable.csv",
            "\"1A, 1B\",Tuesday",
            "1B,Tuesday",
            [1, 1, 0, 0, 0, 0],
            "11 no longer yours",
        ),
        (
            "people.csv",
            "aditi@example.edu,student,1A",
            "aditi@example.edu,student,1B",
            [0, 1, 0, 0, 0, 0],
            "moved",
        ),
        (
            "holidays.csv",
            "Founders",
            "Snow day,2040-01-13,\nFounders",
            [1, 1, 0, 0, 0, 0],
            "Snow day",
        ),
    ] {
        let office = Office::imported();
        office.edit(file, was, now);
        let affected = office.report(FIRST)["affected"].as_array().unwrap().len();
        let all = office.told();
        assert_eq!((all.each_ref().map(Vec::len), affected), (told, told.iter().sum()), "{all:?}");
        all.concat().iter().for_each(|body| assert_says(body, words));
    }
}

#[test]
fn renaming_every_group_and_code_or_importing_in_silence_tells_nobody() {
    let office = Office::imported();
    for file in ["timetable.csv", "people.csv"] {
        office.edit(file, "1A", "Red");
    }
    office.edit("timetable.csv", "MA101", "MTH-1");
    office.run(FIRST);
    office.wait_until_idle();
    office.edit("timetable.csv", "Room 7", "Room 9");
    office.run(&format!("{AGAIN} --no-announce"));
    assert_eq!(office.told().concat(), [""; 0]);
    assert_eq!(office.count("attendrix_impl.published WHERE venue = 'Room 9'"), 6);
}

#[test]
fn a_class_that_was_cancelled_or_added_by_hand_outlasts_an_import() {
    let office = Office::imported();
    office.sql(
        "UPDATE attendrix_timetable.classes SET is_cancelled = true, reason = 'Flood'
         WHERE starts_at = '2040-01-13 09:00Z';
         INSERT INTO attendrix_timetable.classes (course_id, lab_group, starts_at, ends_at)
         VALUES ('HI103', '1A', '2040-01-14 09:00Z', '2040-01-14 10:00Z')",
    );
    let (told, versions) = (office.told(), office.versions());
    assert_says(&told[0][0], "History");
    office.run(FIRST);
    assert_eq!((office.told(), office.versions()), (told, versions));

    office.edit("timetable.csv", "Room 7", "Room 9");
    assert_eq!(office.report(AGAIN)["counts"]["classes_moved"], 5);
    assert_eq!(office.report(AGAIN)["changed"], false);
    assert_eq!(office.count("attendrix_app.classes WHERE is_cancelled OR is_extra_class"), 2);
}

#[test]
fn whoever_has_left_has_no_classes_and_gets_no_message() {
    let office = Office::imported();
    let aditi = office.person("0102");
    example::connect_student(&mut office.new_session(), aditi).or_fail();
    office.wait_until_idle();
    office.edit("people.csv", "0102,Aditi Example,aditi@example.edu,student,1A\n", "");
    office.edit("timetable.csv", "Room 7", "Room 9");
    office.run(FIRST);
    assert_eq!(office.told().map(|told| told.len()), [1, 0, 0, 0, 0, 0]);
    assert!(office.events(aditi).iter().all(|event| event.all_day));
    assert_eq!(office.count("attendrix.doctor() WHERE status = 'error'"), 0);
}

#[test]
fn the_next_term_with_other_groups_is_no_news_and_leaves_this_one_as_it_was() {
    let office = Office::imported();
    let aarav = office.person("0101");
    example::connect_student(&mut office.new_session(), aarav).or_fail();
    office.wait_until_idle();
    let this_term = office.events(aarav);
    office.edit("people.csv", "aarav@example.edu,student,1A", "aarav@example.edu,student,1B");
    office.edit("timetable.csv", "Tuesday", "Friday");
    office.edit("timetable.csv", "Algebra", "Calculus");
    office
        .run("import --timetable timetable.csv --people people.csv --term 2040-04-16..2040-07-06");
    assert_eq!(office.told().concat(), [""; 0]);
    let events = office.events(aarav);
    let ids = |events: &[attendrix_standins::Event]| {
        Vec::from_iter(events.iter().map(|one| one.id.clone()))
    };
    assert_eq!(ids(&events[..this_term.len()]), ids(&this_term));
    assert_eq!(events.len() - this_term.len(), 3 * 12 + 6);
    let of = |name| events.iter().filter(|event| event.summary.starts_with(name)).count();
    assert_eq!((of("Algebra"), of("Calculus")), (21, 24));
    let last = events.last().unwrap();
    assert!(
        last.summary.starts_with("Botany") && !last.description.as_ref().unwrap().contains('@')
    );
}

#[test]
fn a_rename_beside_a_dropped_or_finished_course_tells_only_of_the_drop() {
    let office = Office::on(World::builder().set("attendrix.settle_delay", "1min"));
    let past = "GE104,Geology,Trip,1A,2020-05-04,09:00,09:50,,Quarry,\nHI103";
    office.edit("timetable.csv", "HI103", past);
    office.run(FIRST);
    for file in ["timetable.csv", "people.csv"] {
        office.edit(file, "1A", "Red");
    }
    office.edit(
        "timetable.csv",
        "HI103,History,Lecture,Red,Friday,09:00,09:50,\"1-5, 8\",Room 7,\n",
        "",
    );
    office.run(FIRST);
    for _ in 0..2 {
        office.let_pass(130);
    }
    assert_eq!(office.count("attendrix.pending_changes"), 0);
    let all = office.told();
    assert_eq!(all.each_ref().map(Vec::len), [1, 1, 0, 0, 0, 0], "{all:?}");
    assert_says(&all[0][0], "6 of your classes changed · 6 cancelled");
}
