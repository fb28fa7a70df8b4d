//! Queues that are open to strangers, or shut to the workers.

use attendrix_tests::World;

use crate::support::{
    Finding, Story, add_notice_type, bodies, diagnosis, notify, wait_for, warnings,
};

fn follow(world: &World, finding: &Finding) {
    world.sql(finding.hint.strip_prefix("Run ").unwrap().split(", which").next().unwrap());
}

#[test]
fn default_privileges_do_not_open_the_queues_that_setup_makes() {
    for defaults in [
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO anon;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon WITH GRANT OPTION;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO anon",
        "CREATE EXTENSION pgmq; GRANT USAGE ON SCHEMA pgmq TO PUBLIC;
         ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT ALL ON TABLES TO PUBLIC;
         ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT ALL ON SEQUENCES TO anon",
    ] {
        let world = World::builder().without_setup().start();
        world.sql(&format!("CREATE ROLE anon; {defaults}"));
        world.setup();
        for denied in [
            "SELECT pgmq.send('notification_queue', '{}')",
            "SELECT pgmq.purge_queue('gcal_sync_queue')",
            "TABLE pgmq.a_notification_queue",
            "SELECT setval('pgmq.q_scheduled_job_queue_msg_id_seq', 1)",
        ] {
            let statement = format!("SET LOCAL ROLE anon; {denied}");
            world.assert_error(&statement, "42501", "permission denied for");
        }
        world.sql("SET LOCAL ROLE pg_monitor; TABLE pgmq.q_notification_queue");
        diagnosis(&world, "queue rights", "ok", "closed", "");
        Story::begin(&world).assert_followed(&world, "Hall B");
    }
}

#[test]
fn an_open_queue_is_named_and_left_to_the_administrator() {
    let world = World::builder().without_setup().start();
    world.sql(
        "CREATE ROLE anon; CREATE ROLE \"Night Job\"; CREATE EXTENSION pgmq;
         SELECT pgmq.create('notification_queue'); GRANT ALL ON pgmq.q_notification_queue TO anon",
    );
    let said = warnings(&world, "SELECT attendrix.setup()");
    assert!(said.contains("anon can reach notification_queue"), "{said}");
    follow(&world, &diagnosis(&world, "queue rights", "warning", "anon", "REVOKE"));

    for (grant, detail) in [
        ("SELECT ON pgmq.a_gcal_sync_queue TO PUBLIC", "PUBLIC can reach gcal_sync_queue"),
        ("INSERT (vt, message) ON pgmq.q_scheduled_job_queue TO anon", "scheduled_job_queue"),
        ("ALL ON ALL SEQUENCES IN SCHEMA pgmq TO \"Night Job\"", "\"Night Job\" can reach"),
    ] {
        world.sql(&format!("GRANT {grant}"));
        follow(&world, &diagnosis(&world, "queue rights", "warning", detail, "REVOKE"));
        diagnosis(&world, "queue rights", "ok", "closed", "");
    }

    world.sql(
        "CREATE ROLE backend IN ROLE attendrix_app;
         GRANT ALL ON pgmq.q_notification_queue TO backend",
    );
    diagnosis(&world, "queue rights", "ok", "closed", "");
}

#[test]
fn row_security_is_named_with_its_mend_and_loses_no_push() {
    let world = World::new();
    let story = Story::begin(&world);
    add_notice_type(&world);
    let tables = ["pgmq.q_notification_queue", "pgmq.a_notification_queue"];
    for (table, sent) in tables.into_iter().zip(1..) {
        world.sql(&format!(
            "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; ALTER ROLE attendrix_worker NOBYPASSRLS"
        ));
        wait_for(&world, "attendrix.workers WHERE waiting_for LIKE 'row security%BYPASSRLS%'");
        notify(&world, &[story.asha], table, table);
        let said = warnings(&world, "SELECT attendrix.setup()");
        assert!(said.contains(&format!("row security keeps the workers from {table}")), "{said}");

        follow(&world, &diagnosis(&world, "row security", "error", table, "BYPASSRLS"));
        world.wait_until_idle();
        assert_eq!(bodies(&world, story.asha), tables[..sent]);
        diagnosis(&world, "row security", "ok", "", "");
        world.sql(&format!("ALTER TABLE {table} DISABLE ROW LEVEL SECURITY"));
    }

    // As an event trigger that guards every new table leaves them.
    world.sql(
        "DO $$ DECLARE name regclass; BEGIN
             FOR name IN SELECT oid FROM pg_class WHERE relkind = 'r'
                 AND relnamespace::regnamespace::text IN ('pgmq', 'attendrix', 'attendrix_impl') LOOP
                 EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
             END LOOP;
         END $$;
         ALTER ROLE attendrix_worker NOBYPASSRLS",
    );
    follow(&world, &diagnosis(&world, "row security", "error", "notification_log", "BYPASSRLS"));
    story.assert_followed(&world, "Hall B");
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}
