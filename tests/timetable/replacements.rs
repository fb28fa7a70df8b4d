//! The office changes rows, and students hear what that means for their week.

use crate::support::{EXPORT, LOAD, NEW_IDS, TRUNCATE};
use crate::term::*;

#[test]
fn a_class_that_is_replaced_by_another_row_has_moved_in_whichever_order() {
    let term = Term::new();
    let cancel = format!("UPDATE classes SET is_cancelled = true WHERE {}", class(ALGEBRA, 1));
    term.edits(&[&format!(
        "WITH off AS ({cancel}) {}",
        insert(ALGEBRA, "1, 2, '09:00'", "Annexe")
    )]);
    let push = term.hears(term.ravi, "1 moved", &["is now in Annexe (it was in Room 1)"]);
    assert_eq!(push.data["type"], "class_rescheduled");

    for (week, new_row_first) in [(2, true), (3, false)] {
        let delete =
            format!("DELETE FROM classes WHERE {} AND venue = 'Room 1'", class(ALGEBRA, week));
        let insert = insert(ALGEBRA, &format!("{week}, 3, '15:00'"), "Annexe");
        term.new_writes();
        term.edits(&if new_row_first { [&*insert, &delete] } else { [&*delete, &insert] });
        let moved = format!("is now on {} at 15:00 in Annexe", term.date(week, 3));
        term.hears(term.ravi, "1 moved", &[&moved]);
        assert_eq!(term.new_writes(), 2);
    }
    term.assert_calendars_match_timetable();
}

#[test]
fn a_reload_that_inserts_before_it_deletes_tells_of_moves() {
    let term = Term::new();
    let edit = format!("UPDATE sheet SET {} WHERE course_id = '{ALGEBRA}'", later("1h"));
    term.sql(&format!("{EXPORT}; {NEW_IDS}; {edit}"));
    term.edits(&[LOAD, "DELETE FROM classes WHERE class_id NOT IN (SELECT class_id FROM sheet)"]);
    term.hears(
        term.asha,
        "13 moved",
        &["Algebra on Wednesdays at 09:00 is now Wednesdays at 10:00"],
    );
    assert_eq!(term.new_writes(), 26);
}

#[test]
fn a_reload_under_new_ids_that_moves_friday_to_monday_never_shows_the_class_twice() {
    let term = Term::new();
    let edit = format!("UPDATE sheet SET {} WHERE {}", later("3 days"), class(BIOLOGY, 1));
    term.types(&[&format!("{EXPORT}; {NEW_IDS}; {edit}; {TRUNCATE}; {LOAD}")]);
    assert_eq!((term.why().as_str(), term.new_writes()), ("settling", 0));
    term.let_pass(SETTLE);
    term.hears(term.asha, "1 moved", &[&term.date(2, 0), &term.date(1, 4)]);
    assert_eq!(term.new_writes(), 1);
    term.assert_calendars_match_timetable();
}

#[test]
fn tuesdays_classes_on_a_wednesday_and_a_working_saturday_are_told_with_the_losses() {
    let term = Term::new();
    let cancel = format!("UPDATE classes SET is_cancelled = true WHERE {}", class(ALGEBRA, 1));
    term.edits(&[&cancel, &insert(CHEMISTRY, "1, 2, '14:00'", "Room 1")]);
    let gain = format!("Chemistry on {} at 14:00 is new in Room 1", term.date(1, 2));
    term.hears(term.asha, "1 added, 1 cancelled", &["is cancelled", &gain]);
    term.hears(term.ravi, "1 cancelled", &[]);

    term.edits(&[&insert(CHEMISTRY, "12, 5, '14:00'", "Room 1")]);
    let push = term.hears(term.asha, "1 added", &[&term.date(12, 5)]);
    assert_eq!(push.data["type"], "extra_class_added");
    term.assert_silence();
}

#[test]
fn lessons_that_swap_courses_are_both_told_and_another_course_in_a_slot_is_a_replacement() {
    let term = Term::new();
    term.edits(&[&format!(
        "UPDATE classes SET course_id = CASE course_id WHEN '{ALGEBRA}' THEN '{BIOLOGY}' ELSE '{ALGEBRA}' END
         WHERE {} OR {}",
        class(ALGEBRA, 1),
        class(BIOLOGY, 1)
    )]);
    let algebra =
        format!("Algebra on {} at 09:00 is now on {} at 11:00", term.date(1, 2), term.date(1, 4));
    term.hears(term.asha, "2 moved", &[&algebra, "Biology on"]);
    term.hears(term.ravi, "1 moved", &[]);

    term.edits(&[&format!(
        "UPDATE classes SET course_id = '{CHEMISTRY}' WHERE {}",
        class(ALGEBRA, 5)
    )]);
    term.hears(term.asha, "1 added, 1 cancelled", &["at 09:00 is replaced by Chemistry in Room 1"]);
    term.hears(term.ravi, "1 cancelled", &[]);
}

#[test]
fn splitting_a_lesson_into_two_rows_and_joining_them_is_silent() {
    let term = Term::new();
    let lesson = class(ALGEBRA, 1);
    term.edits(&[
        &format!("UPDATE classes SET scheduled_end = at(1, 2, '09:50') WHERE {lesson}"),
        &insert(ALGEBRA, "1, 2, '09:50'", "Room 1").replace("100 min", "50 min"),
    ]);
    term.assert_calendars_match_timetable();
    term.edits(&[
        "DELETE FROM classes WHERE scheduled_start = at(1, 2, '09:50')",
        &format!("UPDATE classes SET scheduled_end = at(1, 2, '10:40') WHERE {lesson}"),
    ]);
    term.assert_silence();
    term.assert_calendars_match_timetable();
    assert_eq!(term.count("attendrix.notification_log"), 0);
}

#[test]
fn ids_that_all_shift_by_one_tell_only_of_the_row_on_top_and_rewrite_no_other_event() {
    let term = Term::new();
    let number = "UPDATE sheet SET class_id = attendrix.id(place) FROM (
                      SELECT ctid, row_number() OVER (ORDER BY venue, scheduled_start) FROM sheet
                  ) AS numbered (address, place) WHERE sheet.ctid = address";
    term.edits(&[&format!("{EXPORT}; {number}; {TRUNCATE}; {LOAD}")]);
    let on_top = insert(ALGEBRA, "1, 3, '09:00'", "Annexe");
    term.edits(&[&format!("{on_top}; {EXPORT}; {number}; {TRUNCATE}; {LOAD}")]);
    term.hears(term.asha, "1 added", &["Annexe"]);
    assert_eq!(term.new_writes(), 2);
    term.assert_calendars_match_timetable();
}

#[test]
fn a_class_that_has_begun_is_still_news_until_it_ends() {
    let term = Term::new();
    let lab = insert(ALGEBRA, "0, 0, '0:00'", "Lab");
    let begin =
        "UPDATE classes SET scheduled_start = now() - interval '4 s', scheduled_end = now() + '3h'
                 WHERE venue = 'Lab'";
    term.sql(&format!("{lab}; {begin}; SELECT attendrix.release_changes(announce => false)"));
    term.edits(&["UPDATE classes SET venue = 'Lab 2' WHERE venue = 'Lab'"]);
    term.hears(term.asha, "1 moved", &["in Lab 2"]);
    term.edits(&["UPDATE classes SET is_cancelled = true WHERE venue = 'Lab 2'"]);
    let push = term.hears(term.asha, "1 cancelled", &[]);
    assert!((170 * 60..=180 * 60).contains(&push.ttl.unwrap()), "{push:?}");
}

#[test]
fn a_term_that_is_loaded_in_parts_and_a_nightly_horizon_are_silent() {
    let term = Term::new();
    let drama = term.add_course("Drama");
    term.edits(&[&term.enrolling(term.ravi, &[ALGEBRA, &drama.id])]);
    for day in [0, 3] {
        let weeks =
            (0..6).map(|week| insert(&drama.id, &format!("{week}, {day}, '16:00'"), "Hall"));
        term.edits(&[&Vec::from_iter(weeks).join(";")]);
    }
    // The horizon passes over a week of holidays.
    for week in [13, 15, 16] {
        let night = [(ALGEBRA, "2, '09:00'"), (BIOLOGY, "4, '11:00'")]
            .map(|(course, slot)| insert(course, &format!("{week}, {slot}"), "Room 1"));
        term.edits(&[&night.join(";")]);
    }
    term.edits(&["UPDATE courses SET course_name = 'Higher ' || course_name"]);
    term.assert_silence();
    term.assert_calendars_match_timetable();
    assert_eq!(term.count("attendrix.notification_log"), 0);
}

#[test]
fn a_last_class_that_is_deleted_and_slowly_typed_again_is_told_in_parts_that_add_up() {
    let term = Term::new();
    term.edits(&[&format!("DELETE FROM classes WHERE {}", class(ALGEBRA, 12))]);
    term.hears(term.ravi, "1 cancelled", &[]);
    term.edits(&[&insert(ALGEBRA, "13, 2, '09:00'", "Room 1")]);
    term.hears(term.ravi, "1 added", &[]);
    term.edits(&[&insert(ALGEBRA, "12, 2, '09:00'", "Annexe")]);
    term.hears(term.ravi, "1 restored", &["back on", "Annexe"]);
}

#[test]
fn a_silent_rename_hides_no_cancellation_that_waits_beside_it() {
    let term = Term::new();
    term.edits(&[
        &format!("DELETE FROM classes WHERE {}", class(ALGEBRA, 1)),
        &format!(
            "SET LOCAL attendrix.announce = off;
             UPDATE classes SET course_id = 'T101_X' WHERE course_id = '{ALGEBRA}';
             UPDATE classes SET venue = 'Annexe' WHERE {};
             {}",
            class("T101_X", 2),
            term.enrolling(term.ravi, &["T101_X"])
        ),
    ]);
    term.hears(term.ravi, "1 cancelled", &[&term.date(1, 2)]);
}

#[test]
fn a_silent_reload_under_new_ids_hides_no_edit_that_waits() {
    let term = Term::new();
    let silently = |edit: &str| format!("SET LOCAL attendrix.announce = off; {edit}");
    let renumber = silently(
        "UPDATE classes SET class_id = gen_random_uuid(); UPDATE tasks SET task_id = gen_random_uuid()",
    );
    let empty = silently(
        "DROP TABLE IF EXISTS sheet, works; CREATE TABLE sheet AS TABLE classes;
         CREATE TABLE works AS TABLE tasks; TRUNCATE classes, tasks CASCADE",
    );
    let refill = silently(
        "UPDATE sheet SET class_id = gen_random_uuid(); UPDATE works SET task_id = gen_random_uuid();
         INSERT INTO classes TABLE sheet; INSERT INTO tasks TABLE works",
    );
    let (hold, release) = ("SELECT attendrix.hold_changes()", "SELECT attendrix.release_changes()");
    for style in 0..4 {
        let exam = format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start)
             VALUES ('{}', 'T101', 'exam', 'Test {style}', at({style}, 0, '9:00'))",
            attendrix_tests::SEMESTER
        );
        let far =
            format!("UPDATE classes SET {} WHERE {}", later("19 days"), class(ALGEBRA, 12 - style));
        let extra = insert(ALGEBRA, &format!("{style}, 5, '09:00'"), "Barn");
        for (edit, heard) in [(extra, "1 added"), (exam, "1 added"), (far, "1 added, 1 cancelled")]
        {
            match style {
                0 => term.edits(&[&edit, &renumber]),
                1 => term.edits(&[&edit, &empty, &refill]),
                2 => term.edits(&[&format!("{edit}; {renumber}")]),
                _ => term.edits(&[hold, &edit, &empty, &refill, &renumber, release]),
            }
            term.hears(term.ravi, heard, &[]);
        }
    }
    // The silence holds in other courses, and once the edit has left.
    let barn = |course| {
        format!("{renumber}; UPDATE classes SET venue = 'Loft' WHERE {}", class(course, 4))
    };
    term.news(term.asha);
    term.edits(&[&insert(ALGEBRA, "4, 5, '09:00'", "Barn"), &barn(BIOLOGY)]);
    term.hears(term.asha, "1 added", &[]);
    term.edits(&[&barn(CHEMISTRY), &silently(&insert(ALGEBRA, "5, 5, '09:00'", "Barn"))]);
    assert!(term.news(term.asha).is_empty());
}

#[test]
fn a_silent_change_counts_as_known_though_the_worker_meets_it_with_the_next() {
    let term = Term::new();
    let set = |week, to: &str| format!("UPDATE classes SET {to} WHERE {}", class(ALGEBRA, week));
    let task = format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start, venue)
         VALUES ('{}', 'T101', 'exam', 'Midterm', now() + '50h', 'Main Hall')",
        attendrix_tests::SEMESTER
    );
    for (silent, announced, heard, words) in [
        (set(1, "venue = 'Barn'"), set(1, "venue = 'Room 1'"), "1 moved", "(it was in Barn)"),
        (set(2, "venue = 'Barn'"), set(2, "venue = 'Gym'"), "1 moved", "(it was in Barn)"),
        (set(3, "is_cancelled = true"), set(3, "is_cancelled = false"), "1 added", "Algebra"),
        (
            insert(ALGEBRA, "4, 0, '14:00'", "Lab"),
            "DELETE FROM classes WHERE venue = 'Lab'".into(),
            "1 cancelled",
            "14:00",
        ),
        (
            format!(
                "{}; {}",
                set(5, "is_cancelled = true"),
                insert(ALGEBRA, "5, 3, '09:00'", "Lab")
            ),
            format!("UPDATE classes SET venue = 'Room 1', {} WHERE venue = 'Lab'", later("-24h")),
            "1 moved",
            "Room 1",
        ),
        (task, "DELETE FROM tasks".into(), "1 cancelled", "Midterm"),
    ] {
        term.sql(&format!(
            "{silent}; SELECT attendrix.release_changes(announce => false);
             {announced}; SELECT attendrix.release_changes()"
        ));
        term.hears(term.ravi, heard, &[words]);
    }
}

#[test]
fn a_class_in_a_slot_that_was_said_to_be_empty_is_told_and_a_later_week_is_not() {
    let term = Term::new();
    term.edits(&[&format!("UPDATE classes SET {} WHERE {}", later("30h"), class(ALGEBRA, 12))]);
    term.hears(term.ravi, "1 moved", &[]);
    term.edits(&[&insert(ALGEBRA, "12, 2, '9:00'", "Room 1")]);
    term.hears(term.ravi, "1 added", &[&term.date(12, 2)]);
    term.edits(&[&insert(ALGEBRA, "13, 2, '9:00'", "Room 1")]);
    assert!(term.news(term.ravi).is_empty());
}
