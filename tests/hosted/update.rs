//! The update of a companion of 0.2.0, whose subscription is running.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use attendrix_tests::{OrFail, World, eventually};
use postgres::SimpleQueryMessage;
use serde_json::Value;

use crate::support::{Hosted, companion};

const UPDATE: &str = "BEGIN; ALTER EXTENSION attendrix UPDATE; SELECT attendrix.setup(); COMMIT";

/// 0.2.0's own SQL does all of it. This library's workers wait for the update, so the test carries
/// that release's statements to the source, as its worker did.
fn following_as_0_2_0(until_state: &str) -> Hosted {
    let hosted = Hosted::with_example(companion().set("wal_retrieve_retry_interval", "200ms"));
    hosted.source.allow_replication().or_fail();
    hosted.at_source(
        "ALTER TABLE mess_menu REPLICA IDENTITY FULL; ALTER TABLE courses REPLICA IDENTITY FULL;
         CREATE ROLE anon; CREATE ROLE backend;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO anon;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO anon",
    );
    hosted.sql("DROP EXTENSION attendrix; CREATE EXTENSION attendrix VERSION '0.2.0'");
    let options = "?options=-c%20row_security%3Doff%20-c%20statement_timeout%3D0";
    hosted.sql(&format!(
        "SELECT attendrix.follow('{}{options}'); {}",
        hosted.url(),
        World::STOP_CRON
    ));
    hosted.at_source(
        "GRANT USAGE ON SCHEMA attendrix TO backend;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA attendrix TO backend",
    );
    eventually(&format!("it is {until_state}"), || {
        if let Some(exchange) =
            hosted.value::<Option<Value>>("SELECT attendrix_impl.begin_exchange()")
        {
            let replies =
                hosted.app().simple_query(exchange["statements"].as_str().unwrap()).or_fail();
            let last = replies.iter().rev().find_map(|reply| match reply {
                SimpleQueryMessage::Row(row) => row.get(0),
                _ => None,
            });
            let end = "SELECT FROM attendrix_impl.end_exchange($1, $2::text::jsonb)";
            hosted.rows(end, &[&exchange["context"], &last]);
        }
        hosted.sql("SELECT attendrix_impl.tend_copy()");
        hosted.value::<String>("SELECT state FROM attendrix.source") == until_state
    });
    hosted
}

fn announce(hosted: &Hosted, title: &str) {
    hosted.at_source(&format!(
        "SELECT attendrix.announce('{title}', 'Pay', batch_id => batch_id, urgent => true) FROM batches"
    ));
}

#[track_caller]
fn assert_no_replication(hosted: &Hosted) {
    eventually("doctor() is content", || hosted.complaints().is_empty());
    assert_eq!(
        hosted.source_count("pg_replication_slots") + hosted.source_count("pg_publication"),
        0
    );
    assert_eq!(hosted.count("pg_subscription") + hosted.count("pg_replication_origin"), 0);
    assert_eq!(hosted.count("pg_namespace WHERE nspname = 'attendrix_source'"), 0);
    assert_eq!(hosted.count("attendrix_impl.source WHERE conninfo ~ 'options'"), 0);
    hosted.assert_mirrors();
}

#[test]
fn under_edits_nothing_is_lost_or_doubled_the_outbox_is_kept_and_the_slot_goes() {
    let hosted = following_as_0_2_0("streaming");
    let students = hosted.students();
    hosted.sql("CREATE ROLE watcher; GRANT SELECT ON attendrix.source TO watcher");
    // One call is made and not yet deleted, one is only in the outbox's mirror, and a write waits.
    announce(&hosted, "Made");
    eventually("it has arrived", || hosted.count("attendrix_source.outbox") == 1);
    hosted.sql("SELECT attendrix_impl.relay_calls()");
    announce(&hosted, "Mirrored");
    attendrix_sandbox::example::connect_student(&mut hosted.new_session(), students[0]).or_fail();
    let before = hosted.cancel_a_class();
    eventually("it has arrived", || hosted.count("classes WHERE is_cancelled") == 1);

    let is_updated = AtomicBool::new(false);
    let (mut during, mut announced) = (None, 2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            during = Some(hosted.cancel_a_class());
            while !is_updated.load(SeqCst) {
                hosted.at_source("UPDATE users SET email = gen_random_uuid() || '@example.edu'");
                if announced < 6 {
                    announce(&hosted, &format!("Meanwhile {announced}"));
                    announced += 1;
                }
            }
        });
        let updated = hosted.new_session().batch_execute(UPDATE);
        is_updated.store(true, SeqCst);
        updated.or_fail();
    });
    hosted.settle();

    for &student in &students {
        let changes = "SELECT count(*) FROM attendrix.notification_changes WHERE user_id = $1";
        let due =
            [&before, during.as_ref().unwrap()].map(|(_, who)| i64::from(who.contains(&student)));
        assert_eq!(hosted.value_with::<i64>(changes, &[&student]), due.iter().sum::<i64>());
        let notices = hosted.pushes(student).into_iter().filter(|push| push.body == "Pay");
        assert_eq!(notices.count(), announced);
    }
    hosted.assert_calendars(&students[..1]);
    assert_eq!(hosted.source_count("user_google_integrations WHERE sync_status = 'active'"), 1);
    assert_no_replication(&hosted);

    assert_eq!(
        hosted.count("pg_attribute WHERE attrelid = 'courses'::regclass AND attname = 'is_lab'"),
        0
    );
    assert!(hosted.count("academic_calendar_events WHERE event_type IS NOT NULL") > 0);
    assert_eq!(hosted.rights_at_source("anon"), [""; 0]);
    assert!(hosted.rights_at_source("backend").contains(&"attendrix.announce".to_owned()));
    hosted.at_source("SELECT attendrix.hold_changes()");
    let dump = attendrix_sandbox::command::output(&mut hosted.server.pg_dump()).or_fail();
    assert!(dump.contains("GRANT SELECT ON TABLE attendrix.source TO watcher"));
}

#[test]
fn doctor_says_what_is_left_at_a_source_that_cannot_be_reached() {
    let hosted = following_as_0_2_0("streaming");
    hosted.cable.cut();
    hosted.sql(UPDATE);
    hosted.wait_for_complaint("may still have the slot attendrix_");
    let cancelled = hosted.cancel_a_class();
    hosted.cable.reconnect();
    hosted.settle();
    hosted.assert_told_once(&cancelled);
    assert_no_replication(&hosted);
}

#[test]
fn a_copy_that_had_not_ended_is_not_believed() {
    let hosted = following_as_0_2_0("copying");
    hosted.sql(UPDATE);
    hosted.settle();
    assert_eq!(hosted.standins.counts().onesignal.deliveries, 0);
    assert_eq!(
        hosted.count("attendrix_impl.revision") + hosted.count("attendrix.pending_changes"),
        0
    );
    assert_no_replication(&hosted);
}
