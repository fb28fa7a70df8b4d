//! An HTTP service as the generator.

use attendrix_standins::{Effect, Fault, Reply};
use attendrix_tests::{BATCH, World, eventually};
use serde_json::json;

use crate::support::Summaries;

fn world_with_a_service() -> World {
    let world = World::builder()
        .set("attendrix.visibility_timeout", "2s")
        .set("attendrix.request_timeout", "500ms")
        .set("attendrix.max_backoff", "50ms")
        .set("attendrix.max_wait", "50ms")
        .start();
    world.add_batch();
    world.sql(&format!(
        "SELECT attendrix.enable_summaries(), attendrix.register_summary_service('{}/summaries')",
        world.standins.url()
    ));
    world
}

#[test]
fn the_service_gets_the_contract_and_one_key_until_a_rerun_is_forced() {
    let world = world_with_a_service();
    world.standins.inject(Fault::summary(Effect::DropAfter).times(1));

    world.execute("2025-Q2");
    world.wait_until_idle();
    world.sql("SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2', true)");
    world.wait_until_idle();

    let calls = world.standins.summaries();
    let keys: Vec<_> = calls.iter().map(|call| &call.headers["idempotency-key"]).collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    assert_eq!(calls[0].headers["authorization"], "Bearer standin-summary-service-token");
    assert_eq!(
        calls[0].body,
        json!({
            "organisation_id": BATCH, "period_type": "quarterly", "period_key": "2025-Q2",
            "period_start": "2025-03-31T18:30:00+00:00", "period_end": "2025-06-30T18:30:00+00:00",
            "time_zone": "Asia/Kolkata", "revision": 1, "idempotency_key": keys[0],
        })
    );
}

#[test]
fn a_long_call_renews_its_lock_and_holds_up_no_picture() {
    let world = world_with_a_service();
    world.standins.inject(Fault::summary(Effect::HangAfter));
    world.execute("2025-Q2");

    eventually("the lock has outlived its first term", || {
        world.count("attendrix.scheduler_locks WHERE acquired_at < now() - interval '3s' AND expires_at > now()") == 1
    });
    assert_eq!(world.execute("2025-Q2"), "lock_contention");
    world.sql("SELECT attendrix.fetch_apod()");
    eventually("the pictures are stored", || world.count("apod") == 7);
    world.standins.clear_faults();
    world.wait_until_idle();

    assert_eq!(world.standins.summaries().len(), 1);
    assert_eq!(world.outcomes(), ["queued", "lock_contention", "success"]);
    assert_eq!(world.count("attendrix.scheduler_locks"), 0);
}

#[test]
fn an_outage_spends_no_attempt_and_is_logged_once() {
    let world = world_with_a_service();
    world.standins.inject(Fault::summary(Reply::new(503, "away")).times(8));

    world.execute("2025-Q2");
    world.wait_until_idle();

    assert_eq!(world.outcomes(), ["queued", "error", "success"]);
    assert_eq!(world.value::<i32>("SELECT failed_attempts FROM attendrix.summary_runs"), 0);
}

#[test]
fn a_service_that_keeps_failing_leaves_an_error_without_the_token() {
    let world = world_with_a_service();
    let echo = Reply::new(500, "no report for standin-summary-service-token");
    world.standins.inject(Fault::summary(echo).times(5));

    world.execute("2025-Q2");
    world.wait_for_status(BATCH, "error");

    let error: String = world.value("SELECT last_error FROM attendrix.summary_runs");
    assert_eq!(error, "the summary service answered 500: no report for [secret]");
    assert!(!world.server_log().contains("standin-summary-service-token"));
    assert_eq!(world.execute("2025-Q2"), "queued");
    world.wait_for_status(BATCH, "success");
}

#[test]
fn a_busy_service_is_asked_again_with_the_same_key_after_the_worker_is_ended() {
    let world = world_with_a_service();
    world.standins.inject(Fault::summary(Effect::HangAfter).times(1));
    world.standins.inject(Fault::summary(Reply::new(409, "still at it")).times(1));
    world.execute("2025-Q2");
    eventually("the service has the request", || world.standins.summaries().len() == 1);

    world.terminate_worker("job");
    world.wait_for_status(BATCH, "success");

    let calls = world.standins.summaries();
    assert_eq!((calls.len(), world.standins.counts().faults), (2, 2));
    assert_eq!(calls[0].body, calls[1].body);
    assert_eq!(world.value::<i32>("SELECT failed_attempts FROM attendrix.summary_runs"), 0);
}
