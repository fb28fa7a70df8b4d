//! A worker stops promptly whatever it is doing, and comes back.

use std::time::Duration;

use attendrix_standins::{Effect, Fault};
use attendrix_tests::{OrFail, Shutdown, World, eventually, eventually_within};

use crate::support::{WORKERS, Workers, without_polling};

/// The promise is 3 seconds to stop and 10 to come back. This allows for a busy machine, and is
/// still far below any timeout or poll that could end the wait instead.
const PROMPTLY: Duration = Duration::from_secs(20);

fn terminate_and_see_it_return(world: &World, name: &str) {
    let pid = world.wait_for_worker(name);
    world.sql(&format!("SELECT pg_terminate_backend({pid})"));
    eventually_within(PROMPTLY, "another has taken its place", || {
        world.worker_pid(name).is_some_and(|new| new != pid)
    });
}

/// The worker did not stop by itself, and was ended as any backend would be.
fn was_forced(world: &World) -> bool {
    let forced = |line: &str| line.contains("FATAL") && line.contains("\"attendrix ");
    world.server_log().lines().any(forced)
}

#[test]
fn a_worker_that_is_terminated_with_requests_hanging_leaves_its_work_to_the_next() {
    let world = without_polling().set("attendrix.request_timeout", "1h").start();
    let class = world.connected_class_of(3);
    world.hang_calls(&class, "Botany");
    let before = world.standins.counts();

    terminate_and_see_it_return(&world, "notify");
    terminate_and_see_it_return(&world, "calendar");
    eventually_within(PROMPTLY, "all the calls are made again, together", || {
        let now = world.standins.counts();
        now.onesignal.calls == before.onesignal.calls + 3
            && now.google.batch_requests == before.google.batch_requests + 3
    });
    assert_eq!((world.suspects(), world.attempts_spent()), (0, 0));

    world.standins.clear_faults();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}

#[test]
fn a_worker_that_is_terminated_while_it_waits_for_a_lock_still_releases_its_claims() {
    let world = without_polling().set("attendrix.lock_timeout", "60s").start();
    let class = world.class_of(2);
    let hang = world.standins.inject(Fault::onesignal(Effect::Hang));
    world.tell(&class.students, "Botany");
    eventually("both calls hang", || world.standins.fired(hang) == 2);
    let mut admin = world.new_session();
    admin.batch_execute("BEGIN; LOCK pgmq.q_notification_queue").or_fail();
    world.sql("SELECT attendrix_impl.wake('notification_queue')");
    world.wait_for_event("notify", "relation");

    terminate_and_see_it_return(&world, "notify");
    admin.batch_execute("COMMIT").or_fail();
    eventually_within(PROMPTLY, "both are tried again together", || {
        world.standins.fired(hang) == 4
    });
    assert!(!was_forced(&world));
}

#[test]
fn a_generator_that_swallows_the_cancel_is_ended_all_the_same() {
    let world = World::new();
    world.summarise_with(
        "LOOP BEGIN PERFORM pg_sleep(3600); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP;",
    );
    world.wait_for_event("job", "PgSleep");
    terminate_and_see_it_return(&world, "job");
    assert!(was_forced(&world));
}

#[test]
fn a_cancel_does_a_worker_no_harm_and_a_new_launcher_keeps_the_workers_it_finds() {
    let world = without_polling().start();
    let class = world.connected_class_of(1);
    let pids = WORKERS.map(|name| world.wait_for_worker(name));
    let ours = "pg_stat_activity WHERE backend_type LIKE 'attendrix %'";
    world.sql(&format!("SELECT pg_cancel_backend(pid) FROM {ours}"));

    let launcher = "pg_stat_activity WHERE backend_type = 'attendrix launcher'";
    let old: i32 = world.value(&format!("SELECT pid FROM {launcher}"));
    world.sql(&format!("SELECT pg_terminate_backend({old})"));
    eventually_within(PROMPTLY, "the launcher is back", || {
        world.count(&format!("{launcher} AND pid <> {old}")) == 1
    });
    world.wait_for_turns("launcher", 1);
    assert_eq!(world.count(ours), 4);
    assert_eq!(WORKERS.map(|name| world.wait_for_worker(name)), pids);

    terminate_and_see_it_return(&world, "notify");
    world.cancel_class(class.id);
    world.wait_until_idle_within(PROMPTLY);
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
}

#[test]
fn a_backlog_drains_after_any_kind_of_restart_though_nothing_new_arrives() {
    let world = without_polling().set("attendrix.request_timeout", "1h").start();
    let class = world.connected_class_of(3);
    for (how, course) in [(Shutdown::Fast, "Botany"), (Shutdown::Immediate, "Chemistry")] {
        world.hang_calls(&class, course);
        world.server.stop(how).or_fail();
        world.standins.clear_faults();
        world.server.start().or_fail();
        world.wait_until_idle_within(PROMPTLY);
        world.assert_told_once(&class.students, course);
        world.assert_calendars_match_timetable();
    }
}

#[test]
fn the_workers_follow_a_killed_postmaster_so_that_the_server_can_start_again() {
    let world = without_polling().set("attendrix.request_timeout", "1h").start();
    let class = world.connected_class_of(2);
    world.hang_calls(&class, "Botany");
    // A statement that is busy, and not waiting, does not notice by itself. This one ends in
    // two minutes, so that a failure leaves no process behind for long.
    world.sql("CREATE TABLE busy AS SELECT clock_timestamp() + '2 minutes' AS until");
    world.summarise_with(
        "WHILE clock_timestamp() < (SELECT max(until) FROM public.busy) LOOP END LOOP;",
    );
    let mut db = world.new_session();
    eventually("the generator runs", || {
        crate::support::activity(&mut db, "job").starts_with("generating")
    });

    world.server.stop(Shutdown::Kill).or_fail();
    // Postgres refuses to start while any process of the old server is attached to its memory.
    eventually_within(PROMPTLY, "the server starts", || world.server.start().is_ok());
    world.standins.clear_faults();
    world.sql("DELETE FROM busy");
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
    world.assert_calendars_match_timetable();
}
