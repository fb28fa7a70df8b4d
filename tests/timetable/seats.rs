//! Seats wait at the door with the classes.

use crate::support::{EXPORT, LOAD, NEW_IDS};
use crate::term::*;

/// Algebra's coming classes again, three hours later and with `assignment`.
fn second_section(assignment: &str) -> String {
    format!(
        "{EXPORT}; {NEW_IDS}; DELETE FROM sheet WHERE course_id <> '{ALGEBRA}' OR scheduled_start < now();
         UPDATE sheet SET {}, {assignment}; {LOAD}",
        later("3h")
    )
}

fn sections() -> Term {
    let term = Term::new();
    let first = format!("UPDATE classes SET lab_group = 'L1' WHERE course_id = '{ALGEBRA}'");
    term.edits(&[&first, &second_section("lab_group = 'L2'")]);
    term.assert_silence();
    term
}

#[test]
fn a_course_that_is_split_into_groups_has_moved_for_one_of_them() {
    let term = Term::new();
    let first = format!("UPDATE classes SET lab_group = 'L1' WHERE course_id = '{ALGEBRA}'");
    let regroup = format!("UPDATE users SET lab_group = 'L2' WHERE id = '{}'", term.ravi);
    term.edits(&[&first, &second_section("lab_group = 'L2'"), &regroup]);
    let [from, to] = [0, 12].map(|week| term.date(week, 2).split_off(4));
    let pattern =
        format!("Algebra on Wednesdays at 09:00 is now Wednesdays at 12:00, from {from} to {to}.");
    term.hears(term.ravi, "13 moved", &[&pattern]);
    term.assert_silence();
    term.assert_calendars_match_timetable();
}

#[test]
fn a_course_that_is_split_into_two_ids_has_moved_unless_the_name_is_new() {
    for (id, changes, fate) in [
        ("T101_B", "13 moved", "Wednesdays at 09:00 is now"),
        (
            "Geometry",
            "13 added, 13 cancelled",
            "Wednesdays at 09:00 is no longer in your timetable",
        ),
    ] {
        let term = Term::new();
        term.edits(&[
            &second_section(&format!("course_id = '{id}'")),
            &term.enrolling(term.ravi, &[id]),
        ]);
        term.hears(term.ravi, changes, &[fate, "Wednesdays at 12:00"]);
        term.assert_silence();
    }
}

#[test]
fn a_course_id_is_renamed_in_silence_in_any_order_and_however_slowly() {
    let term = Term::new();
    let mut id = ALGEBRA.to_owned();
    let orders = [[0, 1, 2], [2, 1, 0], [1, 2, 0], [1, 0, 2]];
    for (number, (order, pause)) in
        orders.iter().flat_map(|order| [(order, 1), (order, 2 * SETTLE)]).enumerate()
    {
        let new = format!("ALG{number}_X");
        let steps = [
            format!("UPDATE batch_courses SET course_id = '{new}' WHERE course_id = '{id}'"),
            format!("UPDATE classes SET course_id = '{new}' WHERE course_id = '{id}'"),
            format!(
                "UPDATE users SET enrolled_courses = replace(enrolled_courses::text, '{id}', '{new}')::jsonb"
            ),
        ];
        for step in order {
            term.sql(&steps[*step]);
            term.let_pass(pause);
        }
        term.let_pass(SETTLE);
        assert_eq!(term.why(), "", "{order:?} with pauses of {pause} s");
        term.assert_silence();
        term.assert_calendars_match_timetable();
        id = new;
    }
}

#[test]
fn a_group_is_renamed_in_silence_at_once_or_a_seat_at_a_time() {
    let term = sections();
    let classes =
        |old, new| format!("UPDATE classes SET lab_group = '{new}' WHERE lab_group = '{old}'");
    term.edits(&[&format!("{}; UPDATE users SET lab_group = 'A'", classes("L1", "A"))]);
    let seat = |student| format!("UPDATE users SET lab_group = 'Z' WHERE id = '{student}'");
    term.edits(&[&classes("A", "Z"), &seat(term.asha), &seat(term.ravi)]);
    assert_eq!(term.why(), "");
    term.assert_silence();
    term.assert_calendars_match_timetable();
}

#[test]
fn seats_that_are_emptied_and_put_back_write_nothing_and_hide_no_cancellation() {
    let term = Term::new();
    term.sql("CREATE TABLE kept AS TABLE users");
    let put_back = "UPDATE users SET enrolled_courses = kept.enrolled_courses FROM kept WHERE kept.id = users.id";
    for (week, others, why) in [(1, 0, "seats"), (2, 40, "accident"), (3, 0, "hold")] {
        term.add_others(others);
        term.sql("INSERT INTO kept SELECT * FROM users WHERE id NOT IN (SELECT id FROM kept)");
        term.sql(if why == "hold" { "SELECT attendrix.hold_changes()" } else { "" });
        term.edits(&["UPDATE users SET enrolled_courses = '[]'"]);
        assert_eq!((term.why().as_str(), term.new_writes()), (why, 0));
        term.edits(&[&format!(
            "UPDATE classes SET is_cancelled = true WHERE {}",
            class(ALGEBRA, week)
        )]);
        term.edits(&[put_back]);
        term.sql(if why == "hold" { "SELECT attendrix.release_changes()" } else { "" });
        term.hears(term.ravi, "1 cancelled", &[&term.date(week, 2)]);
        assert_eq!(term.new_writes(), 2);
    }
}

#[test]
fn a_change_of_section_is_one_move_with_both_seats_or_none_in_between() {
    let term = sections();
    let seat = |group| format!("{ALGEBRA} {group}");
    for (number, both) in [true, false].into_iter().enumerate() {
        let [old, new] = [number, 1 - number].map(|at| seat(["L1", "L2"][at]));
        let between = if both { vec![&*old, &new] } else { vec![] };
        if both {
            // A list of courses names each once, so the second seat comes as a row.
            term.sql(&format!(
                "CREATE TABLE seat (user_id uuid, course_id text, lab_group text);
                 CREATE OR REPLACE VIEW attendrix_app.enrolments AS
                 SELECT *, NULL::integer AS attendance_target FROM seat;
                 SELECT attendrix.watch('seat', 'enrolments', 'user_id');
                 INSERT INTO seat VALUES ('{}', '{ALGEBRA}', 'L2')",
                term.ravi
            ));
        } else {
            term.sql(&term.enrolling(term.ravi, &between));
        }
        term.let_pass(3 * SETTLE);
        assert_eq!(term.why(), "seats");
        term.edits(&[&format!("DELETE FROM seat; {}", term.enrolling(term.ravi, &[&new]))]);
        term.hears(term.ravi, "13 moved", &[]);
    }
}

#[test]
fn adding_and_dropping_a_course_is_silent_and_a_drop_waits_longer() {
    let term = Term::new();
    term.edits(&[&term.enrolling(term.ravi, &[ALGEBRA, BIOLOGY])]);
    assert_eq!(term.new_writes(), 13);
    term.edits(&[&term.enrolling(term.ravi, &[BIOLOGY])]);
    let waits = format!(
        "attendrix.pending_changes WHERE (kind, id, change, why) = ('seat', '{}', 'removed', 'seats')
           AND before -> 0 ->> 'course_id' = '{ALGEBRA}' AND after IS NULL",
        term.ravi
    );
    assert_eq!((term.count(&waits), term.new_writes()), (1, 0));
    assert_eq!(term.count(&format!("attendrix.audience('{ALGEBRA}')")), 1);
    term.let_pass(SEATS - SETTLE);
    assert_eq!(term.new_writes(), 13);
    term.assert_silence();
    assert_eq!(term.count("attendrix.notification_log"), 0);
}

#[test]
fn a_course_that_is_called_off_with_its_seats_is_told_as_cancelled() {
    let term = Term::new();
    let drop = term.enrolling(term.asha, &[ALGEBRA, CHEMISTRY]);
    term.edits(&[&format!("DELETE FROM classes WHERE course_id = '{BIOLOGY}'; {drop}")]);
    term.hears(term.asha, "13 cancelled", &["Biology on Fridays at 11:00 is cancelled, from"]);
    term.let_pass(SEATS);
    term.assert_silence();
}

#[test]
fn everyone_in_another_group_at_once_is_an_accident() {
    let term = sections();
    term.add_others(25);
    term.edits(&["UPDATE users SET lab_group = 'L2'"]);
    assert_eq!(term.why(), "accident");
    assert_eq!(
        term.count("attendrix.doctor() WHERE name = 'changes' AND detail ~ 'seats of 27 students'"),
        1
    );
    term.assert_silence();
    term.let_pass(BULK - SETTLE);
    term.hears(term.ravi, "13 moved", &[]);
}

#[test]
fn a_seat_that_moves_to_classes_which_wait_as_an_accident_waits_with_them() {
    let term = Term::new();
    let first = format!(
        "UPDATE classes SET lab_group = 'L1' WHERE course_id = '{ALGEBRA}' AND scheduled_start > at(1, 0, '0:00')"
    );
    let others = format!("UPDATE classes SET venue = 'Annexe' WHERE course_id <> '{ALGEBRA}'");
    let second = second_section("lab_group = 'L2'");
    term.edits(&[
        &first,
        &second,
        &others,
        &term.enrolling(term.ravi, &[&format!("{ALGEBRA} L2")]),
    ]);
    assert_eq!(term.why(), "accident");
    term.let_pass(BULK);
    term.hears(term.ravi, "1 added, 12 moved", &[]);
}

#[test]
fn an_announcement_reaches_a_student_whose_seat_still_waits() {
    let term = Term::new();
    term.types(&[&term.enrolling(term.ravi, &[ALGEBRA, BIOLOGY])]);
    term.sql(&format!(
        "SELECT attendrix.announce('Field trip', 'Bring boots', course_id => '{BIOLOGY}')"
    ));
    assert_eq!(term.news(term.ravi)[0].body, "Bring boots");
    assert_eq!(term.why(), "settling");
}

#[test]
fn a_silent_move_to_another_group_hides_no_change_to_that_groups_classes() {
    for (edit, heard) in [("is_cancelled = true", "1 cancelled"), ("venue = 'Barn'", "1 moved")] {
        let term = Term::new();
        term.add_others(1);
        term.sql(&format!(
            "BEGIN; SET LOCAL attendrix.announce = off;
             UPDATE users SET lab_group = 'L2' WHERE full_name = 'Student Example';
             {}; {}; UPDATE classes SET lab_group = venue WHERE venue ~ '^L';
             COMMIT",
            insert(ALGEBRA, "1, 0, '14:00'", "L1"),
            insert(ALGEBRA, "1, 3, '14:00'", "L2")
        ));
        term.let_pass(SEATS);
        term.edits(&[
            &format!(
                "BEGIN; SET LOCAL attendrix.announce = off;
                 UPDATE users SET lab_group = 'L2' WHERE id = '{}'; COMMIT",
                term.ravi
            ),
            &format!("UPDATE classes SET {edit} WHERE lab_group = 'L2'"),
        ]);
        term.hears(term.ravi, heard, &[&term.date(1, 3)]);
        term.assert_silence();
    }
}

#[test]
fn a_student_who_has_just_joined_a_course_hears_of_a_change_that_leaves_with_their_seat() {
    let term = Term::new();
    term.edits(&[
        &term.enrolling(term.ravi, &[ALGEBRA, BIOLOGY, CHEMISTRY]),
        &format!("UPDATE classes SET is_cancelled = true WHERE {}", class(BIOLOGY, 0)),
        &format!("UPDATE classes SET {} WHERE {}", later("1h"), class(BIOLOGY, 1)),
        &format!(
            "SET LOCAL attendrix.announce = off; UPDATE classes SET venue = 'Barn' WHERE {}",
            class(CHEMISTRY, 0)
        ),
    ]);
    term.hears(term.ravi, "1 cancelled, 1 moved", &["Biology"]);
}
