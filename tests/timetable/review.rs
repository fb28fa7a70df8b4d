//! An office that wants to look before students hear.

use attendrix_tests::{OrFail, Shutdown};
use serde_json::Value;

use crate::support::{LOAD, NEW_IDS, Office, TRUNCATE};

#[test]
fn a_hold_outlasts_a_restart_and_what_is_previewed_is_what_is_released() {
    let office = Office::new();
    office.sql(
        "SET LOCAL ROLE attendrix_app; SELECT attendrix.hold_changes(), attendrix.hold_changes()",
    );
    office.edit_sheet();
    office.sql(&format!("{NEW_IDS}; {TRUNCATE}"));
    office.sql(LOAD);
    office.server.restart(Shutdown::Fast).or_fail();
    office.sql("SELECT attendrix.sweep(), attendrix.evaluate_notifications()");
    office.let_the_delay_pass();

    let pending = office.column::<String>(
        "SELECT concat_ws(' ', kind, change, before ->> 'venue', after IS NULL, students, publishes_at)
         FROM attendrix.pending_changes",
    );
    assert_eq!(pending, ["class moved Room 1 f 2", "class removed Room 1 t 2"]);
    let found = "attendrix.doctor() WHERE name = 'changes' AND detail ~ '^held since .* 2 pending'";
    assert_eq!(office.count(found), 1);
    let preview: Value =
        office.value_with("SELECT to_jsonb(attendrix.preview_changes($1))", &[&office.asha]);
    office.assert_silence();
    assert_eq!(office.new_writes(), 0);

    assert_eq!(office.value::<i64>("SELECT attendrix.release_changes()"), 2);
    office.assert_the_sheets_edits_arrived();
    assert_eq!(preview["notification_type"], "timetable_changed");
    assert_eq!(preview["body"], office.pushes(office.asha)[0].body);
    assert_eq!(office.value::<i64>("SELECT attendrix.release_changes()"), 0);
    let nothing = "SELECT NOT would_send FROM attendrix.preview_changes($1)";
    assert!(office.value_with::<bool>(nothing, &[&office.asha]));
    office.assert_error(
        "SELECT attendrix.preview_changes(gen_random_uuid())",
        "P0002",
        "no student",
    );

    office.cancel_class(office.value("SELECT class_id FROM classes LIMIT 1"));
    office.all_hear("class_cancelled", &[]);
}

#[test]
fn a_dry_run_shows_its_own_changes_and_holds_up_nobody() {
    let office = Office::new();
    let mut clerk = office.new_session();
    clerk
        .batch_execute(
            "BEGIN; UPDATE classes SET venue = 'Annexe' WHERE scheduled_start > current_date + 3",
        )
        .or_fail();
    let seen = clerk
        .query_one(
            "SELECT (SELECT count(*) FROM attendrix.pending_changes WHERE publishes_at > now()),
                    (attendrix.preview_changes($1)).body",
            &[&office.asha],
        )
        .or_fail();
    assert_eq!(seen.get::<_, i64>(0), 36);
    assert!(seen.get::<_, &str>(1).contains("36 moved"));

    assert_eq!(office.count("attendrix.pending_changes"), 0);
    office.cancel_class(office.classes[0]);
    office.all_hear("class_cancelled", &[]);
    clerk.batch_execute("ROLLBACK").or_fail();
    office.assert_silence();
    assert_eq!(office.new_writes(), 2);
}

#[test]
fn changes_that_are_not_announced_reach_calendars_and_count_as_known() {
    let office = Office::new();
    office.sql("CREATE ROLE clerk; GRANT ALL ON classes TO clerk");
    office.sql("BEGIN; SET LOCAL ROLE clerk; SET LOCAL attendrix.announce = off");
    office.change_class(office.classes[0], "venue = 'Room 2'");
    office.sql("RESET ROLE");
    office.add_extra_class(&office.algebra, 600);
    office.sql("COMMIT");
    office.change_class(office.classes[1], "venue = 'Annexe'");
    office.all_hear("class_rescheduled", &["Annexe"]);

    office.sql("SET LOCAL attendrix.announce = off; UPDATE classes SET venue = 'Room 3'");
    office.let_the_delay_pass();
    office.assert_calendars_match_timetable();
    office.sql("SELECT attendrix.hold_changes(); UPDATE classes SET venue = 'Room 4'");
    assert_eq!(office.value::<i64>("SELECT attendrix.release_changes(announce => false)"), 38);
    office.assert_silence();
    office.assert_calendars_match_timetable();

    office.change_class(office.classes[0], "venue = 'Room 5'");
    office.all_hear("class_rescheduled", &["in Room 5 (it was in Room 4)"]);
}

#[test]
fn a_tick_and_a_preview_see_their_own_transactions_write() {
    let office = Office::new();
    for (number, isolation) in ["READ COMMITTED", "REPEATABLE READ"].into_iter().enumerate() {
        office.sql(&format!("BEGIN ISOLATION LEVEL {isolation}"));
        let class = office.add_class(&office.algebra, 8 + number as i32);
        let body: String = office.value_with(
            "SELECT body FROM attendrix.preview_notification($1, 'class_reminder', jsonb_build_object('class_id', $2::uuid))",
            &[&office.asha, &class],
        );
        assert!(body.contains("Algebra"), "{body}");
        assert_eq!(office.count("attendrix.plan_calendar_sync() WHERE action = 'insert'"), 2);
        office.sql("SELECT attendrix.evaluate_notifications(); COMMIT");
        office.all_hear("class_reminder", &[]);
    }
}

#[test]
fn a_feeds_revision_moves_with_its_event_and_only_then() {
    let office = Office::new();
    let secret: String =
        office.value_with("SELECT attendrix.create_calendar_feed($1)", &[&office.asha]);
    let feed = || {
        office.wait_until_idle();
        office.value_with::<Value>("SELECT attendrix.calendar_feed($1)", &[&secret])
    };
    let before = feed();
    office.edit_sheet();
    office.sql(&format!("{NEW_IDS}; {TRUNCATE}; {LOAD}"));
    let after = feed();
    assert_eq!((&after[0], &after[3]["uid"]), (&before[0], &before[3]["uid"]));
    assert_eq!((&before[3]["revision"], &after[3]["revision"]), (&0.into(), &1.into()));
    assert!(after[3]["revised_at"].as_str() > before[3]["revised_at"].as_str());
}

#[test]
fn a_look_at_everything_finds_a_change_to_any_column_that_is_published() {
    let office = Office::new();
    office.sql(&format!(
        "UPDATE classes SET is_cancelled = true WHERE class_id = '{}'",
        office.classes[1]
    ));
    office.wait_until_idle();
    let pending_after = |edit: &str| {
        office.sql(&format!("BEGIN; SET LOCAL session_replication_role = replica; {edit}"));
        let pending = office.count("attendrix.pending_changes");
        office.sql("ROLLBACK");
        pending
    };
    for (class, assignment) in [
        (0, "course_id = 'T999_B1'"),
        (0, "lab_group = 'L1'"),
        (0, "venue = NULL"),
        (0, "scheduled_start = scheduled_start - '1 minute'::interval"),
        (0, "scheduled_end = scheduled_end + '1 minute'"),
        (0, "scheduled_end = scheduled_start"),
        (0, "is_extra_class = true"),
        (0, "is_cancelled = true"),
        (1, "cancellation_reason = 'Rain'"),
    ] {
        let class = office.classes[class];
        let edit = format!("UPDATE classes SET {assignment} WHERE class_id = '{class}'");
        assert_eq!(pending_after(&edit), 1, "{assignment}");
    }
    assert_eq!(pending_after("UPDATE courses SET course_name = 'Geometry'"), 37);
    assert_eq!(pending_after("UPDATE attendrix_impl.offering SET course_code = 'T999'"), 37);
    assert_eq!(pending_after("DELETE FROM classes"), 37);
    assert_eq!(pending_after("UPDATE classes SET venue = venue || ' '"), 0);
}

#[test]
fn the_doctor_counts_a_change_that_is_too_large_to_list() {
    let office = Office::new();
    office.sql("SELECT attendrix.hold_changes()");
    office.sql(
        "INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
         SELECT batch_id, semester_id, course_id, 'Hall ' || n, scheduled_start, scheduled_end
         FROM classes, generate_series(1, 140) n",
    );
    let found = "attendrix.doctor() WHERE name = 'changes' AND detail ~ 'with 5180 pending'";
    office.let_the_delay_pass();
    assert_eq!(office.count("attendrix_impl.waiting"), 5180);
    assert_eq!(office.count(found), 1);
}
