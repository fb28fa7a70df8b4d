//! An import beside the rest of the server's life.

use std::process::Stdio;

use attendrix_tests::{OrFail, World, eventually};

use crate::support::*;

#[test]
fn a_dry_run_and_a_refusal_leave_no_trace() {
    let office = Office::on(World::builder());
    let traces = "(SELECT FROM pg_namespace WHERE nspname ~ 'attendrix|pgmq'
        UNION ALL SELECT FROM pg_file_settings WHERE name = 'attendrix.default_time_zone') AS left_over";
    assert_eq!(office.report(&format!("{FIRST} --dry-run"))["totals"]["classes"], 59);
    office.write("bad.csv", "Id,Course\n9,MA101");
    assert_says(&office.refusal(&format!("{FIRST} --enrolments bad.csv")), "Nothing was changed.");
    assert_eq!(office.count(traces), 0);

    office.run(FIRST);
    office.sql("SELECT attendrix.hold_changes()");
    let versions = office.versions();
    office.edit("timetable.csv", "Room 7", "Room 9");
    assert_says(&office.run(&format!("{AGAIN} --dry-run")), "Aarav Example would be told:");
    assert_eq!((office.versions(), office.told().concat().len()), (versions, 0));
    assert_says(&office.run(AGAIN), "on hold");
}

#[test]
fn a_write_that_fails_half_way_changes_nothing() {
    let office = Office::imported();
    office.sql("ALTER TABLE attendrix_timetable.holidays ADD CHECK (name <> 'Snow day')");
    let versions = office.versions();
    office.edit("timetable.csv", "Room 7", "Room 9");
    office.edit("holidays.csv", "Reading week", "Snow day");
    assert_says(&office.refusal(FIRST), "violates check constraint");
    assert_eq!(office.versions(), versions);
}

#[test]
fn imports_at_once_take_turns() {
    let office = Office::on(World::builder());
    let at_once = || {
        let start = |_| office.command(&format!("{FIRST} --json")).stdout(Stdio::piped()).spawn();
        let reports = [(); 4].map(start).map(|child| {
            let output = child.or_fail().wait_with_output().or_fail();
            assert!(output.status.success());
            serde_json::from_slice::<serde_json::Value>(&output.stdout).or_fail()
        });
        reports.iter().filter(|report| report["changed"] == true).count()
    };
    assert_eq!((at_once(), office.count("attendrix_app.classes")), (1, 59));
    office.edit("timetable.csv", "1-5, 8", "1-5, 8-9");
    assert_eq!((at_once(), office.count("attendrix_app.classes")), (1, 60));
}

#[test]
fn an_import_waits_for_an_edit_by_hand_and_keeps_it() {
    let office = Office::imported();
    let mut editor = office.new_session();
    let edit = "BEGIN; UPDATE attendrix_timetable.classes SET is_cancelled = true
                WHERE starts_at = '2040-01-13 09:00Z'";
    editor.batch_execute(edit).or_fail();
    office.edit("timetable.csv", "Room 7", "Room 9");
    let import = office.command(AGAIN).stdout(Stdio::null()).spawn();
    let waiting =
        "pg_stat_activity WHERE application_name = 'attendrix' AND wait_event = 'relation'";
    eventually("the import waits", || office.count(waiting) == 1);
    editor.batch_execute("COMMIT").or_fail();
    assert!(import.or_fail().wait().or_fail().success());
    assert_eq!(
        office.count("attendrix_app.classes WHERE venue = 'Room 9' AND NOT is_cancelled"),
        5
    );
}

#[test]
fn a_database_that_serves_an_app_or_has_no_workers_is_refused() {
    let office = Office::around(World::new());
    assert_says(&office.refusal(FIRST), "serves an app");
    office.sql("SELECT attendrix.detach()");
    assert_says(&office.refusal(FIRST), "serves an app");
    assert_says(
        &office.refusal(&format!("{FIRST} --database-url postgres")),
        "serves the database",
    );
    office.sql("CREATE ROLE clerk LOGIN");
    assert_says(&office.refusal(&format!("{FIRST} --database-url user=clerk")), "superuser");
    assert_eq!(office.count("pg_namespace WHERE nspname = 'attendrix_timetable'"), 0);
}

#[test]
fn the_tables_outlast_the_adapter_and_the_extension() {
    let office = Office::imported();
    let versions = office.versions();
    for removal in [
        "SELECT attendrix.detach()",
        "SELECT attendrix.teardown()",
        "SELECT attendrix.teardown(); DROP EXTENSION attendrix",
        "DROP EXTENSION attendrix CASCADE",
    ] {
        office.sql(removal);
        office.run(AGAIN);
        // A tick would deadlock with the next removal.
        office.sql(World::STOP_CRON);
        assert_eq!(office.versions(), versions, "{removal}");
        assert_eq!(office.count("attendrix_impl.published WHERE kind = 'class'"), 59, "{removal}");
    }
    office.edit("timetable.csv", "Room 7", "Room 9");
    office.run(AGAIN);
    assert_eq!(office.told().map(|told| told.len()), [1, 1, 0, 0, 0, 0]);
}

#[test]
fn a_restored_dump_carries_on() {
    let office = Office::imported();
    let copy = office.another_server().or_fail();
    let run = |command: &mut _| attendrix_sandbox::command::output(command).or_fail();
    let [roles, dump] = ["roles.sql", "dump.sql"].map(|name| office.write_file(name, "").or_fail());
    run(office.server.client_program("pg_dumpall").args(["--roles-only", "--file"]).arg(&roles));
    run(office.server.pg_dump().arg("--file").arg(&dump));
    run(copy.psql().args(["-vON_ERROR_STOP=0", "--file"]).arg(&roles));
    run(copy.psql().args(["--single-transaction", "--file"]).arg(&dump));
    run(copy.psql().arg("--command=SELECT attendrix.setup()"));
    office.edit("holidays.csv", "2040-03-07", "2040-03-09");
    let there = format!("import --holidays holidays.csv --database-url {}", copy.url("postgres"));
    let counts = &office.report(&there)["counts"];
    assert_eq!((&counts["classes_added"], &counts["classes_moved"]), (&2.into(), &0.into()));
}

#[test]
fn a_persons_uuid_is_what_sql_makes_of_their_id() {
    let world = World::builder().not_preloaded().start();
    let uuid = "459C417B-f47a-1294-ae54-ebdeb657e952";
    for id in [
        "0",
        "7",
        "007",
        "-1",
        "B22é",
        uuid,
        &uuid.replace('-', ""),
        &"9".repeat(32),
        &"9".repeat(33),
    ] {
        let in_sql: uuid::Uuid = world.value_with("SELECT attendrix.id($1::text)", &[&id]);
        assert_eq!(attendrix_import::id(id), in_sql, "{id}");
    }
}

#[test]
fn a_column_of_the_users_own_is_left_alone() {
    let office = Office::imported();
    office.sql("ALTER TABLE attendrix_timetable.classes ADD remark text NOT NULL DEFAULT 'ours'");
    office.edit("timetable.csv", "\"1-5, 8\",Room 7", "\"2-5, 8, 11-12\",Room 9");
    office.run(AGAIN);
    assert_eq!(
        office.count("attendrix_timetable.classes WHERE room = 'Room 9' AND remark = 'ours'"),
        7
    );
}
