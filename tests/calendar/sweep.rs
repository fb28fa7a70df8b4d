//! The tick that finds work which the triggers missed.

use std::time::Duration;

use attendrix_tests::{World, eventually_within};

use crate::kinds::add_other_kinds;
use crate::support::{Calendars, DAY, Story};

/// As logical replication or a bulk load does.
fn behind_the_triggers(world: &World, statement: &str) {
    world.sql(&format!("SET LOCAL session_replication_role = replica; {statement}"));
}

#[test]
fn changes_that_fired_no_trigger_are_found() {
    let Story { world, algebra, asha, classes } = Story::synced(3);
    let biology = world.add_course("Biology");
    world.add_class(&biology, DAY);
    add_other_kinds(&world, &algebra);
    world.wait_until_idle();
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();
    for change in [
        format!("UPDATE classes SET venue = 'Room 2' WHERE class_id = '{}'", classes[0]),
        format!("DELETE FROM classes WHERE class_id = '{}'", classes[1]),
        "UPDATE courses SET course_name = course_name || ' II'".into(),
        "UPDATE tasks SET title = title || '!'".into(),
        "UPDATE academic_calendar_events SET event_name = 'Vishu'".into(),
        format!("UPDATE users SET enrolled_courses = '[\"{}\"]'", biology.id),
        format!("UPDATE batch_courses SET course_code = '{}'", algebra.code),
    ] {
        let before = world.events(asha);
        behind_the_triggers(&world, &change);
        world.wait_until_idle();
        assert_eq!(world.events(asha), before, "a trigger saw {change}");
        world.sql("SELECT attendrix.sweep()");
        world.assert_in_step();
        assert_ne!(world.events(asha), before, "{change}");
    }
    let before = world.google();
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();
    assert_eq!(world.google(), before);
}

#[test]
fn a_first_sync_and_a_change_whose_messages_were_purged_are_found() {
    let Story { world, asha, classes, .. } = Story::unconnected(2);
    world.sql("SELECT attendrix.sweep()");
    world.wait_until_idle();
    let occasions: [&dyn Fn(); 2] =
        [&|| world.connect_google(asha), &|| world.cancel_class(classes[0])];
    for occasion in occasions {
        world.sql("SELECT attendrix.pause('gcal_sync_queue')");
        occasion();
        world.sql("SELECT pgmq.purge_queue('gcal_sync_queue'), attendrix.resume()");
        world.sql("SELECT attendrix.sweep()");
        world.assert_in_step();
    }
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn pg_cron_runs_the_sweep() {
    let world = World::builder().with_cron().start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_class(&algebra, DAY);
    world.connect_google(asha);
    world.assert_in_step();
    behind_the_triggers(&world, "UPDATE classes SET venue = 'Room 2'");
    eventually_within(Duration::from_secs(200), "a tick has corrected the room", || {
        world.calendar_differences(asha).is_empty()
    });
}

#[test]
fn no_tick_takes_an_absurd_time_and_a_wrong_one_does_not_stop_the_daily_repair() {
    let Story { world, .. } = Story::synced(1);
    for tick in ["sweep", "prune", "evaluate_notifications", "run_due_summaries"] {
        for at in ["infinity", "-infinity", "294276-12-31", "9000-01-01", "0001-01-01"] {
            world.assert_error(&format!("SELECT attendrix.{tick}('{at}')"), "22023", "100 years");
        }
    }
    world.assert_error("SELECT attendrix.sweep(NULL)", "22023", "finite");
    world.assert_error("SELECT attendrix.sweep(now() + '2 years')", "22023", "a year ahead");

    world.sql("SELECT attendrix.sweep(now() + '11 months')");
    // A sweep skips a connection that the worker has locked for the repair.
    world.wait_until_idle();
    world.sql("SELECT attendrix.sweep()");
    assert_eq!(world.count("attendrix.calendars WHERE next_repair_at < now() + '2 days'"), 1);
}
