//! An administrator's DDL is never held up by a worker, nor the worker harmed by it.

use attendrix_tests::{OrFail, World, eventually};
use chrono::{DateTime, Utc};

use crate::support::{Workers, activity};

#[test]
fn vacuum_full_goes_through_during_a_request() {
    let world = World::new();
    let class = world.connected_class_of(2);
    world.hang_calls(&class, "Botany");
    let tables: String = world.value(
        "SELECT string_agg(format('%I.%I', schemaname, tablename), ', ') FROM pg_tables
         WHERE schemaname IN ('attendrix', 'attendrix_impl', 'pgmq', 'public')",
    );
    world.sql("SET lock_timeout = '20s'");
    world.sql(&format!("VACUUM FULL {tables}"));

    // The results come back while their tables are locked, and are kept until they can be stored.
    let mut admin = world.new_session();
    let lock = "BEGIN; LOCK attendrix_impl.calendar_event; LOCK attendrix.notification_log";
    admin.batch_execute(lock).or_fail();
    let before = world.standins.counts();
    world.standins.clear_faults();
    world.wait_for_reason("notify", "lock timeout");
    world.wait_for_event("calendar", "relation");
    let waiting_since: DateTime<Utc> = world.value("SELECT now()");
    eventually("the calendar worker has given up once", || {
        let turned = "SELECT heartbeat > $1 FROM attendrix.workers WHERE name = 'calendar'";
        world.value_with(turned, &[&waiting_since])
    });
    admin.batch_execute("COMMIT").or_fail();

    world.wait_until_idle();
    let after = world.standins.counts();
    assert_eq!(after.onesignal.calls, before.onesignal.calls);
    assert_eq!(after.google.requests, before.google.requests);
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}

#[test]
fn a_result_from_before_the_extension_was_dropped_settles_nothing_in_the_new_one() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let pids = || [world.worker_pid("calendar"), world.worker_pid("notify")];
    let before = pids();
    world.hang_calls(&class, "Botany");

    world.sql(
        "SET lock_timeout = '20s'; SELECT attendrix.teardown(); DROP EXTENSION attendrix CASCADE",
    );
    world.wait_for_reason("notify", "not installed");
    world.sql("CREATE EXTENSION attendrix");
    world.setup();
    // The new table numbers its jobs from 1 again. These stand for work that is yet to be done.
    world.sql(&format!(
        r#"SELECT attendrix_impl.add_job('sync_calendar', '{asha}', '{{"user_id": "{asha}"}}', now() + '1 hour')
           FROM generate_series(1, 20);
           INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, urgent, due_at, expires_at)
           VALUES ('{asha}', 'Botany', 'class_cancelled', true, now() + '1 hour', now() + '2 hours')"#,
        asha = class.students[0]
    ));

    world.standins.clear_faults();
    let mut db = world.new_session();
    for name in ["calendar", "notify"] {
        eventually("the late result is in", || activity(&mut db, name) == "0 in flight");
    }
    assert_eq!(world.count("attendrix_impl.job WHERE runs = 0 AND last_error IS NULL"), 20);
    assert_eq!(world.count("attendrix.notification_log WHERE outcome = 'pending'"), 1);
    assert_eq!(world.count("attendrix_impl.calendar_event"), 0);

    world.tell(&class.students, "Chemistry");
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Chemistry");
    assert_eq!(pids(), before);
}

#[test]
fn in_a_deadlock_with_a_migration_it_is_the_worker_that_gives_way() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let (limit, check): (i32, i32) = {
        let setting =
            |name| format!("SELECT setting::integer FROM pg_settings WHERE name = '{name}'");
        (world.value(&setting("attendrix.lock_timeout")), world.value(&setting("deadlock_timeout")))
    };
    assert!(
        2 * limit <= check,
        "the worker must give up before the migration looks for a deadlock"
    );
    // The same order of the two, with room for a busy machine.
    let mut migration = world.new_session();
    migration
        .batch_execute("SET deadlock_timeout = '20s'; BEGIN; LOCK user_google_integrations")
        .or_fail();

    // The worker holds a lock on the students when it comes to wait for their wishes.
    world.sql(&format!("SELECT attendrix.request_calendar_sync('{}')", class.students[0]));
    world.wait_for_event("calendar", "relation");
    migration.batch_execute("ALTER TABLE users ADD COLUMN nickname text").or_fail();
    world.wait_for_turns("calendar", 2);
    assert_eq!(world.attempts_spent(), 0);
    migration.batch_execute("UPDATE classes SET venue = 'Room 2'; COMMIT").or_fail();

    world.wait_until_idle();
    world.assert_calendars_match_timetable();
}
