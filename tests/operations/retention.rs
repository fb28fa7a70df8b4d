//! `prune()`.

use attendrix_tests::{OrFail, World, eventually_within};

use crate::support::{OUR_SCHEMAS, Story, add_notice_type, bodies, notify, wait_for, warnings};

/// The tables that `prune()` lost rows from, with how many.
fn prune(world: &World, arguments: &str) -> Vec<String> {
    world.column(&format!(
        "SELECT relation || ' ' || deleted FROM attendrix.prune({arguments}) WHERE deleted > 0 ORDER BY relation COLLATE \"C\""
    ))
}

#[test]
fn a_million_old_rows_go_in_bounded_steps_while_pushes_flow() {
    let world = World::builder().set("wal_level", "minimal").set("max_wal_senders", "0").start();
    add_notice_type(&world);
    let asha = world.add_student("Asha Nair", &[]);
    world.sql(&format!(
        "INSERT INTO attendrix.notification_log (user_id, dedup_key, notification_type, outcome, reason, urgent, expires_at)
         SELECT '{asha}', (1000000 + n)::text, 'notice', 'accepted', '', false, now() - interval '31 days' FROM generate_series(1, 500000) n;
         INSERT INTO pgmq.a_notification_queue (msg_id, vt, archived_at)
         SELECT n, now(), now() - interval '31 days' FROM generate_series(1, 500000) n"
    ));
    for step in 0..25 {
        notify(&world, &[asha], "News", &format!("news {step}"));
        assert_eq!(
            prune(&world, ""),
            ["attendrix.notification_log 20000", "pgmq.a_notification_queue 20000"]
        );
    }
    assert_eq!(prune(&world, ""), [""; 0]);
    world.wait_until_idle();
    assert_eq!((bodies(&world, asha).len(), world.count("attendrix.notification_log")), (25, 25));
}

#[test]
fn a_push_that_could_still_be_sent_keeps_its_key_whatever_the_caller_says() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 9);
    for _ in 0..2 {
        world.sql("SELECT attendrix.evaluate_notifications()");
        world.wait_until_idle();
        prune(&world, "now() + interval '1 year'");
    }
    let reminders =
        world.pushes(asha).into_iter().filter(|push| push.data["id"] == class.to_string());
    assert_eq!(reminders.count(), 1);
    world.assert_error(
        "ALTER SYSTEM SET attendrix.log_retention = '1d'",
        "22023",
        "outside the valid range",
    );
    world.assert_error("SELECT attendrix.prune(NULL)", "22023", "finite");
    world.assert_error("SELECT attendrix.prune(now(), 0)", "22023", "from 1 to 1000000");
}

#[test]
fn each_table_is_kept_for_its_own_retention() {
    let world = World::new();
    let story = Story::begin(&world);
    let Story { algebra, asha, .. } = &story;
    story.assert_followed(&world, "Room 2");
    let dropped = world.add_class(algebra, 5000);
    world.cancel_class(dropped);
    world.wait_until_idle();
    let history = world.add_course("History");
    world.enrol(*asha, &[algebra, &history]);
    world.enrol(*asha, &[algebra]);
    world.add_class(algebra, -60 * 24 * 200);
    world.sql(
        "SELECT pgmq.send('gcal_sync_queue', '[]'), attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly', NULL, to_char((now() AT TIME ZONE 'Asia/Kolkata') - interval '200 days', 'YYYY-\"Q\"Q'));
         INSERT INTO attendrix.scheduler_locks VALUES ('abandoned', '', now(), now() - interval '2 days'), ('held', '', now(), now() + interval '1 hour')",
    );
    world.wait_until_idle();
    // The past cannot be waited for.
    world.sql(&format!("DELETE FROM classes WHERE class_id = '{dropped}'"));
    world.wait_until_idle();
    world.sql(&format!(
        "UPDATE attendrix.notification_log SET expires_at = now() - interval '29 days' WHERE body ~ 'Room 2';
         UPDATE attendrix_impl.revision SET revised_at = now() - interval '29.5 days' WHERE item_id = '{dropped}';
         UPDATE attendrix_impl.published SET (revised_at, starts_at) = (SELECT at, at FROM (SELECT now() - interval '29.5 days') old (at))
         WHERE is_gone;
         INSERT INTO attendrix_impl.calendar_event (user_id, item_id, ends_at, event_id, content_hash)
         VALUES ('{asha}', gen_random_uuid(), now() - interval '29 days', 'past', 1)"
    ));
    assert_eq!(prune(&world, ""), ["attendrix.scheduler_locks 1"]);
    assert_eq!(
        prune(&world, "now() + interval '2 days'"),
        [
            "attendrix.notification_log 1",
            "attendrix_impl.calendar_event 1",
            "attendrix_impl.published 1",
            "attendrix_impl.revision 2"
        ]
    );
    world.set("attendrix.dead_letter_retention", "60d");
    assert_eq!(prune(&world, "now() + interval '31 days'"), ["attendrix.summary_events 2"]);
    assert_eq!(prune(&world, "now() + interval '61 days'"), ["attendrix_impl.dead_letter 1"]);
    assert_eq!(world.count("pgmq.a_gcal_sync_queue"), 0);
    assert_eq!(
        prune(&world, "now() + interval '1096 days'"),
        [
            "attendrix.summaries 1",
            "attendrix.summary_courses 1",
            "attendrix_impl.enrolment 1",
            "attendrix_impl.report 1",
            "attendrix_impl.summary_sheet 1"
        ]
    );

    let writes = world.standins.counts().google.writes;
    world.sql("SELECT attendrix.resync_calendars()");
    world.wait_until_idle();
    assert_eq!(world.standins.counts().google.writes, writes);
    story.assert_followed(&world, "Room 3");
}

#[test]
fn a_locked_table_or_row_is_left_for_next_time() {
    let world = World::new();
    world.sql(
        "INSERT INTO pgmq.a_gcal_sync_queue (msg_id, vt, archived_at) SELECT n, now(), '2020-01-01' FROM generate_series(1, 3) n;
         INSERT INTO pgmq.a_notification_queue TABLE pgmq.a_gcal_sync_queue",
    );
    let mut other = world.new_session();
    other.batch_execute("BEGIN; LOCK pgmq.a_gcal_sync_queue; SELECT FROM pgmq.a_notification_queue WHERE msg_id = 1 FOR UPDATE").or_fail();
    assert!(warnings(&world, "SELECT attendrix.prune()").contains("left pgmq.a_gcal_sync_queue"));
    other.batch_execute("COMMIT").or_fail();
    assert_eq!(prune(&world, ""), ["pgmq.a_gcal_sync_queue 3", "pgmq.a_notification_queue 1"]);
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn pg_cron_runs_it_and_only_our_own_history_goes() {
    let world = World::new();
    world.sql(
        "SELECT cron.schedule('theirs', '0 0 29 2 *', 'SELECT 1');
         INSERT INTO cron.job_run_details (jobid, command, status, start_time, end_time)
         SELECT jobid, command, 'succeeded', at, at FROM cron.job, unnest(ARRAY[now() - interval '8 days', now() - interval '6 days']) at;
         SELECT cron.alter_job(jobid, '* * * * *', active => true) FROM cron.job WHERE jobname = 'attendrix_prune'",
    );
    eventually_within(std::time::Duration::from_secs(150), "pg_cron has pruned", || {
        world.count("attendrix.ticks WHERE job_name = 'attendrix_prune' AND ran_at IS NOT NULL")
            == 1
    });
    wait_for(
        &world,
        "cron.job_run_details WHERE end_time < now() - interval '1 day' HAVING count(*) = 7",
    );
    assert_eq!(
        world.column::<String>(
            "SELECT command FROM cron.job_run_details WHERE end_time < now() - interval '7 days'"
        ),
        ["SELECT 1"]
    );
}

#[test]
fn every_table_is_pruned_or_has_a_reason_not_to_grow() {
    let bounded = [
        (
            "fixed by the release",
            "adapter_part api app_table app_trigger stock_template stock_type tick",
        ),
        (
            "a few rows of settings",
            "attached_part attachment cron_job cutover known_switch watched_table meal_times mirror news_cursor publishing queue source summary_cron summary_flag_for_all summary_generator survey sweep_cursor",
        ),
        (
            "written by the team",
            "notification_templates notification_types organisation_zone summary_flag",
        ),
        (
            "goes with its student",
            "attendance_check attendance_fall calendar_switch connection device email_choice feed missing_student news_email_choice preference told",
        ),
        ("written by a superuser", "office_members"),
        ("added up by the sweep", "tally"),
        ("mirrors the app", "offering"),
        ("deleted when published", "touch waiting waiting_seat"),
        ("deleted once the source has it, or a week later", "source_call"),
        ("deleted when applied", "staged"),
        ("cleared by the sweep", "consent gcal_user_sync_leases revocation"),
        ("deleted when settled, or with its dead letter", "job push_call"),
        ("six rows a year for an organisation, which stop a second run", "summary_runs"),
    ];
    let mut expected: Vec<&str> =
        bounded.iter().flat_map(|(_, tables)| tables.split(' ')).collect();
    expected.sort_unstable();
    let unpruned: Vec<String> = World::new().column(&format!(
        "SELECT relname::text FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN {OUR_SCHEMAS}
         AND oid NOT IN (SELECT relation::regclass FROM attendrix.prune()) ORDER BY relname"
    ));
    assert_eq!(unpruned, expected);
}
