//! `follow()`, what then works, and `unfollow()`.

use attendrix_tests::{OrFail, eventually};

use crate::support::{Hosted, companion};

/// All that a role could have made at the source.
pub const INVENTORY: &str = "
    SELECT array_agg(name ORDER BY name) FROM (
        SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname !~ '^pg_'
        UNION ALL SELECT 'relation ' || oid::regclass FROM pg_class WHERE relowner <> 10
        UNION ALL SELECT 'function ' || oid::regproc FROM pg_proc WHERE proowner <> 10
        UNION ALL SELECT 'trigger ' || tgname FROM pg_trigger WHERE NOT tgisinternal
        UNION ALL SELECT 'extension ' || extname FROM pg_extension
        UNION ALL SELECT 'role ' || rolname FROM pg_roles
        UNION ALL SELECT 'publication ' || pubname FROM pg_publication
        UNION ALL SELECT 'slot ' || slot_name FROM pg_replication_slots
    ) AS listed (name)";

#[test]
fn the_first_copy_is_silent_and_an_edit_at_the_source_reaches_calendars_and_phones() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students);
    hosted.assert_calendars(&students);
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
    assert_eq!(hosted.complaints(), [""; 0]);

    let writes = hosted.standins.counts().google.writes;
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    hosted.assert_calendars(&students);
    assert_eq!(hosted.standins.counts().google.writes - writes, cancelled.1.len() as u64);

    // Only what we read has left the source.
    let columns = "information_schema.columns WHERE table_name = 'users' AND column_name";
    assert_eq!(hosted.count(&format!("{columns} IN ('updated_at', 'amplix_balance')")), 0);
    hosted.sql("SET ROLE attendrix_monitor");
    let metrics: String = hosted.value("SELECT attendrix.metrics()");
    for name in
        ["lag_seconds", "unverified_seconds", "tables_stopped", "writes_waiting", "streaming"]
    {
        assert!(metrics.contains(&format!("\nattendrix_source_{name}{{")), "{name}:\n{metrics}");
    }
    assert!(metrics.contains("\nattendrix_mirror_lag_seconds{table=\"public.absences\"} "));
    assert_eq!(hosted.count("attendrix.mirrors WHERE verified_at <= current_at"), 17);
}

#[test]
fn feeds_summaries_mail_and_erasure_work_on_the_mirrors() {
    let hosted = Hosted::following();
    let students = hosted.students();
    let leaver = students[0];
    hosted.connect(&[leaver]);
    let secret: String = hosted.value_with("SELECT attendrix.create_calendar_feed($1)", &[&leaver]);
    let has_feed = || -> bool {
        hosted.value_with("SELECT attendrix.calendar_feed($1) IS NOT NULL", &[&secret])
    };
    assert!(has_feed());

    hosted.set("attendrix.public_url", hosted.standins.url());
    hosted.set("attendrix.email_from", "reports@example.edu");
    hosted.set("attendrix.smtp_url", hosted.standins.smtp_url());
    hosted.terminate_worker("job");
    hosted.at_source(include_str!("../../example/history.sql"));
    hosted.settle();
    hosted.sql(
        "SELECT attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('semester');
         SELECT attendrix.execute_summary_job('quarterly')",
    );
    hosted.settle();
    assert_eq!(hosted.count("attendrix.summary_runs WHERE status = 'success'"), 2);
    let mails = hosted.standins.mails();
    assert_eq!(Vec::from_iter(mails.iter().map(|mail| &mail.to)), ["coordinator@example.edu"; 2]);
    assert!(mails.iter().all(|mail| mail.text.contains("* Databases: ")), "{mails:?}");

    hosted.at_source(&format!("DELETE FROM users WHERE id = '{leaver}'"));
    eventually("the grant is revoked", || hosted.google_account(leaver).is_revoked());
    assert!(!has_feed());
}

#[test]
fn a_dry_run_changes_nothing_and_a_repeat_makes_no_copy() {
    let hosted = Hosted::with_example(companion());
    let before: Vec<String> = hosted.source_value(INVENTORY);
    let planned: Vec<String> = hosted.column(&hosted.follow_statement(", dry_run => true"));
    assert!(planned.iter().any(|statement| statement.starts_with("CREATE SCHEMA")));
    assert_eq!(hosted.source_value::<Vec<String>>(INVENTORY), before);
    assert_eq!(hosted.count("pg_tables WHERE schemaname = 'public'"), 0);
    // They are fit to be run by hand.
    hosted.at_source(&format!("BEGIN; {} ROLLBACK", planned.concat()));

    hosted.sql(&format!("BEGIN; {}; ROLLBACK", hosted.follow_statement("")));
    assert_eq!(hosted.count("attendrix.source"), 0);

    hosted.follow();
    let versions = "SELECT sum(xmin::text::bigint)::text FROM users";
    let written: String = hosted.value(versions);
    hosted.follow();
    hosted.sql(&hosted.follow_statement(", dry_run => true"));
    let cancelled = hosted.cancel_a_class();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    assert_eq!(hosted.value::<String>(versions), written);
}

#[test]
fn with_every_default_a_cancellation_reaches_its_students() {
    let hosted = Hosted::with_example(companion().with_defaults());
    hosted.source.add_reader().or_fail();
    hosted.follow_at(&hosted.source.reader_url_at(hosted.cable.port()));
    let cancelled = hosted.cancel_a_class();
    hosted.wait_until_told(&cancelled.1);
    hosted.assert_told_once(&cancelled);
}

#[test]
fn unfollow_leaves_nothing_at_the_source_and_following_again_tells_what_changed_meanwhile() {
    let hosted = Hosted::with_example(companion());
    let before: Vec<String> = hosted.source_value(INVENTORY);
    hosted.follow();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    let ours: Vec<String> = hosted.source_value(INVENTORY);
    let is_harmless = |name: &String| {
        before.contains(name) || name.contains(" attendrix") || name.contains(" pg_toast")
    };
    assert!(ours.iter().all(is_harmless), "{ours:?}");
    assert!(!ours.iter().any(|name| name.starts_with("slot") || name.starts_with("publication")));

    hosted.sql("SELECT attendrix.unfollow(); SELECT attendrix.unfollow()");
    assert_eq!(hosted.source_value::<Vec<String>>(INVENTORY), before);
    assert_eq!(hosted.count("attendrix.source"), 0);
    assert_eq!(hosted.count("pg_tables WHERE schemaname IN ('public', 'attendrix_source')"), 0);
    assert!(!hosted.server.data_dir().join("attendrix_source.pgpass").exists());
    eventually("the source worker has gone", || hosted.worker_pid("source").is_none());

    let cancelled = hosted.cancel_a_class();
    hosted.follow();
    hosted.assert_told_once(&cancelled);
    hosted.assert_calendars(&students[..5]);
}

#[test]
fn unfollow_needs_force_while_the_source_is_down() {
    let hosted = Hosted::following();
    hosted.source.server.stop(attendrix_tests::Shutdown::Fast).or_fail();
    let error = hosted.assert_error("SELECT attendrix.unfollow()", "08006", "cannot reach");
    assert!(error.hint.contains("force => true"));
    assert_eq!(hosted.count("attendrix.source"), 1);
    hosted.sql("SELECT attendrix.unfollow(force => true)");
    assert_eq!(hosted.count("attendrix.source"), 0);
    assert!(hosted.server_log().contains("DROP SCHEMA IF EXISTS attendrix, attendrix_source"));
}

#[test]
fn a_release_waits_for_the_last_edit_that_was_made_under_the_hold() {
    let hosted = Hosted::following();
    hosted.sql("SELECT attendrix.hold_changes()");
    let (class, _) = hosted.cancel_a_class();
    hosted.settle();
    hosted.cable.cut();
    hosted
        .at_source(&format!("UPDATE classes SET is_cancelled = false WHERE class_id = '{class}'"));
    let mut office = hosted.new_session();
    std::thread::scope(|scope| {
        scope.spawn(|| office.batch_execute("SELECT attendrix.release_changes()").or_fail());
        eventually("the release waits", || {
            hosted.count("pg_stat_activity WHERE wait_event = 'PgSleep'") == 1
        });
        hosted.cable.reconnect();
    });
    hosted.settle();
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
}
