//! When a worker looks for work, and what looking costs.

use std::time::Duration;

use attendrix_tests::{OrFail, World, eventually_within};

use crate::support::{WORKERS, Workers, telling, without_polling};

/// Half the time to the next poll.
const BEFORE_THE_POLL: Duration = Duration::from_secs(30);

#[test]
fn a_commit_wakes_the_workers_and_a_delayed_message_sets_their_alarm() {
    let world = without_polling().start();
    let class = world.connected_class_of(1);
    let asha = class.students[0];

    let mut app = world.new_session();
    app.batch_execute("BEGIN; UPDATE classes SET is_cancelled = true").or_fail();
    // A wake-up that came before the commit would be used up by these.
    world.tell(&[asha], "Botany");
    world.sql(&format!("SELECT attendrix.request_calendar_sync('{asha}')"));
    world.wait_until_idle_within(BEFORE_THE_POLL);
    app.batch_execute("COMMIT").or_fail();
    eventually_within(BEFORE_THE_POLL, "phone and calendar follow", || {
        world.pushes(asha).len() == 2 && world.events(asha).is_empty()
    });

    world.sql(&format!(
        "SELECT attendrix.notify('{{{asha}}}', 'class_cancelled', NULL, 'later', now() + '2 seconds')"
    ));
    eventually_within(BEFORE_THE_POLL, "the delayed push arrives", || {
        world.pushes(asha).len() == 3
    });

    world.summarise_with("NULL;");
    eventually_within(BEFORE_THE_POLL, "the summary is made", || {
        world.count("attendrix.summary_runs WHERE status = 'success'") == 1
    });
}

#[test]
fn a_commit_while_the_worker_waits_for_a_lock_still_wakes_it() {
    let world = without_polling().set("attendrix.lock_timeout", "60s").start();
    let asha = world.class_of(1).students[0];
    world.tell(&[asha], "Botany");
    world.wait_until_idle();

    let mut admin = world.new_session();
    admin.batch_execute("BEGIN; LOCK attendrix_impl.push_call").or_fail();
    world.sql("SELECT attendrix_impl.wake('notification_queue')");
    world.wait_for_event("notify", "relation");
    world.sql(&telling(&[asha], "Chemistry"));
    admin.batch_execute("COMMIT").or_fail();
    eventually_within(BEFORE_THE_POLL, "the push arrives", || world.pushes(asha).len() == 2);
}

#[test]
fn a_plain_pgmq_send_is_found_by_the_poll() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let asha = class.students[0];
    world.sql(&format!(
        r#"SET LOCAL session_replication_role = replica;
           UPDATE classes SET venue = 'Room 2';
           UPDATE attendrix_impl.published SET venue = 'Room 2';
           SELECT pgmq.send('gcal_sync_queue', '{{"user_id": "{asha}"}}'),
                  pgmq.send('notification_queue', '{{"user_ids": ["{asha}"], "dedup_key": "plain",
                      "notification_type": "class_cancelled", "vars": {{"course_name": "Botany"}}}}'),
                  pgmq.send('scheduled_job_queue', '{{"job": "apod"}}')"#
    ));
    eventually_within(BEFORE_THE_POLL, "all three are done", || {
        world.calendar_differences(asha).is_empty()
            && world.pushes(asha).len() == 1
            && world.count("apod") > 0
    });
    world.assert_told_once(&[asha], "Botany");
}

#[test]
fn idle_workers_take_no_transaction_ids() {
    let world = World::builder().set("autovacuum", "off").start();
    let class = world.connected_class_of(2);
    world.cancel_class(class.id);
    world.wait_until_idle();
    let assert_none_is_taken = || {
        let next = || world.value::<String>("SELECT pg_snapshot_xmax(pg_current_snapshot())::text");
        WORKERS.iter().for_each(|name| world.wait_for_turns(name, 2));
        let before = next();
        WORKERS.iter().for_each(|name| world.wait_for_turns(name, 3));
        world.wait_for_turns("launcher", 1);
        assert_eq!(next(), before);
    };
    assert_none_is_taken();

    // Nor while there is work that they cannot do.
    world.write_secrets("").or_fail();
    world.wait_for_reason("notify", "ONESIGNAL");
    world.wait_for_reason("calendar", "GOOGLE");
    world.restore_class(class.id);
    assert_none_is_taken();
}
