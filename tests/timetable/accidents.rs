//! A change that looks like an accident waits.

use attendrix_tests::{World, eventually};

use crate::support::{EXPORT, LOAD, Office, TRUNCATE};

#[test]
fn cancelling_everything_and_undoing_it_never_happened() {
    let office = Office::new();
    office.sql("UPDATE classes SET is_cancelled = true");
    office.assert_silence();
    let waiting = "attendrix.pending_changes WHERE change = 'cancelled' AND students = 2
                   AND publishes_at BETWEEN now() + interval '1 minute' AND now() + interval '2 minutes'";
    assert_eq!(office.count(waiting), 37);
    let found = "attendrix.doctor() WHERE name = 'changes' AND status = 'warning' AND detail ~ '37 changed'";
    assert_eq!(office.count(found), 1);
    assert!(office.value::<bool>(
        r#"SELECT attendrix.metrics() ~ 'attendrix_changes_waiting\{why="changed"\} 37'"#
    ));

    office.sql("UPDATE classes SET is_cancelled = false");
    office.let_the_delay_pass();
    office.assert_silence();
    assert_eq!(office.new_writes(), 0);
    assert_eq!(office.count("attendrix.doctor() WHERE name = 'changes' AND status = 'ok'"), 1);
}

#[test]
fn one_that_is_meant_leaves_by_itself_after_the_delay() {
    let office = Office::of(World::builder().set("attendrix.bulk_delay", "1s"));
    office.sql("UPDATE classes SET venue = 'Annexe'");
    eventually("it has left", || !office.pushes(office.asha).is_empty());
    office.all_hear("timetable_changed", &["37 moved", "at 10:00 is now in Annexe."]);
    office.assert_calendars_match_timetable();
}

#[test]
fn with_no_delay_set_it_waits_for_a_person() {
    let office = Office::of(World::builder().set("attendrix.bulk_delay", "-1"));
    office.sql(TRUNCATE);
    office.let_the_delay_pass();
    office.sql("SELECT attendrix.sweep()");
    office.assert_silence();
    assert_eq!(office.count("attendrix.pending_changes WHERE publishes_at IS NULL"), 37);
    assert_eq!(office.value::<i64>("SELECT attendrix.release_changes()"), 37);
    office.all_hear("timetable_changed", &["37 cancelled"]);
    assert_eq!(office.new_writes(), 74);
}

#[test]
fn twenty_may_go_at_once_and_more_wait_however_small_a_part_they_are() {
    let office = Office::new();
    office.sql(&format!(
        "{EXPORT}; INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         SELECT batch_id, semester_id, course_id, scheduled_start + n * interval '60 days',
                scheduled_end + n * interval '60 days' FROM sheet, generate_series(1, 5) n"
    ));
    office.assert_silence();
    office.assert_calendars_match_timetable();
    office.sql("DELETE FROM classes WHERE scheduled_start < current_date + 22");
    office.all_hear("timetable_changed", &["20 cancelled"]);

    office.sql("UPDATE classes SET is_cancelled = true WHERE scheduled_start < current_date + 66");
    office.assert_silence();
    office.let_the_delay_pass();
    office.all_hear("timetable_changed", &["21 cancelled"]);
}

#[test]
fn lone_edits_leave_while_an_accident_waits_unless_they_are_of_its_rows() {
    let office = Office::new();
    office.sql("UPDATE classes SET venue = 'Oops' WHERE scheduled_start > current_date + 12");
    office.wait_until_idle();
    office.cancel_class(office.classes[4]);
    office.all_hear("class_cancelled", &[&office.day(4)]);
    office.move_class(office.classes[6], 60);
    office.all_hear("class_rescheduled", &["at 11:00 in Room 1"]);
    office.add_extra_class(&office.algebra, 600);
    office.all_hear("extra_class_added", &[]);
    assert_eq!(office.new_writes(), 6);

    office.cancel_class(office.classes[30]);
    office.assert_silence();
    office.sql("UPDATE classes SET venue = 'Room 1'");
    office.all_hear("class_cancelled", &[&office.day(30)]);
    assert_eq!(office.new_writes(), 2);
}

#[test]
fn a_lone_edit_that_is_seen_with_an_accident_leaves_when_that_is_undone() {
    let office = Office::new();
    let mut publisher = office.new_session();
    publisher.batch_execute("BEGIN; SELECT FROM attendrix_impl.publishing FOR UPDATE").unwrap();
    office.sql(&format!("{EXPORT}; DELETE FROM classes WHERE class_id <> '{}'", office.classes[0]));
    office.cancel_class(office.classes[0]);
    drop(publisher);
    office.assert_silence();
    office.sql(&format!("{LOAD} ON CONFLICT DO NOTHING"));
    office.all_hear("class_cancelled", &[&office.day(0)]);
    assert_eq!(office.new_writes(), 2);
}

#[test]
fn feeds_and_reminders_go_by_what_is_published() {
    let office = Office::new();
    office.add_class(&office.algebra, 9);
    let secret: String =
        office.value_with("SELECT attendrix.create_calendar_feed($1)", &[&office.asha]);
    office.sql(TRUNCATE);
    office.sql("SELECT attendrix.evaluate_notifications()");
    office.all_hear("class_reminder", &["Algebra"]);
    let events = format!("jsonb_array_elements(attendrix.calendar_feed('{secret}'))");
    assert_eq!(office.count(&events), 38);
}

#[test]
fn a_truncate_takes_along_a_class_whose_edit_was_not_yet_published() {
    let office = Office::new();
    let mut slow_publisher = office.new_session();
    slow_publisher
        .batch_execute("BEGIN; SELECT FROM attendrix_impl.publishing FOR UPDATE")
        .unwrap();
    office.sql(&format!(
        "UPDATE classes SET venue = 'Annexe' WHERE class_id = '{}'",
        office.classes[3]
    ));
    office.sql(TRUNCATE);
    drop(slow_publisher);
    office.assert_silence();
    assert_eq!(office.new_writes(), 0);
}
