//! The office loads its sheet again.

use attendrix_tests::{SEMESTER, World};

use crate::support::{EXPORT, LOAD, NEW_IDS, Office, TRUNCATE};

#[test]
fn a_reload_in_one_transaction_is_no_accident() {
    for (ids, emptying) in [("", "DELETE FROM classes"), ("", TRUNCATE), (NEW_IDS, TRUNCATE)] {
        let office = Office::new();
        office.edit_sheet();
        office.sql(&format!("{ids}; {emptying}; {LOAD}"));
        office.assert_the_sheets_edits_arrived();
    }
}

#[test]
fn a_reload_in_two_transactions_under_new_ids_repeats_no_event_and_no_reminder() {
    let office = Office::new();
    office.add_class(&office.algebra, 9);
    office.set("attendrix.settle_delay", "1min");
    office.sql("SELECT attendrix.evaluate_notifications()");
    office.all_hear("class_reminder", &[]);
    office.new_writes();

    office.edit_sheet();
    office.sql(&format!("{NEW_IDS}; {TRUNCATE}"));
    office.assert_silence();
    office.sql(LOAD);
    office.sql("SELECT attendrix.evaluate_notifications()");
    office.assert_silence();
    assert_eq!(office.new_writes(), 0);

    office.let_the_delay_pass();
    office.sql("SELECT attendrix.evaluate_notifications(), attendrix.sweep()");
    office.assert_the_sheets_edits_arrived();
}

#[test]
fn a_load_of_one_row_to_a_transaction_in_any_order_yields_only_its_changes() {
    let office = Office::new();
    office.set("attendrix.settle_delay", "1min");
    office.edit_sheet();
    office.sql(&format!("{NEW_IDS}; {TRUNCATE}"));
    // The moved class first, while it could be any of its week's.
    for row in 0..36 {
        office.sql(&format!(
            "INSERT INTO classes SELECT * FROM sheet
             ORDER BY scheduled_start::time DESC, scheduled_start DESC OFFSET {row} LIMIT 1"
        ));
        office.wait_until_idle();
    }
    office.assert_silence();
    office.let_the_delay_pass();
    office.assert_the_sheets_edits_arrived();
}

#[test]
fn the_first_row_of_a_load_waits_even_if_it_is_seen_together_with_the_truncate() {
    let office = Office::new();
    office.edit_sheet();
    // Whoever holds this row is taken to be publishing.
    let mut publisher = office.new_session();
    publisher.batch_execute("BEGIN; SELECT FROM attendrix_impl.publishing FOR UPDATE").unwrap();
    office.sql(&format!("{NEW_IDS}; {TRUNCATE}"));
    office
        .sql("INSERT INTO classes SELECT * FROM sheet ORDER BY scheduled_start::time DESC LIMIT 1");
    publisher.batch_execute("COMMIT").unwrap();
    office.assert_silence();
}

#[test]
fn a_reload_that_changes_nothing_is_silent_and_a_push_names_the_new_id() {
    let office = Office::new();
    office.add_extra_class(&office.algebra, 600);
    office.all_hear("extra_class_added", &[]);
    office.sql(&format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, due_date)
         SELECT '{SEMESTER}', '{}', 'assignment', 'Essay', now() + n * interval '7 days' FROM generate_series(1, 2) n;
         INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
         VALUES ('{SEMESTER}', 'Foundation Day', 'holiday', current_date + 50, current_date + 50)",
        office.algebra.code
    ));
    office.all_hear("task_published", &[]);
    office.new_writes();

    office.sql(&format!(
        "{EXPORT}; {NEW_IDS}; {TRUNCATE}; {LOAD};
         CREATE TABLE work AS TABLE tasks; UPDATE work SET task_id = gen_random_uuid();
         DELETE FROM tasks; INSERT INTO tasks TABLE work;
         UPDATE academic_calendar_events SET event_id = gen_random_uuid()"
    ));
    office.assert_silence();
    assert_eq!(office.new_writes(), 0);
    assert_eq!(office.count("attendrix.pending_changes"), 0);

    let class = office.value("SELECT class_id FROM classes WHERE is_extra_class");
    office.cancel_class(class);
    office.all_hear("class_cancelled", &[]);
    assert_eq!(office.pushes(office.asha).last().unwrap().data["id"], class.to_string());
}

#[test]
fn a_class_that_was_announced_as_cancelled_comes_back_in_a_load() {
    for going in ["UPDATE classes SET is_cancelled = true", "DELETE FROM classes"] {
        let office = Office::new();
        office.sql(&format!("{EXPORT}; {NEW_IDS}"));
        office.sql(&format!("{going} WHERE class_id = '{}'", office.classes[5]));
        office.all_hear("class_cancelled", &[&office.day(5)]);
        office.sql(&format!("{TRUNCATE}; {LOAD}"));
        office.all_hear("class_rescheduled", &["back on", &office.day(5)]);
        assert_eq!(office.new_writes(), 4);
    }
}

#[test]
fn loading_the_new_rows_before_deleting_the_old_cancels_nothing() {
    let office = Office::new();
    office.sql(&format!("{EXPORT}; {NEW_IDS}; {LOAD}"));
    office.wait_until_idle();
    office.sql("DELETE FROM classes WHERE class_id NOT IN (SELECT class_id FROM sheet)");
    office.let_the_delay_pass();
    office.assert_silence();
    office.assert_calendars_match_timetable();
}

#[test]
fn the_first_setup_publishes_in_silence() {
    let world = World::builder().with_example_timetable().start();
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();
    assert!(world.count("tasks WHERE is_visible AND due_date > now()") > 0);
    assert_eq!(world.count("attendrix.notification_log"), 0);
    assert_eq!(world.count("attendrix.pending_changes"), 0);
}
