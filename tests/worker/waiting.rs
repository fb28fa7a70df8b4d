//! With something missing, the workers wait quietly, say why, and carry on once it is there.

use attendrix_sandbox::example;
use attendrix_standins::{Effect, Fault};
use attendrix_tests::{OrFail, World, eventually};

use crate::support::{WORKERS, Workers};

#[track_caller]
fn assert_waits_quietly(world: &World, name: &str, reason: &str) {
    world.wait_for_reason(name, reason);
    let said = || world.server_log().matches(&format!("attendrix {name} ")).count();
    world.wait_for_turns(name, 1);
    let before = (said(), world.worker_pid(name));
    world.wait_for_turns(name, 2);
    assert_eq!((said(), world.worker_pid(name)), before, "{}", world.server.log_tail(5));
    assert!(world.server_log().contains(reason));
}

#[test]
fn the_launcher_waits_for_the_database_and_then_for_the_role() {
    let world = World::builder().set("attendrix.database", "later").empty_database().start();
    assert_waits_quietly(&world, "launcher", "database \"later\" does not exist");
    world.sql("CREATE DATABASE later");
    assert_waits_quietly(&world, "launcher", "role \"attendrix_worker\" does not exist");
    assert_eq!(world.count("pg_stat_activity WHERE backend_type LIKE 'attendrix % worker'"), 0);
    assert!(!world.server_log().contains("FATAL"));

    world.sql("CREATE ROLE attendrix_worker LOGIN");
    WORKERS.iter().for_each(|name| world.wait_for_reason(name, "extension is not installed"));

    world.sql("DROP DATABASE later WITH (FORCE)");
    world.wait_for_reason("launcher", "database \"later\" does not exist");
}

#[test]
fn a_worker_waits_for_the_extension_its_set_up_its_queue_and_its_own_version() {
    let world = World::builder().empty_database().start();
    world.sql("CREATE ROLE attendrix_worker LOGIN");
    assert_waits_quietly(&world, "notify", "the extension is not installed");

    example::create_tables(&mut world.new_session()).or_fail();
    world.sql("CREATE EXTENSION attendrix");
    assert_waits_quietly(&world, "notify", "attendrix.setup()");

    world.setup();
    let class = world.connected_class_of(1);
    world.sql("SELECT pgmq.drop_queue('notification_queue')");
    assert_waits_quietly(&world, "notify", "queue \"notification_queue\" does not exist");

    world.setup();
    let version: String =
        world.value("SELECT extversion FROM pg_extension WHERE extname = 'attendrix'");
    let install = |version: &str| {
        world.sql(&format!(
            "UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'attendrix'"
        ))
    };
    install("0.0.9");
    let apart = format!("the library is version {version} and the extension 0.0.9");
    WORKERS.iter().for_each(|name| world.wait_for_reason(name, &apart));
    world.cancel_class(class.id);
    assert_waits_quietly(&world, "notify", &apart);
    assert!(world.pushes(class.students[0]).is_empty());

    install(&version);
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
    assert!(!world.server_log().contains("ERROR"));
}

#[test]
fn a_pause_also_stops_the_calls_that_wait_for_a_thread() {
    let world = World::builder().set("attendrix.push_concurrency", "1").start();
    let class = world.class_of(6);
    let hang = world.standins.inject(Fault::onesignal(Effect::Hang));
    world.tell(&class.students, "Botany");
    eventually("the first call hangs", || world.standins.fired(hang) == 1);

    world.sql("SELECT attendrix.pause('notification_queue')");
    world.wait_for_reason("notify", "paused");
    world.standins.clear_faults();
    eventually("it is settled", || {
        world.count("attendrix.notification_log WHERE outcome = 'accepted'") > 0
    });
    world.wait_for_turns("notify", 3);
    assert_eq!(world.standins.counts().onesignal.calls, 1);

    world.sql("SELECT attendrix.resume('notification_queue')");
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
}
