//! Connecting again, with the same Google account or another.

use attendrix_standins::{Consent, Effect, Fault, GoogleError, Route};
use attendrix_tests::eventually;
use uuid::Uuid;

use crate::support::{CONNECTED, Site, consent};

fn connected() -> (Site, Uuid, attendrix_tests::Course) {
    let site = Site::new();
    let (asha, algebra) = site.asha(3);
    site.connect(asha);
    site.assert_in_step(asha);
    (site, asha, algebra)
}

#[test]
fn the_same_account_keeps_its_calendar_and_its_grant() {
    let (site, asha, algebra) = connected();
    site.connect(asha);
    site.add_class(&algebra, 5000);
    site.assert_in_step(asha);
    assert!(!site.google_account(asha).is_revoked());
    assert_eq!(site.google_account(asha).calendars().len(), 1);
    assert_eq!(site.standins.counts().google.writes, 4);
}

#[test]
fn another_account_gets_everything_and_the_first_is_let_go() {
    let (site, asha, algebra) = connected();
    assert_eq!(site.connect_as(asha, Consent::by("asha@college.example")), CONNECTED);
    site.add_class(&algebra, 5000);
    site.wait_until_idle();
    assert_eq!(site.integration(asha)["google_email"], "asha@college.example");
    assert_eq!(site.standins.google().account("asha@college.example").events().len(), 4);
    eventually("the first grant is revoked", || site.google_account(asha).is_revoked());
    assert_eq!(site.events(asha).len(), 3);
}

#[test]
fn another_account_during_a_sync_gets_everything() {
    let site = Site::new();
    let (asha, _) = site.asha(3);
    let held = site.standins.inject(Fault::google(Effect::HangAfter).route(Route::Batch).times(1));
    site.connect(asha);
    eventually("a batch is on its way", || site.standins.fired(held) == 1);
    assert_eq!(site.connect_as(asha, Consent::by("asha@college.example")), CONNECTED);
    site.standins.clear_faults();
    site.wait_until_idle();
    let account = site.standins.google().account("asha@college.example");
    assert_eq!(account.events().len(), 3);
    assert_eq!(site.integration(asha)["calendar_id"], account.calendars()[0].id);
}

#[test]
fn a_failed_second_attempt_leaves_the_first_connection_working() {
    let (site, asha, algebra) = connected();
    let own = || consent(asha);
    for answer in
        [own().refuse(), own().untick_calendar(), Consent::by("b").withhold_refresh_token()]
    {
        assert!(site.connect_as(asha, answer).contains("success=false"));
        assert!(site.shows_connected(asha));
    }
    // Whatever this one is told, the stored token must not be replaced by nothing.
    site.connect_as(asha, own().withhold_refresh_token());
    site.google_account(asha).expire_access_tokens();
    site.add_class(&algebra, 5000);
    site.assert_in_step(asha);
    assert!(site.shows_connected(asha));
}

#[test]
fn after_a_disconnect_no_class_is_shown_twice() {
    let (site, asha, _) = connected();
    site.disconnect(asha, false);
    eventually("the grant is revoked", || site.google_account(asha).is_revoked());
    site.connect(asha);
    site.assert_in_step(asha);
    assert_eq!(site.google_account(asha).calendars().len(), 1);
}

#[test]
fn a_revocation_that_was_held_up_does_not_end_the_new_grant() {
    let (site, asha, algebra) = connected();
    let down = site.standins.inject(Fault::google(GoogleError::unavailable()).route(Route::Revoke));
    site.disconnect(asha, false);
    eventually("revoking has failed", || site.standins.fired(down) > 0);

    // The old grant stands, so Google gives a refresh token only if consent is asked for again.
    site.connect(asha);
    site.standins.clear_faults();
    site.add_class(&algebra, 5000);
    site.assert_in_step(asha);
    assert!(!site.google_account(asha).is_revoked());
    assert!(site.shows_connected(asha));
}

#[test]
fn a_student_who_revoked_at_google_is_told_and_can_come_back() {
    let (site, asha, algebra) = connected();
    site.google_account(asha).revoke();
    site.add_class(&algebra, 5000);
    eventually("the phone no longer shows a connection", || !site.shows_connected(asha));
    let error = site.integration(asha)["last_error"].as_str().expect("a reason").to_owned();
    assert!(!error.contains("1//") && !error.contains("ya29."), "{error}");

    site.connect(asha);
    site.assert_in_step(asha);
    assert!(site.integration(asha)["last_error"].is_null());
}

#[test]
fn a_calendar_that_google_no_longer_lets_us_use_is_replaced() {
    for forbidden in [false, true] {
        let (site, asha, _) = connected();
        site.standins.google().configure(|google| {
            google.calendar_lost_after_reconsent = true;
            google.foreign_calendar_403 = forbidden;
        });
        let lost = site.integration(asha)["calendar_id"].clone();
        site.disconnect(asha, false);
        site.wait_until_idle();
        site.connect(asha);
        site.wait_until_idle();
        let calendar = site.integration(asha)["calendar_id"].clone();
        assert!(site.shows_connected(asha) && calendar != lost);
        assert_eq!(site.google_account(asha).events_in(calendar.as_str().unwrap()).len(), 3);
    }
}

#[test]
fn a_removal_that_was_held_up_takes_the_old_calendar_and_spares_the_new() {
    let (site, asha, _) = connected();
    let down = Fault::google(GoogleError::unavailable()).route(Route::CalendarDelete);
    let down = site.standins.inject(down);
    site.disconnect(asha, true);
    eventually("removing has failed", || site.standins.fired(down) > 0);
    site.connect(asha);
    site.standins.clear_faults();
    site.assert_in_step(asha);
    assert_eq!(site.google_account(asha).calendars().len(), 1);
    assert!(site.shows_connected(asha) && !site.google_account(asha).is_revoked());
}

#[test]
fn a_google_account_that_another_student_uses_is_not_revoked() {
    let (site, asha, algebra) = connected();
    let ravi = site.add_student("Ravi Menon", &[&algebra]);
    assert_eq!(site.connect_as(ravi, consent(asha)), CONNECTED);
    site.wait_until_idle();
    site.disconnect(ravi, true);
    site.add_class(&algebra, 5000);
    site.assert_in_step(asha);
    assert!(!site.google_account(asha).is_revoked());
}
