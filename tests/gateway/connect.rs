//! How a first attempt to connect ends.

use attendrix_standins::Consent;
use serde_json::Value;
use uuid::Uuid;

use crate::support::{CONNECTED, SYNC, Site, consent, failed, get, parameter};

/// The attempt lands with this error and leaves no calendar, and the next one works.
#[track_caller]
fn assert_fails(answer: impl FnOnce(Uuid) -> Consent, error: &str) {
    let site = Site::new();
    let (asha, _) = site.asha(2);
    assert_eq!(site.connect_as(asha, answer(asha)), failed(error));
    site.wait_until_idle();
    assert!(!site.shows_connected(asha));
    assert_eq!(site.standins.counts().google.calendars, 0);
    site.disconnect(asha, true);

    site.connect(asha);
    site.assert_in_step(asha);
}

#[test]
fn the_consent_page_asks_for_little_with_pkce_and_a_fresh_state() {
    let site = Site::new();
    let (asha, _) = site.asha(0);
    let (first, second) = (site.begin(asha), site.begin(asha));
    let scope = "openid email https://www.googleapis.com/auth/calendar.app.created";
    assert_eq!(parameter(&first, "scope"), scope);
    assert_eq!(parameter(&first, "access_type"), "offline");
    assert_eq!(parameter(&first, "code_challenge_method"), "S256");
    assert!(parameter(&first, "prompt").contains("consent"));
    for name in ["state", "code_challenge"] {
        assert!(parameter(&first, name).len() >= 32);
        assert_ne!(parameter(&first, name), parameter(&second, name));
    }
}

#[test]
fn refused_consent() {
    assert_fails(|asha| consent(asha).refuse(), "access_denied");
}

#[test]
fn the_calendar_permission_unticked() {
    assert_fails(|asha| consent(asha).untick_calendar(), "calendar_permission_missing");
}

#[test]
fn no_refresh_token() {
    assert_fails(|asha| consent(asha).withhold_refresh_token(), "no_refresh_token");
}

#[test]
fn an_expired_code() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    site.standins.google().expire_codes();
    assert_eq!(get(&callback).location(), failed("invalid_code"));
    assert!(!site.shows_connected(asha));
}

#[test]
fn an_expired_state() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    site.sql("UPDATE attendrix_impl.consent SET expires_at = now() - interval '1 second'");
    assert_eq!(get(&callback).location(), failed("expired_state"));
    assert_eq!(site.standins.counts().google.token_requests, 0);
    assert!(!site.shows_connected(asha));
}

#[test]
fn a_spent_state_takes_no_second_code() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let page = site.begin(asha);
    let callback = site.answer(&page, consent(asha));
    assert_eq!(get(&callback).location(), CONNECTED);
    site.assert_in_step(asha);
    let exchanges = site.standins.counts().google.token_requests;

    assert_eq!(get(&callback).location(), failed("invalid_state"));
    let second = site.answer(&page, Consent::by("someone-else"));
    assert_eq!(get(&second).location(), failed("invalid_state"));

    site.wait_until_idle();
    assert_eq!(site.standins.counts().google.token_requests, exchanges);
    assert!(site.shows_connected(asha));
    assert_eq!(site.integration(asha)["google_email"], site.google_account(asha).email());
}

#[test]
fn a_code_from_another_students_attempt_is_useless() {
    let site = Site::new();
    let (asha, algebra) = site.asha(1);
    let ravi = site.add_student("Ravi Menon", &[&algebra]);
    let callback = site.answer(&site.begin(asha), consent(asha));
    let ravis_state = parameter(&site.begin(ravi), "state");
    let mixed = callback.replace(&parameter(&callback, "state"), &ravis_state);
    assert_eq!(get(&mixed).location(), failed("invalid_code"));
    assert!(!site.shows_connected(asha) && !site.shows_connected(ravi));
}

#[test]
fn a_callback_that_nobody_began_lands_in_the_app() {
    let site = Site::new();
    for query in
        ["", "?code=4/a", "?state=unknown&code=4/a", "?state=%00&code=a", "?state=a&state=b"]
    {
        let callback = site.url(&format!("/functions/v1/google-calendar-callback{query}"));
        assert_eq!(get(&callback).location(), failed("invalid_state"), "{query}");
    }
    assert_eq!(site.standins.counts().google.requests, 0);
}

#[test]
fn odd_text_in_a_callback_never_reaches_the_app() {
    let site = Site::new();
    let (asha, _) = site.asha(0);
    for rest in ["", "&code=%00", "&error=Call+us+%26success%3Dtrue%0D%0A"] {
        let state = parameter(&site.begin(asha), "state");
        let path = format!("/functions/v1/google-calendar-callback?state={state}{rest}");
        assert_eq!(get(&site.url(&path)).location(), failed("invalid_request"), "{rest}");
    }
}

#[test]
fn the_callback_can_keep_the_path_that_google_knows() {
    let site = Site::with(&["--callback-path", "/oauth/back"]);
    site.set("attendrix.google_redirect_uri", &site.url("/oauth/back"));
    let (asha, _) = site.asha(1);
    site.connect(asha);
    assert_eq!(get(&site.url("/functions/v1/google-calendar-callback")).status, 404);
}

#[test]
fn sync_now_before_connecting_is_harmless() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    assert_eq!(site.invoke(asha, SYNC, Value::Null).ok()["queued"], false);
    site.wait_until_idle();
    assert_eq!(site.standins.counts().google.requests, 0);
}
