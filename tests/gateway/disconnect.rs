//! How a connection ends.

use std::thread;

use attendrix_standins::{Effect, Fault, GoogleError, Route};
use attendrix_tests::eventually;
use serde_json::Value;
use uuid::Uuid;

use crate::support::{DISCONNECT, Site, consent, get};

/// The encrypted tokens that the database holds, for syncing or for revoking.
fn stored_tokens(site: &Site) -> i64 {
    site.value(
        "SELECT (SELECT count(refresh_token) FROM attendrix_impl.connection)
              + (SELECT count(refresh_token) FROM attendrix_impl.revocation)",
    )
}

#[track_caller]
fn assert_no_token_is_left(site: &Site) {
    site.wait_until_idle();
    assert_eq!(stored_tokens(site), 0);
}

/// A student whose first sync has several batches to go, and is held at its first.
fn syncing() -> (Site, Uuid) {
    let site = Site::new();
    let (asha, _) = site.asha(160);
    let held = site.standins.inject(Fault::google(Effect::HangAfter).route(Route::Batch));
    site.connect(asha);
    eventually("a batch is on its way", || site.standins.fired(held) > 0);
    (site, asha)
}

#[test]
fn the_calendar_is_removed_only_if_asked() {
    let site = Site::new();
    let (asha, algebra) = site.asha(2);
    let ravi = site.add_student("Ravi Menon", &[&algebra]);
    site.connect(asha);
    site.connect(ravi);
    site.wait_until_idle();
    assert_eq!(stored_tokens(&site), 2);

    site.disconnect(asha, true);
    assert!(site.shows_connected(ravi));
    site.invoke(ravi, DISCONNECT, Value::Null).ok();
    assert_no_token_is_left(&site);
    for student in [asha, ravi] {
        assert!(site.google_account(student).is_revoked() && !site.shows_connected(student));
    }
    assert_eq!(site.google_account(asha).calendars(), []);
    assert_eq!(site.events(ravi).len(), 2);
    assert_eq!(site.invoke(ravi, DISCONNECT, Value::Null).ok()["was_connected"], false);
}

#[test]
fn a_disconnect_during_a_sync_stops_it() {
    let (site, asha) = syncing();
    site.disconnect(asha, false);
    assert!(!site.shows_connected(asha));
    site.standins.clear_faults();
    assert_no_token_is_left(&site);
    assert!(site.events(asha).len() < 160);
    assert!(site.google_account(asha).is_revoked() && !site.shows_connected(asha));
    assert_eq!(site.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_calendar_still_being_made_is_removed_too() {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    let held = site.standins.inject(Fault::google(Effect::HangAfter).route(Route::CalendarInsert));
    site.connect(asha);
    eventually("Google has made the calendar", || site.standins.fired(held) > 0);
    site.disconnect(asha, true);
    site.standins.clear_faults();
    eventually("the grant is revoked", || site.google_account(asha).is_revoked());
    assert_eq!(site.google_account(asha).calendars(), []);
}

#[test]
fn an_account_deleted_during_a_sync_leaves_no_grant_and_no_token() {
    let (site, asha) = syncing();
    site.sql(&format!("DELETE FROM users WHERE id = '{asha}'"));
    site.standins.clear_faults();
    assert_no_token_is_left(&site);
    assert!(site.events(asha).len() < 160);
    assert!(site.google_account(asha).is_revoked());
    assert_eq!(site.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_disconnect_during_the_code_exchange_wins() {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let held = site.standins.inject(Fault::google(Effect::HangAfter).route(Route::Token));
    let browser = thread::spawn(move || get(&callback).location());
    eventually("the exchange is on its way", || site.standins.fired(held) > 0);
    site.disconnect(asha, false);
    site.standins.clear_faults();
    assert!(browser.join().unwrap().contains("success=false"));
    assert_no_token_is_left(&site);
    assert!(site.google_account(asha).is_revoked() && !site.shows_connected(asha));
    assert_eq!(site.events(asha), []);
}

#[test]
fn with_google_down_it_takes_effect_at_once_and_is_finished_later() {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    site.connect(asha);
    site.wait_until_idle();
    let down = site.standins.inject(Fault::google(GoogleError::unavailable()));
    site.disconnect(asha, true);
    assert!(!site.shows_connected(asha));
    eventually("Google has failed twice", || site.standins.fired(down) >= 2);

    site.standins.clear_faults();
    assert_no_token_is_left(&site);
    assert!(site.google_account(asha).is_revoked());
    assert_eq!(site.google_account(asha).calendars(), []);
}

#[test]
fn a_token_that_google_has_not_revoked_in_thirty_days_is_erased_and_reported() {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    site.connect(asha);
    site.wait_until_idle();
    site.standins.inject(Fault::google(GoogleError::unavailable()));
    site.disconnect(asha, true);
    for (days, tokens) in [(29, 1), (1, 0)] {
        site.sql(&format!(
            "UPDATE attendrix_impl.revocation SET give_up_at = give_up_at - interval '{days} days';
             SELECT attendrix.sweep()"
        ));
        assert_eq!(stored_tokens(&site), tokens);
    }
    site.wait_until_idle();
    assert_eq!(site.count("attendrix.dead_letters WHERE reason LIKE '%revocation%'"), 1);
}

#[test]
fn a_grant_that_is_gone_already_counts_as_revoked() {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    site.connect(asha);
    site.wait_until_idle();
    site.google_account(asha).revoke();
    site.disconnect(asha, true);
    assert_no_token_is_left(&site);
    assert_eq!(site.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_revocation_outlasts_an_outage_and_its_worker() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    site.connect(asha);
    site.wait_until_idle();
    let down = site.standins.inject(Fault::google(GoogleError::unavailable()));
    site.disconnect(asha, false);
    eventually("Google has failed", || site.standins.fired(down) > 0);
    site.terminate_worker("calendar");
    site.standins.clear_faults();
    assert_no_token_is_left(&site);
    assert!(site.google_account(asha).is_revoked());
    assert_eq!(site.count("attendrix.dead_letters"), 0);
}
