//! Pausing, resuming and forcing a resync.

use attendrix_standins::{Fault, GoogleError, Route};
use attendrix_tests::{Shutdown, World, eventually, oracle};

use crate::support::{Story, pause, wait_for};

#[test]
fn a_paused_queue_keeps_its_work_through_a_restart_while_the_others_go_on() {
    let world = World::new();
    let Story { asha, class, .. } = Story::begin(&world);
    pause(&world, " Notification_Queue\n");
    world.cancel_class(class);
    eventually("the calendar has followed", || world.events(asha).is_empty());

    world.server.restart(Shutdown::Fast).unwrap();
    world.setup();
    wait_for(
        &world,
        "attendrix.workers WHERE name = 'notify' AND waiting_for = 'the queue is paused'",
    );
    world.sql("SELECT attendrix.resume('gcal_sync_queue')");
    assert_eq!(world.count("attendrix.queues WHERE state = 'paused' AND due = 1"), 1);
    assert_eq!(world.pushes(asha).len(), 0);

    world.sql("SELECT attendrix.resume()");
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 1);

    world.sql("SELECT attendrix.pause()");
    assert_eq!(world.count("attendrix.queues WHERE state = 'paused'"), 3);
    let error = world.assert_error(
        "SELECT attendrix.resume('pushes')",
        "22023",
        "unknown queue \"pushes\"",
    );
    assert!(error.hint.contains("notification_queue"));
    world.sql("SELECT attendrix.teardown()");
    world.assert_error("SELECT attendrix.pause()", "55000", "have not been set up");
    world.assert_error("SELECT attendrix.resync_calendars()", "55000", "does not exist");
}

#[test]
fn a_forced_resync_mends_what_no_trigger_saw() {
    let world = World::new();
    let Story { algebra, asha, class } = Story::begin(&world);
    let ben = world.add_student("Ben Thomas", &[]);
    world.connect_google(ben);
    world.wait_until_idle();

    world.standins.inject(Fault::google(GoogleError::invalid("No.")).route(Route::EventInsert));
    world.add_class(&algebra, 4000);
    wait_for(
        &world,
        &format!("attendrix.problems WHERE (kind, subject) = ('refused_event', '{asha}')"),
    );
    world.wait_until_idle();
    world.standins.clear_faults();
    world.google_account(asha).delete_event(&oracle::event_id(asha, class));
    world.sql("SET session_replication_role = replica");
    world.enrol(ben, &[&algebra]);
    world.sql("RESET session_replication_role");

    assert_eq!(world.value::<i64>(&format!("SELECT attendrix.resync_calendars('{{{asha}}}')")), 1);
    world.wait_until_idle();
    assert_eq!((world.events(asha).len(), world.events(ben).len()), (2, 0));
    assert_eq!(world.count("attendrix.problems"), 0);

    assert_eq!(world.value::<i64>("SELECT attendrix.resync_calendars()"), 2);
    world.wait_until_idle();
    world.assert_calendars_match_timetable();
    world.assert_error(
        "SELECT attendrix.resync_calendars(ARRAY[gen_random_uuid()])",
        "P0002",
        "no student",
    );
}
