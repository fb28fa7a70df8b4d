//! Connecting while Google or the workers are slow or failing.

use std::thread;

use attendrix_standins::{Effect, Fault, GoogleError, Route};
use attendrix_tests::{World, eventually};
use serde_json::Value;

use crate::support::{AUTH, CONNECTED, Site, consent, failed, get};

#[test]
fn a_code_exchange_goes_ahead_of_a_backlog_of_slow_syncs() {
    // No batch may time out and free a place by that route.
    let world = World::builder().set("attendrix.calendar_concurrency", "4");
    let site = Site::around(world.set("attendrix.request_timeout", "50s").start(), &[]);
    let (asha, algebra) = site.asha(3);
    let slow = site.standins.inject(Fault::google(Effect::Hang).route(Route::Batch));
    for student in site.add_students(40, &[&algebra]) {
        site.connect_google(student);
    }
    eventually("every place is taken by a batch", || site.standins.fired(slow) >= 4);

    site.connect(asha);
    assert!(site.shows_connected(asha));
    assert_eq!(site.standins.counts().google.events, 0, "the backlog is still there");

    site.standins.clear_faults();
    site.assert_in_step(asha);
    site.assert_calendars_match_timetable();
}

#[test]
fn a_hiccup_at_the_token_endpoint_is_retried() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let hiccup = Fault::google(GoogleError::internal_failure()).route(Route::Token).times(1);
    let hiccup = site.standins.inject(hiccup);
    site.connect(asha);
    assert_eq!(site.standins.fired(hiccup), 1);
    site.assert_in_step(asha);
}

#[test]
fn a_code_spent_on_a_lost_reply_fails_plainly() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    site.standins.inject(Fault::google(Effect::DropAfter).route(Route::Token).times(1));
    assert_eq!(site.connect_as(asha, consent(asha)), failed("invalid_code"));
    assert!(!site.shows_connected(asha));
    site.connect(asha);
}

#[test]
fn the_browser_is_not_kept_waiting_for_ever() {
    let site = Site::with(&["--connect-wait", "300ms"]);
    let (asha, _) = site.asha(1);
    site.standins.inject(Fault::google(Effect::Hang).route(Route::Token));
    assert_eq!(site.connect_as(asha, consent(asha)), failed("timeout"));
    assert!(!site.shows_connected(asha));

    site.standins.clear_faults();
    eventually("the exchange has finished by itself", || site.shows_connected(asha));
    site.assert_in_step(asha);
}

#[test]
fn an_exchange_outlasts_its_worker() {
    let site = Site::with(&["--connect-wait", "50s"]);
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let hang = site.standins.inject(Fault::google(Effect::Hang).route(Route::Token).times(1));
    let browser = thread::spawn(move || get(&callback).location());
    eventually("the exchange is on its way", || site.standins.fired(hang) == 1);
    site.terminate_worker("calendar");
    assert_eq!(browser.join().unwrap(), CONNECTED);
    site.assert_in_step(asha);
}

#[test]
fn a_student_cannot_pile_up_attempts() {
    let site = Site::with(&["--student-rate", "1000"]);
    let (asha, _) = site.asha(0);
    let mut replies = (0..100).map(|_| site.invoke(asha, AUTH, Value::Null));
    let refusal = replies.find(|reply| reply.status != 200).expect("there is a limit");
    refusal.assert_refused(429, "unfinished attempts");
    site.connect(site.add_student("Ravi Menon", &[]));
}

#[test]
fn a_code_that_google_never_takes_is_given_up_and_erased() {
    let site = Site::with(&["--connect-wait", "50s"]);
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let refused = site.standins.inject(Fault::google(GoogleError::invalid_client()));
    let browser = thread::spawn(move || get(&callback).location());
    eventually("Google has refused our credentials", || site.standins.fired(refused) > 0);
    site.sql("UPDATE attendrix_impl.consent SET expires_at = now()");
    assert_eq!(browser.join().unwrap(), failed("google_unavailable"));
    site.wait_until_idle();
    assert_eq!(site.count("attendrix_impl.consent WHERE num_nonnulls(code, verifier) > 0"), 0);
    assert!(!site.shows_connected(asha));
}

#[test]
fn a_refusal_of_one_account_lands_at_once_and_holds_up_nobody() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    for (reply, error) in [
        (GoogleError::policy_enforced(), "account_restricted"),
        (GoogleError::access_denied(401), "account_restricted"),
        (GoogleError::oauth(400, "newly_invented", "No"), "google_refused"),
    ] {
        site.standins.inject(Fault::google(reply).route(Route::Token).times(1));
        assert_eq!(site.connect_as(asha, consent(asha)), failed(error));
    }
    assert!(!site.server_log().contains("holds back calls"));
    site.connect(asha);
}
