//! Each thing that can silently stop the work: `doctor()` names it, and its fix works.

use std::fs;

use attendrix_tests::command::output;
use attendrix_tests::{OrFail, Shutdown, World, eventually};

use crate::support::{Finding, Story, diagnosis, examine, pause};

const TICKS: &str =
    "SELECT attendrix.sweep(), attendrix.evaluate_notifications(), attendrix.run_due_summaries(),
                            attendrix.fetch_apod(), attendrix.prune()";

#[track_caller]
fn assert_healthy(world: &World) {
    let mut session = world.new_session();
    let mut ill = Vec::new();
    let waited =
        attendrix_sandbox::wait::until("all is well", attendrix_sandbox::wait::PATIENCE, || {
            ill = examine(&mut session);
            ill.retain(|finding| finding.status != "ok");
            Ok(ill.is_empty())
        });
    assert!(waited.is_ok(), "{ill:#?}");
}

/// Runs the statement of a hint such as `Run SELECT attendrix.setup().`
#[track_caller]
fn follow(world: &World, finding: &Finding) {
    world.sql(
        finding
            .hint
            .strip_prefix("Run ")
            .unwrap()
            .split(", which")
            .next()
            .unwrap()
            .trim_end_matches('.'),
    );
}

fn healthy_world() -> (World, Story) {
    let world = World::new();
    let story = Story::begin(&world);
    world.sql(TICKS);
    assert_healthy(&world);
    (world, story)
}

#[test]
fn where_the_hint_is_a_statement_running_it_mends_the_fault() {
    let (world, story) = healthy_world();
    let mut cases = vec![
        ("ALTER TABLE classes DISABLE TRIGGER USER", "triggers on classes", "error", "disabled"),
        (
            "ALTER TABLE users ENABLE REPLICA TRIGGER attendrix_delete",
            "triggers on users",
            "error",
            "attendrix_delete",
        ),
        ("DROP TRIGGER attendrix_update ON tasks", "triggers on tasks", "error", "missing"),
        ("SELECT attendrix.detach()", "adapter", "error", "not attached"),
        (
            "ALTER TABLE messes RENAME TO gone; DROP VIEW attendrix_app.messes; ALTER TABLE gone RENAME TO messes",
            "adapter",
            "error",
            "lacks messes",
        ),
        (
            "SELECT pgmq.drop_queue('notification_queue')",
            "notification_queue",
            "error",
            "does not exist",
        ),
        (
            "DROP EXTENSION pgmq CASCADE; DROP SCHEMA IF EXISTS pgmq CASCADE",
            "pgmq",
            "error",
            "missing",
        ),
        ("SELECT attendrix.pause('gcal_sync_queue')", "gcal_sync_queue", "warning", "paused since"),
        (
            "REVOKE ALL ON attendrix_app.classes FROM attendrix_worker",
            "worker role",
            "error",
            "lacks rights",
        ),
        ("ALTER ROLE attendrix_worker SUPERUSER", "worker role", "warning", "superuser"),
    ];
    if world.value::<bool>("SELECT rolcanlogin FROM pg_roles WHERE rolname = 'attendrix_worker'") {
        cases.push((
            "ALTER ROLE attendrix_worker NOLOGIN",
            "worker role",
            "error",
            "may not log in",
        ));
    }
    for (harm, name, status, detail) in cases {
        world.sql(TICKS);
        world.wait_until_idle();
        world.sql(harm);
        follow(&world, &diagnosis(&world, name, status, detail, "Run "));
        assert_healthy(&world);
    }
    story.assert_followed(&world, "Room 2");
}

#[test]
fn a_library_that_is_not_preloaded_and_nothing_set_up() {
    let world = World::builder().not_preloaded().empty_database().start();
    world.sql("CREATE EXTENSION attendrix");
    diagnosis(&world, "preload", "error", "not preloaded", "shared_preload_libraries");
    diagnosis(&world, "notify worker", "error", "not running", "shared_preload_libraries");
    diagnosis(&world, "worker role", "error", "does not exist", "setup()");
    diagnosis(&world, "table users", "error", "not in schema \"public\"", "my_schema");
    diagnosis(&world, "pg_cron", "warning", "missing", "cron.database_name");
    let findings = examine(&mut world.new_session());
    assert!(
        findings.iter().all(|finding| !finding.detail.contains("could not be examined")),
        "{findings:#?}"
    );
}

#[test]
fn the_wrong_database_and_no_worker_slot() {
    let (world, _) = healthy_world();
    let restart_with = |name: &str, value: &str| {
        world.server.configure(name, value).or_fail();
        world.server.restart(Shutdown::Fast).or_fail();
    };
    let database: String = world.value("SELECT current_database()::text");
    restart_with("attendrix.database", "postgres");
    diagnosis(
        &world,
        "database",
        "error",
        "serve \"postgres\"",
        &format!("attendrix.database = '{database}'"),
    );
    world.server.configure("attendrix.database", &database).or_fail();

    // Logical replication's launcher and pg_cron's take a slot each.
    let others = 1 + i32::from(world.has_cron());
    restart_with("max_worker_processes", &(others + 3).to_string());
    diagnosis(&world, "job worker", "error", "no worker slot is free", "max_worker_processes");
    restart_with("max_worker_processes", &others.to_string());
    diagnosis(&world, "notify worker", "error", "nor the launcher", "max_worker_processes");
    restart_with("max_worker_processes", &(others + 4).to_string());
    assert_healthy(&world);
}

#[test]
fn credentials_that_are_missing_refused_or_changed() {
    let (world, story) = healthy_world();
    let secrets = world.secrets().or_fail();
    let with_secret = |key: &str, value: Option<&str>, meanwhile: &dyn Fn() -> Finding| {
        world.set_secret(key, value).or_fail();
        let finding = meanwhile();
        assert!(!format!("{finding:?}").contains("hunter2"), "{finding:?}");
        world.set_secret(key, Some(&secrets[key])).or_fail();
        assert_healthy(&world);
    };
    for (key, name) in [
        ("ONESIGNAL_API_KEY", "onesignal credentials"),
        ("GOOGLE_CLIENT_SECRET", "google credentials"),
        ("TOKEN_ENCRYPTION_KEY", "token key"),
    ] {
        with_secret(key, None, &|| diagnosis(&world, name, "error", key, key));
    }
    with_secret(
        "TOKEN_ENCRYPTION_KEY",
        Some("MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="),
        &|| diagnosis(&world, "stored tokens", "error", "1 of 1", "TOKEN_ENCRYPTION_KEY_OLD"),
    );
    with_secret("ONESIGNAL_API_KEY", Some("hunter2"), &|| {
        diagnosis(&world, "onesignal credentials", "ok", "", "");
        world.terminate_worker("notify");
        world.cancel_class(story.class);
        diagnosis(&world, "provider onesignal", "error", "refuses our credentials", "secrets file")
    });
    world.wait_until_idle();
    with_secret("GOOGLE_CLIENT_SECRET", Some("hunter2"), &|| {
        // With it goes the access token that it holds.
        world.terminate_worker("calendar");
        world.restore_class(story.class);
        diagnosis(&world, "provider google", "error", "refuses our credentials", "secrets file")
    });
    world.wait_until_idle();
    world.assert_calendars_match_timetable();

    fs::remove_file(world.secrets_file()).or_fail();
    diagnosis(&world, "secrets file", "error", "secrets.env", "attendrix.secrets_file");
    world.set("attendrix.google_redirect_uri", "");
    diagnosis(&world, "google redirect", "warning", "not set", "callback");
}

#[test]
fn a_late_tick_whoever_should_call_it() {
    let (world, _) = healthy_world();
    world.sql("UPDATE attendrix_impl.tick SET ran_at = ran_at - interval '2 days', expected_since = expected_since - interval '3 days'");
    for tick in ["sweep", "evaluate_notifications", "run_due_summaries", "fetch_apod", "prune"] {
        let fix = if world.has_cron() { "cron.alter_job" } else { tick };
        diagnosis(&world, &format!("tick {tick}"), "error", "it is late", fix);
    }
    world.sql(TICKS);
    assert_healthy(&world);
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn a_cron_job_that_fails_or_is_gone_and_pg_cron_itself_gone() {
    let (world, _) = healthy_world();
    world.sql("UPDATE attendrix_impl.tick SET expected_since = expected_since - interval '3 days'");
    world.sql(
        "INSERT INTO cron.job_run_details (jobid, status, return_message, end_time)
         SELECT jobid, 'failed', 'connection failed', now() FROM cron.job WHERE jobname = 'attendrix_fetch_apod';
         SELECT cron.alter_job(jobid, '0 0 29 2 *', active => true) FROM cron.job WHERE jobname = 'attendrix_fetch_apod';
         SELECT cron.unschedule('attendrix_sweep'); UPDATE attendrix_impl.tick SET ran_at = NULL WHERE job_name = 'attendrix_sweep'",
    );
    diagnosis(
        &world,
        "tick fetch_apod",
        "warning",
        "connection failed",
        "cron.use_background_workers",
    );
    diagnosis(&world, "tick sweep", "error", "no job", "setup()");
    world.sql("DROP EXTENSION pg_cron");
    diagnosis(&world, "pg_cron", "warning", "missing", "another scheduler");
    world.sql(TICKS);
    assert_healthy(&world);
}

#[test]
fn a_missing_column_versions_apart_a_backlog_and_a_cut_over() {
    let (world, story) = healthy_world();
    world.sql("ALTER TABLE classes RENAME venue TO room");
    diagnosis(
        &world,
        "table classes",
        "error",
        "lacks a column that attendrix reads: venue",
        "Add the column",
    );
    world.sql("ALTER TABLE classes RENAME room TO venue; ALTER TABLE users DROP full_name CASCADE");
    diagnosis(&world, "table users", "error", "full_name", "setup()");
    world.sql("ALTER TABLE users ADD full_name text DEFAULT 'Asha'");
    world.setup();
    assert_healthy(&world);

    let version: String =
        world.value("SELECT extversion FROM pg_extension WHERE extname = 'attendrix'");
    world.sql("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'attendrix'");
    diagnosis(
        &world,
        "version",
        "error",
        "the extension 0.0.1",
        "ALTER EXTENSION attendrix UPDATE",
    );
    diagnosis(&world, "calendar worker", "warning", "it is waiting", "by itself");
    world.sql(&format!("SELECT attendrix.request_calendar_sync('{}')", story.asha));
    world.sql("UPDATE pgmq.q_gcal_sync_queue SET vt = now() - interval '1 hour', enqueued_at = now() - interval '1 hour'");
    diagnosis(&world, "gcal_sync_queue", "warning", "the oldest for 01:0", "attendrix.workers");
    world.sql(&format!(
        "UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'attendrix'"
    ));
    assert_healthy(&world);

    world.sql("SELECT attendrix.set_cutover(now() + interval '1 day')");
    diagnosis(&world, "cut-over", "warning", "nothing is sent", "set_cutover");
}

#[test]
fn a_worker_that_hangs() {
    let (world, story) = healthy_world();
    world.set("attendrix.statement_timeout", "1s");
    world.set("synchronous_standby_names", "absent");
    world.sql("SET synchronous_commit = local");
    eventually("commits wait for the standby", || {
        world.sql(&format!(
            "SELECT attendrix.notify('{{{}}}', 'class_cancelled', '{{}}', gen_random_uuid()::text)",
            story.asha
        ));
        world.count("pg_stat_activity WHERE wait_event = 'SyncRep' AND backend_type ~ 'notify'") > 0
    });
    diagnosis(&world, "notify worker", "error", "has not reported since", "synchronous standby");
    world.set("synchronous_standby_names", "");
    assert_healthy(&world);
}

#[test]
fn it_answers_on_a_standby_behind_a_lock_and_with_its_own_parts_gone() {
    let (world, _) = healthy_world();
    pause(&world, "all");
    let standby = world.server.standby().or_fail();
    let findings = examine(&mut standby.connect().or_fail());
    assert!(findings.iter().any(|it| it.name == "primary" && it.status == "warning"));
    assert!(findings.iter().all(|it| it.status != "error"), "{findings:#?}");
    let metrics = output(standby.psql().args(["-c", "SELECT attendrix.metrics()"])).or_fail();
    assert!(metrics.contains("attendrix_worker_up{worker=\"notify\"} 0"));

    let mut migration = world.new_session();
    migration.batch_execute("BEGIN; LOCK classes, pgmq.q_gcal_sync_queue").or_fail();
    diagnosis(&world, "queues", "warning", "locked", "pg_locks");
    migration.batch_execute("COMMIT").or_fail();

    world.sql("ALTER FUNCTION attendrix_impl.worker_status RENAME TO gone; ALTER TABLE attendrix_impl.tick RENAME TO lost");
    diagnosis(&world, "library", "error", "could not be examined", "package");
    diagnosis(&world, "pgmq", "ok", "", "");
}
