//! What attendrix writes to the app goes to the source, and survives its outage.

use attendrix_sandbox::example;
use attendrix_tests::{OrFail, Shutdown, eventually};

use crate::support::Hosted;

const ACTIVE: &str = "user_google_integrations WHERE sync_status = 'active'";

#[test]
fn statuses_pictures_and_event_ids_wait_for_the_source_and_their_echo_causes_no_work() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.source.server.stop(Shutdown::Fast).or_fail();
    hosted.sql("SELECT attendrix.fetch_apod()");
    for &student in &students {
        example::connect_student(&mut hosted.new_session(), student).or_fail();
    }
    hosted.wait_until_idle();
    hosted.sql("SELECT attendrix.export_calendar_event_ids()");
    hosted.sql(&format!("SELECT attendrix.disconnect_google('{}')", students[0]));
    hosted.wait_until_idle();
    eventually("the breaker is open", || {
        hosted.count("attendrix.providers WHERE provider = 'source' AND breaker <> 'closed'") == 1
    });
    assert_eq!(hosted.count("attendrix.problems"), 0);
    let requests = hosted.standins.counts().google;

    hosted.source.server.start().or_fail();
    hosted.settle();
    assert_eq!(hosted.source_count(ACTIVE), students.len() as i64 - 1);
    assert_eq!(hosted.source_count(&format!("{ACTIVE} AND last_synced_at IS NULL")), 0);
    assert_eq!(hosted.source_count("user_google_integrations WHERE NOT is_sync_enabled"), 1);
    assert!(hosted.source_count("apod") > 0);
    assert!(hosted.source_count("user_calendar_events") > 40);
    assert_eq!(hosted.standins.counts().google.batch_requests, requests.batch_requests);
    assert_eq!(hosted.count("attendrix.source WHERE writes_waiting = 0"), 1);
}

#[test]
fn a_row_that_is_held_or_refused_holds_up_no_other() {
    let hosted = Hosted::following();
    let [held, refused, other] = hosted.students()[..3] else { unreachable!() };
    hosted.connect(&[held]);
    hosted.at_source(&format!(
        "CREATE TABLE allowed AS SELECT id FROM users WHERE id <> '{refused}';
         ALTER TABLE allowed ADD PRIMARY KEY (id);
         ALTER TABLE user_google_integrations
         ADD CONSTRAINT barred FOREIGN KEY (user_id) REFERENCES allowed INITIALLY DEFERRED"
    ));
    let mut app = hosted.app();
    app.batch_execute("BEGIN; SELECT FROM user_google_integrations FOR UPDATE").or_fail();

    hosted.sql(&format!("SELECT attendrix.disconnect_google('{held}')"));
    for student in [refused, other] {
        example::connect_student(&mut hosted.new_session(), student).or_fail();
    }
    eventually("the other is shown", || {
        hosted.source_count(&format!("{ACTIVE} AND user_id = '{other}'")) == 1
    });
    hosted.wait_for_complaint("barred");

    app.batch_execute("COMMIT; ALTER TABLE user_google_integrations DROP CONSTRAINT barred")
        .or_fail();
    eventually("all are shown", || {
        hosted.count("attendrix.source WHERE writes_waiting = 0") == 1
            && hosted.source_count(&format!("{ACTIVE} AND user_id <> '{held}'")) == 2
    });
    assert_eq!(hosted.source_count(ACTIVE), 2);
}

#[test]
fn what_a_student_sets_at_the_source_is_obeyed() {
    let hosted = Hosted::following();
    let student = hosted.students()[0];
    hosted.connect(&[student]);
    hosted.at_source("DELETE FROM user_google_integrations");
    eventually("the grant is revoked", || hosted.google_account(student).is_revoked());
    hosted.settle();
    assert_eq!(hosted.source_count("user_google_integrations"), 0);
}

#[test]
fn a_write_that_waits_is_erased_with_its_student() {
    let hosted = Hosted::following();
    let student = hosted.students()[0];
    hosted.at_source("ALTER TABLE user_google_integrations ADD CHECK (false)");
    example::connect_student(&mut hosted.new_session(), student).or_fail();
    hosted.wait_until_idle();
    assert!(hosted.count("attendrix.jobs WHERE kind = 'show_google_status'") > 0);
    hosted.at_source(&format!("DELETE FROM users WHERE id = '{student}'"));
    eventually("the grant is revoked", || hosted.google_account(student).is_revoked());
    assert_eq!(hosted.count("attendrix.jobs WHERE kind = 'show_google_status'"), 0);
}

#[test]
fn a_write_that_is_refused_for_good_is_a_dead_letter_and_its_retry_writes_the_present_status() {
    let hosted = Hosted::following();
    let student = hosted.students()[0];
    hosted.at_source("ALTER TABLE user_google_integrations ADD CONSTRAINT barred CHECK (false)");
    example::connect_student(&mut hosted.new_session(), student).or_fail();
    let letters = format!(
        "attendrix.dead_letters
         WHERE job = 'show_google_status' AND user_id = '{student}' AND reason ~ 'barred'
           AND attempts = 5"
    );
    eventually("it is a dead letter", || {
        // The minutes pass.
        hosted.sql("UPDATE attendrix_impl.job SET due_at = now() WHERE claim IS NULL");
        hosted.count(&letters) > 0 && hosted.count("attendrix.source WHERE writes_waiting = 0") == 1
    });

    hosted.at_source("ALTER TABLE user_google_integrations DROP CONSTRAINT barred");
    let outcomes = "SELECT DISTINCT outcome FROM attendrix.retry_dead_letters('gcal_sync_queue')";
    assert_eq!(hosted.column::<String>(outcomes), ["retried"]);
    hosted.settle();
    assert_eq!(hosted.source_count(&format!("{ACTIVE} AND last_synced_at IS NOT NULL")), 1);
    assert_eq!(hosted.count("attendrix.dead_letters") + hosted.count("attendrix.jobs"), 0);
}

#[test]
fn a_reload_of_the_users_between_two_looks_disconnects_nobody() {
    let hosted = Hosted::following();
    let students = hosted.students();
    hosted.connect(&students[..5]);
    hosted.at_source(
        "CREATE TABLE kept AS TABLE users; CREATE TABLE chosen AS TABLE user_preferences",
    );
    let one = format!("DELETE FROM users WHERE id = '{}'", students[0]);
    for emptying in [&one, "DELETE FROM users", "TRUNCATE users CASCADE"] {
        hosted.at_source(&format!(
            "{emptying}; INSERT INTO users TABLE kept ON CONFLICT DO NOTHING;
             INSERT INTO user_preferences TABLE chosen ON CONFLICT DO NOTHING"
        ));
        hosted.settle();
        assert_eq!(hosted.source_count(ACTIVE), 5, "{emptying}");
        assert_eq!(hosted.count("attendrix.calendars WHERE status = 'active'"), 5);
    }
    hosted.assert_calendars(&students[..5]);
}
