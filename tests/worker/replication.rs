//! Standbys, and what a failover keeps and loses.

use attendrix_sandbox::queues::wait_until_idle;
use attendrix_sandbox::wait::PATIENCE;
use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{OrFail, Server, Shutdown, World, eventually, oracle};

use crate::support::{Workers, activity, telling};

fn fail_over(world: &World, standby: &Server) {
    world.server.stop(Shutdown::Immediate).or_fail();
    world.standins.clear_faults();
    standby.promote().or_fail();
}

#[test]
fn a_synchronous_standby_that_is_promoted_in_mid_backlog_loses_and_doubles_nothing() {
    let world = World::builder()
        .set("attendrix.push_concurrency", "4")
        .set("attendrix.calendar_concurrency", "4")
        .start();
    let class = world.class_of(60);
    let standby = world.server.standby().or_fail();
    world.set("synchronous_standby_names", "*");
    eventually("it is synchronous", || {
        world.count("pg_stat_replication WHERE sync_state = 'sync'") == 1
    });
    let mut db = standby.connect().or_fail();
    eventually("the standby says why it does nothing", || {
        activity(&mut db, "launcher") == "waiting: this server is a standby"
    });

    let pushes = world.standins.inject(Fault::onesignal(Effect::HangAfter).after(20));
    let writes =
        world.standins.inject(Fault::google(Effect::HangAfter).route(Route::Batch).after(20));
    world.connect_everyone();
    world.change_class(class.id, "venue = 'Room 2'");
    eventually("a third is done, and more is accepted but not answered", || {
        world.standins.fired(pushes) > 0 && world.standins.fired(writes) > 0
    });
    assert_eq!(activity(&mut db, "notify"), "");
    let counts = world.standins.counts();
    assert!(counts.onesignal.deliveries < 30 && counts.google.events < 30, "{counts:?}");

    fail_over(&world, &standby);
    wait_until_idle(&mut db, PATIENCE).or_fail();
    world.assert_told_once(&class.students, "Room 2");
    oracle::check_calendars(&mut db, &world.standins, &class.students).or_fail();
    assert!(world.standins.counts().onesignal.replays > 0);
    assert_eq!(standby.crashes(), [""; 0]);
}

/// The limits that `docs/guarantees.md` states.
#[test]
fn an_asynchronous_standby_that_lags_repeats_a_push_and_needs_a_repair_of_calendars() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let asha = class.students[0];
    world.sql("SELECT attendrix.pause()");
    world.wait_for_reason("notify", "paused");
    world.tell(&[asha], "Botany");
    let standby = world.server.standby().or_fail();
    standby.catch_up_with(&world.server).or_fail();
    standby.stop(Shutdown::Fast).or_fail();

    world.sql("SELECT attendrix.resume()");
    world.cancel_class(class.id);
    world.wait_until_idle();
    world.server.stop(Shutdown::Immediate).or_fail();
    standby.start().or_fail();
    fail_over(&world, &standby);
    let mut db = standby.connect().or_fail();
    db.batch_execute(&format!(
        "SELECT attendrix.resume(), attendrix.request_calendar_sync('{asha}')"
    ))
    .or_fail();
    wait_until_idle(&mut db, PATIENCE).or_fail();

    // The standby knew of the push but not of its key, and never heard of the cancellation.
    assert_eq!(world.standins.counts().onesignal.duplicates, 1);
    assert_eq!(oracle::differences(&mut db, &world.standins, &[asha]).or_fail().len(), 1);
    db.batch_execute(&format!("SELECT attendrix.request_calendar_sync('{asha}', repair => true)"))
        .or_fail();
    wait_until_idle(&mut db, PATIENCE).or_fail();
    oracle::check_calendars(&mut db, &world.standins, &[asha]).or_fail();
}

#[test]
fn nothing_is_sent_while_a_synchronous_standby_is_absent_and_the_server_still_stops() {
    let world = World::new();
    let class = world.class_of(1);
    world.server.configure("synchronous_standby_names", "absent").or_fail();
    world.server.restart(Shutdown::Fast).or_fail();
    world.wait_for_turns("notify", 1);
    world.sql(&format!("SET synchronous_commit = local; {}", telling(&class.students, "Botany")));
    world.wait_for_event("notify", "SyncRep");

    // Its key is now committed here alone, which must not be enough for the next worker either.
    world.terminate_worker("notify");
    eventually("the next one waits too", || {
        assert!(world.pushes(class.students[0]).is_empty());
        world.count("pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type ~ 'notify'") > 0
    });
    world.server.stop(Shutdown::Fast).or_fail();
    assert!(world.pushes(class.students[0]).is_empty());

    world.server.configure("synchronous_standby_names", "").or_fail();
    world.server.start().or_fail();
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Botany");
}
