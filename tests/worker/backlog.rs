//! A large backlog costs the server no more than a small one.

use std::fs;
use std::time::Duration;

use attendrix_tests::{OrFail, World, eventually, eventually_within};

use crate::support::{Workers, process_field};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_hundred_thousand_messages_drain_in_bounded_space_and_autovacuum_hears_of_them() {
    let world = World::builder()
        .set("attendrix.push_concurrency", "8")
        .set("autovacuum_naptime", "1s")
        .start();
    world.sql("SELECT attendrix.pause()");
    world.wait_for_reason("notify", "paused");
    world.add_batch();
    // One notice in fifty has the student's name in it, and so needs a call for each.
    world.sql(
        "INSERT INTO users (id, email, full_name)
         SELECT gen_random_uuid(), n || '@example.edu', 'Student' || n FROM generate_series(1, 1000) n;
         INSERT INTO attendrix.notification_types (notification_type, quiet_hours) VALUES ('notice', 'bypass');
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('notice', 'playful', 'Notice', 'Number {{ n }}{% if named %}, {{ first_name }}{% endif %}');
         INSERT INTO pgmq.q_notification_queue (vt, message)
         SELECT now() - make_interval(secs => n), jsonb_build_object(
             'user_ids', ARRAY[id], 'notification_type', 'notice', 'dedup_key', n::text,
             'vars', jsonb_build_object('n', n, 'named', n % 50 = 0))
         FROM generate_series(1, 100) n, users",
    );
    let pid = world.wait_for_worker("notify");
    let number = |field| process_field(&format!("/proc/{pid}/status"), field).parse().or_fail();
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).or_fail().count();
    let (mut threads, mut files, mut kilobytes) = (0, 0, 0);

    world.sql("SELECT attendrix.resume()");
    eventually_within(Duration::from_secs(600), "all are delivered", || {
        threads = threads.max(number("Threads"));
        files = files.max(descriptors());
        kilobytes = kilobytes.max(number("RssAnon"));
        world.standins.counts().onesignal.deliveries >= 100_000
    });
    world.wait_until_idle();
    println!("at most {threads} threads, {files} descriptors and {kilobytes} kB");
    let counts = world.standins.counts().onesignal;
    assert_eq!((counts.deliveries, counts.duplicates), (100_000, 0));
    // Besides the pool there are the main thread and the one that limits its time to stop. A call
    // that looks its host up has a second thread for that moment.
    assert!(threads <= 2 * 8 + 2 && counts.peak_in_flight <= 8, "{threads} threads");
    assert!(files < 200, "{files} descriptors");
    assert!(kilobytes < 100_000, "{kilobytes} kB");

    // Only the worker ever writes these tables.
    eventually("statistics move and autovacuum runs", || {
        world.count(
            "pg_stat_user_tables WHERE autovacuum_count > 0 AND (
                 relname = 'notification_log' AND n_tup_ins >= 100000 OR relname = 'push_call' AND n_tup_del >= 2000)",
        ) == 2
    });
}
