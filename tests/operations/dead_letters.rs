//! Retrying and discarding work that was given up.

use attendrix_standins::{Effect, Fault, GoogleError, OneSignal, Route};
use attendrix_tests::{BATCH, World, eventually};

use crate::support::{Story, add_notice_type, bodies, diagnosis, notify, pause, wait_for};

fn retry(world: &World, filter: &str) -> Vec<String> {
    world.column(&format!("SELECT outcome FROM attendrix.retry_dead_letters({filter})"))
}

#[test]
fn a_push_that_may_have_arrived_keeps_its_key_and_arrives_once() {
    let world = World::builder().set("attendrix.max_attempts", "1").start();
    add_notice_type(&world);
    let asha = world.add_student("Asha Nair", &[]);
    let ben = world.add_student("Ben Thomas", &[]);
    // Delivered without a clear answer, and then turned away.
    world.standins.inject(Fault::onesignal(Effect::DropAfter).times(1));
    world.standins.inject(Fault::onesignal(OneSignal::error(400, "Not today")));
    notify(&world, &[asha, ben], "Bring a pen", "pen");
    wait_for(&world, "attendrix.dead_letters WHERE kind = 'push call' AND reason ~ 'Not today'");
    assert_eq!(bodies(&world, asha), ["Bring a pen"]);
    world.standins.clear_faults();

    // Delivered every time, with a 500 for an answer, while others are served.
    let lie = Effect::ReplyAfter(OneSignal::error(500, "Oops"));
    world.standins.inject(Fault::onesignal(lie).recipient(asha));
    notify(&world, &[asha], "Bring ink", "ink");
    let mut others = 0..;
    eventually("the second push is given up too", || {
        if world
            .count("attendrix.notification_log WHERE dedup_key ~ 'other' AND outcome <> 'accepted'")
            == 0
        {
            notify(&world, &[ben], "Other", &format!("other {:?}", others.next()));
        }
        world.count("attendrix.dead_letters") == 2
    });
    world.standins.clear_faults();

    assert_eq!(retry(&world, &format!("user_id => '{asha}'")), ["retried"; 2]);
    world.wait_until_idle();
    assert_eq!(bodies(&world, asha), ["Bring a pen", "Bring ink"]);
    assert_eq!(world.count("attendrix.notification_log WHERE outcome <> 'accepted'"), 0);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_rejected_push_is_worded_afresh_unless_its_time_is_past() {
    let world = World::new();
    add_notice_type(&world);
    let asha = world.add_student("Asha Nair", &[]);
    world.standins.inject(Fault::onesignal(OneSignal::error(400, "Bad wording")));
    notify(&world, &[asha], "Bring a pen", "pen");
    notify(&world, &[asha], "Old news", "old");
    wait_for(&world, "attendrix.dead_letters HAVING count(*) = 2");
    diagnosis(&world, "dead letters", "warning", "Bad wording", "retry_dead_letters");

    world.standins.clear_faults();
    world.sql(
        "UPDATE attendrix.notification_templates SET body = 'Note: {{ text }}';
         UPDATE attendrix.notification_log SET expires_at = now() WHERE dedup_key = 'old'",
    );
    assert_eq!(retry(&world, "reason => ' bad WORDING '"), ["retried"; 2]);
    world.wait_until_idle();
    assert_eq!(bodies(&world, asha), ["Note: Bring a pen"]);
    assert_eq!(
        world.column::<String>("SELECT outcome FROM attendrix.notification_log ORDER BY 1"),
        ["accepted", "expired"]
    );
    assert_eq!(world.count("attendrix_impl.push_call"), 0);
}

#[test]
fn a_push_that_could_not_be_worded_goes_once_it_can() {
    let world = World::new();
    let asha = world.add_student("Asha Nair", &[]);
    let message = |key: &str| {
        format!(
            r#"'{{"user_ids": ["{asha}"], "notification_type": "notice", "vars": {{"text": "{key}"}}, "dedup_key": "{key}"}}'::jsonb"#
        )
    };
    world.sql(&format!(
        "SELECT pgmq.send('notification_queue', {}), pgmq.send('notification_queue', {}, now() - interval '2 days')",
        message("fresh"),
        message("stale")
    ));
    wait_for(
        &world,
        "attendrix.dead_letters WHERE kind = 'message' AND reason ~ 'unknown notification type' HAVING count(*) = 2",
    );

    world.sql("INSERT INTO attendrix.notification_types (notification_type) VALUES ('notice')");
    assert_eq!(retry(&world, ""), ["retried"; 2]);
    assert_eq!(world.count("pgmq.a_notification_queue"), 0);
    wait_for(&world, "attendrix.dead_letters WHERE kind = 'push' AND dedup_key = 'fresh'");

    world.sql("DELETE FROM attendrix.notification_types");
    add_notice_type(&world);
    assert_eq!(retry(&world, "'notification_queue'"), ["retried"]);
    world.wait_until_idle();
    assert_eq!(bodies(&world, asha), ["fresh"]);
}

#[test]
fn a_sync_and_a_summary_that_were_given_up_run_again() {
    let world = World::builder().set("attendrix.max_attempts", "2").start();
    let Story { algebra, asha, .. } = Story::begin(&world);
    world.sql(
        "CREATE FUNCTION report(run jsonb) RETURNS void LANGUAGE plpgsql AS 'BEGIN RAISE ''out of paper''; END';
         SELECT attendrix.register_summary_generator('report(jsonb)'), attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly')",
    );
    world.standins.inject(Fault::google(GoogleError::auth_error()).route(Route::EventInsert));
    world.add_class(&algebra, 4000);
    wait_for(&world, "attendrix.dead_letters WHERE attempts = 2 HAVING count(DISTINCT queue) = 2");
    assert_eq!(
        world.count(&format!(
            "attendrix.problems WHERE (kind, subject) = ('summary_run', '{BATCH}')"
        )),
        1
    );

    world.standins.clear_faults();
    world.sql("SELECT attendrix.reset_summary_generator()");
    assert_eq!(retry(&world, ""), ["retried"; 2]);
    world.wait_until_idle();
    assert_eq!(world.events(asha).len(), 2);
    assert_eq!(world.count("attendrix.summary_runs WHERE status = 'success' AND revision = 1"), 1);
    assert_eq!(world.count("attendrix.calendars WHERE last_error IS NULL"), 1);
    assert_eq!(retry(&world, ""), [""; 0]);
}

#[test]
fn filters_choose_and_what_cannot_be_retried_is_kept() {
    let world = World::new();
    world.sql(
        r#"SELECT pgmq.send(queue, message::jsonb) FROM attendrix.queues, unnest(ARRAY['[]', '{"v": 2}', NULL]) message"#,
    );
    wait_for(&world, "attendrix.dead_letters HAVING count(*) = 9");
    pause(&world, "all");
    let discard = |filter: &str| {
        world.value::<i64>(&format!("SELECT attendrix.discard_dead_letters({filter})"))
    };
    world.assert_error(
        "SELECT attendrix.discard_dead_letters(ids => NULL)",
        "22023",
        "at least one filter",
    );
    world.assert_error("SELECT attendrix.discard_dead_letters(reason => ' ')", "22004", "reason");
    world.assert_error("SELECT attendrix.retry_dead_letters('gcal')", "22023", "unknown queue");
    for none in [
        "ids => '{}'",
        "reason => '%'",
        "died_after => now()",
        "died_before => '2020-01-01'",
        "user_id => gen_random_uuid()",
    ] {
        assert_eq!(discard(none), 0, "{none}");
    }
    assert_eq!(discard("'gcal_sync_queue', 'format version 2', died_before => now()"), 1);
    assert_eq!(world.count("pgmq.a_gcal_sync_queue"), 2);
    assert_eq!(retry(&world, "'gcal_sync_queue'"), ["retried"; 2]);
    assert_eq!(world.count("pgmq.q_gcal_sync_queue WHERE headers IS NULL"), 2);

    world.sql("TRUNCATE pgmq.a_scheduled_job_queue; SELECT pgmq.drop_queue('notification_queue')");
    assert_eq!(
        retry(&world, "'scheduled_job_queue'"),
        ["kept: its message is no longer in the archive"; 3]
    );
    assert_eq!(retry(&world, "'notification_queue'"), ["kept: its queue does not exist"; 3]);
    assert_eq!(discard("'all'"), 6);
}
