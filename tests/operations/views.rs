//! The views, as work flows, hangs and fails.

use attendrix_standins::{Effect, Fault, Reply};
use attendrix_tests::World;

use crate::support::{Story, add_notice_type, notify, pause, wait_for};

#[test]
fn they_show_a_sync_and_a_push_while_these_are_under_way() {
    let world = World::new();
    let Story { asha, class, .. } = Story::begin(&world);
    wait_for(&world, "attendrix.workers HAVING count(*) FILTER (WHERE state = 'idle') = 4");
    let joined = "attendrix.workers w JOIN pg_stat_activity a USING (pid)
                  WHERE starts_with(a.backend_type, 'attendrix ' || w.name) AND heartbeat > started_at";
    assert_eq!(world.count(joined), 4);
    let calendar = format!("attendrix.calendars WHERE user_id = '{asha}' AND status = 'active'");
    let in_step =
        "has_calendar AND upcoming_events = 1 AND last_synced_at IS NOT NULL AND NOT syncing";
    assert_eq!(world.count(&format!("{calendar} AND {in_step}")), 1);
    assert_eq!(world.count("attendrix.locks"), 0);

    world.standins.inject(Fault::google(Effect::Hang));
    world.standins.inject(Fault::onesignal(Effect::Hang));
    world.cancel_class(class);
    world.sql("SELECT attendrix.acquire_run_lock('backup', 900, 'nightly')");
    wait_for(
        &world,
        "attendrix.workers WHERE state = 'busy' AND in_flight = 1 HAVING count(*) = 2",
    );
    assert_eq!(world.count("attendrix.queues WHERE (depth, due, in_flight) = (1, 0, 1)"), 2);
    assert_eq!(world.count(&format!("{calendar} AND syncing")), 1);
    assert_eq!(
        world.column::<String>(
            "SELECT kind || ' ' || subject FROM attendrix.locks WHERE NOT expired ORDER BY 1"
        ),
        ["run lock backup".to_owned(), format!("sync lease {asha}")]
    );

    world.standins.clear_faults();
    world.wait_until_idle();
    assert_eq!(world.count(&format!("{calendar} AND upcoming_events = 0")), 1);
    assert_eq!(world.count("attendrix.queues WHERE depth = 0 AND oldest_due_age IS NULL"), 3);
    wait_for(
        &world,
        "attendrix.providers WHERE worker = 'notify' AND (breaker, calls, failures) = ('closed', 1, 0)
         AND latency_ms > 0 AND last_success_at IS NOT NULL",
    );
}

#[test]
fn an_outage_shows_in_the_provider_and_in_its_worker() {
    let world = World::new();
    let Story { class, .. } = Story::begin(&world);
    world.standins.inject(Fault::onesignal(Reply::new(503, "down for repairs")));
    world.cancel_class(class);
    wait_for(
        &world,
        "attendrix.providers WHERE worker = 'notify' AND breaker = 'open' AND trouble ~ '503' AND failures >= 5",
    );
    wait_for(
        &world,
        "attendrix.workers WHERE name = 'notify' AND last_error ~ '503' AND last_error_at IS NOT NULL",
    );
    assert_eq!(
        world.count("attendrix.providers WHERE breaker <> 'closed' AND worker <> 'notify'"),
        0
    );

    world.standins.clear_faults();
    wait_for(
        &world,
        "attendrix.providers WHERE worker = 'notify' AND breaker = 'closed' AND trouble IS NULL",
    );
}

#[test]
fn a_queue_tells_due_work_from_work_for_later() {
    let world = World::new();
    let asha = world.add_student("Asha Nair", &[]);
    add_notice_type(&world);
    pause(&world, "all");
    notify(&world, &[asha], "Now", "now");
    world.sql(&format!(
        "SELECT attendrix.notify('{{{asha}}}', 'notice', '{{}}', 'later', now() + interval '1 day');
         INSERT INTO pgmq.q_notification_queue (enqueued_at, vt, message)
         VALUES (now() - interval '1 hour', '-infinity', NULL), (now(), 'infinity', '7')"
    ));
    let figures = "attendrix.queues WHERE queue = 'notification_queue' AND state = 'paused'
                   AND (depth, due, in_flight) = (4, 2, 0) AND oldest_due_age BETWEEN '1 hour' AND '2 hours'";
    assert_eq!(world.count(figures), 1);

    world.sql("SELECT pgmq.drop_queue('scheduled_job_queue')");
    assert_eq!(
        world.column::<String>("SELECT queue FROM attendrix.queues WHERE state = 'missing'"),
        ["scheduled_job_queue"]
    );
}

#[test]
fn they_can_be_read_straight_after_create_extension() {
    let world = World::builder().not_preloaded().start();
    for (view, rows) in [
        ("workers WHERE state = 'stopped'", 4),
        ("queues WHERE state = 'missing'", 3),
        ("ticks WHERE NOT late", 5),
        ("providers", 0),
        ("calendars", 0),
        ("locks", 0),
        ("dead_letters", 0),
        ("problems", 0),
        ("prune() WHERE deleted > 0", 0),
    ] {
        // A session of its own, which has not loaded the library.
        let found = world.new_session().query(&format!("SELECT * FROM attendrix.{view}"), &[]);
        assert_eq!(found.unwrap().len(), rows, "{view}");
    }
}
