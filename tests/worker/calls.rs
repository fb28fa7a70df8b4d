//! Calls run on threads of their own, while the worker holds nothing in the database.

use std::fs;

use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{Workers, process_field, without_polling};

#[test]
fn a_hanging_request_holds_no_transaction_snapshot_or_lock_and_takes_no_signal() {
    let world = without_polling().start();
    let class = world.connected_class_of(3);
    world.sql("CREATE DATABASE unrelated");
    world.hang_calls(&class, "Botany");

    for name in ["calendar", "notify"] {
        let pid = world.wait_for_worker(name);
        eventually("the worker holds nothing", || {
            world.count(&format!(
                "pg_stat_activity a WHERE pid = {pid} AND state = 'idle' AND xact_start IS NULL
                 AND backend_xid IS NULL AND backend_xmin IS NULL
                 AND NOT EXISTS (SELECT FROM pg_locks l WHERE l.pid = a.pid)"
            )) == 1
        });
        if cfg!(target_os = "linux") {
            let tasks = fs::read_dir(format!("/proc/{pid}/task")).or_fail();
            let threads: Vec<_> = tasks
                .map(|task| task.or_fail().path())
                .filter(|t| !t.ends_with(pid.to_string()))
                .collect();
            assert!(threads.len() >= 3, "{threads:?}");
            for thread in threads {
                let blocked = process_field(&format!("{}/status", thread.display()), "SigBlk");
                // Signals 1 to 31, but for SIGKILL and SIGSTOP.
                assert_eq!(u64::from_str_radix(&blocked, 16).or_fail() & 0x7fff_ffff, 0x7ffb_feff);
            }
        }
    }
    eventually("the slow calls show in the log", || {
        world.count("attendrix.notification_log WHERE outcome = 'sending'") == 3
    });

    // Since PostgreSQL 15 this waits until every process of the server has answered a signal.
    world.sql("SET statement_timeout = '30s'");
    world.sql("DROP DATABASE unrelated");
    let counts = world.standins.counts();
    assert_eq!((counts.onesignal.in_flight, counts.google.in_flight), (3, 3));

    world.standins.clear_faults();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}

#[test]
fn a_reply_of_one_byte_a_second_is_given_up_and_frees_its_thread() {
    let world = World::builder()
        .set("attendrix.request_timeout", "2500ms")
        .set("attendrix.push_concurrency", "1")
        .set("attendrix.calendar_concurrency", "1")
        .start();
    let class = world.class_of(2);
    world.standins.inject(Fault::onesignal(Effect::Trickle).times(1));
    world.standins.inject(Fault::google(Effect::Trickle).route(Route::Batch).times(1));
    world.connect_everyone();
    world.tell(&class.students, "Botany");

    world.wait_until_idle();
    assert_eq!(world.standins.counts().faults, 2);
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}
