//! The unchanged app's calls, made by the real `@supabase/supabase-js`.

use attendrix_sandbox::Forwarder;
use attendrix_tests::OrFail;
use serde_json::{Value, json};

use crate::support::{AUTH, CONNECTED, DISCONNECT, SYNC, Site, WEB, consent, jwt, node};

/// An empty `token` is a client that nobody has signed in to.
pub fn invoke(site: &Site, url: &str, token: &str, name: &str, body: Option<Value>) -> Value {
    let anon_key = jwt::api_key("anon", site.gateway.jwt_secret());
    let body = body.map(|body| body.to_string());
    let mut arguments = vec![url, &anon_key, token, name];
    arguments.extend(body.as_deref());
    node("phone.cjs", &arguments)
}

#[test]
fn a_student_connects_syncs_and_disconnects() {
    let site = Site::new();
    connect_sync_and_disconnect(&site, site.gateway.url());
}

#[test]
fn a_student_does_the_same_through_the_forwarder() {
    let site = Site::new();
    let forwarder = Forwarder::start(site.gateway.url()).or_fail();
    connect_sync_and_disconnect(&site, forwarder.url());
}

fn connect_sync_and_disconnect(site: &Site, url: &str) {
    let (asha, algebra) = site.asha(3);
    let (token, account) = (site.token(asha), site.google_account(asha));

    site.standins.google().next_consent(consent(asha));
    assert_eq!(invoke(site, url, &token, AUTH, None)["landed"], CONNECTED);
    assert!(site.shows_connected(asha));
    assert_eq!(site.integration(asha)["google_email"], account.email());
    site.assert_in_step(asha);

    account.delete_event(&site.events(asha)[0].id);
    assert_eq!(
        invoke(site, url, &token, SYNC, Some(json!({"user_id": asha})))["data"]["queued"],
        true
    );
    site.assert_in_step(asha);

    assert_eq!(invoke(site, url, &token, DISCONNECT, None)["data"]["was_connected"], true);
    assert!(!site.shows_connected(asha));
    site.add_class(&algebra, 5000);
    site.wait_until_idle();
    assert!(account.is_revoked());
    assert_eq!(site.events(asha).len(), 3);
}

#[test]
fn the_web_app_lands_on_its_own_origin_after_a_failure_or_a_success() {
    let site = Site::with(&["--origin", WEB]);
    let (asha, _) = site.asha(1);
    let landing = format!("{WEB}/google-calendar");
    for (answer, query) in [
        (consent(asha).refuse(), "success=false&error=access_denied"),
        (consent(asha), "success=true"),
    ] {
        site.standins.google().next_consent(answer);
        let body = json!({ "redirect_uri": landing });
        let seen = invoke(&site, site.gateway.url(), &site.token(asha), AUTH, Some(body));
        assert_eq!(seen["landed"], format!("{landing}?{query}"));
    }
}

#[test]
fn a_signed_out_client_gets_an_error_that_it_can_show() {
    let site = Site::new();
    let seen = invoke(&site, site.gateway.url(), "", AUTH, None);
    assert_eq!(seen, json!({"status": 401, "error": "The token is not a signed-in student's."}));
}
