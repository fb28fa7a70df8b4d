//! Keys that an address publishes, as a hosted project's does.

use std::thread;
use std::time::Instant;

use attendrix_sandbox::Gateway;
use attendrix_standins::Standins;
use attendrix_tests::{OrFail, World, eventually};
use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Canned, SYNC, Site, jwt, node, send};

const OK: &str = "200 OK";

/// A new key with this kid, and a student's token that it signed.
fn new_key(kid: &str) -> (Value, String) {
    let signed = &node("sign.cjs", &[&jwt::claims(Uuid::new_v4()).to_string(), kid])["ES256"];
    (signed["jwk"].clone(), signed["token"].as_str().unwrap().to_owned())
}

fn set(keys: &[&Value]) -> String {
    json!({ "keys": keys }).to_string()
}

fn status(site: &Site, token: &str) -> u16 {
    site.invoke_with(token, SYNC, "").status
}

#[test]
fn keys_are_cached_and_a_new_one_works_at_its_first_use() {
    let ((old, by_old), (new, by_new)) = (new_key("old"), new_key("new"));
    let address = Canned::answering(OK, &set(&[&old]));
    let site = Site::with(&["--jwks-url", &address.url, "--jwks-refresh", "10m"]);
    eventually("the keys are read", || site.gateway.log().contains("has 1 signing keys"));
    assert_eq!([(); 5].map(|()| status(&site, &by_old)), [200; 5]);
    site.invoke(Uuid::new_v4(), SYNC, Value::Null).ok();
    assert_eq!(address.heads().len(), 1);

    assert_eq!(status(&site, &by_new), 401);
    eventually("the log has the reason", || site.gateway.log().contains("kid; see --jwks-url"));
    address.answer(OK, &set(&[&old, &new]));
    assert_eq!([status(&site, &by_new), status(&site, &by_old)], [200, 200]);

    address.answer(OK, &set(&[&new]));
    site.gateway.reload().or_fail();
    eventually("SIGHUP has ended the old key", || status(&site, &by_old) == 401);
}

#[test]
fn a_withdrawn_key_stops_working_unasked_even_if_it_was_the_last() {
    let (key, token) = new_key("only");
    let address = Canned::answering(OK, &set(&[&key]));
    let site = Site::with(&["--jwks-url", &address.url, "--jwks-refresh", "1s"]);
    assert_eq!(status(&site, &token), 200);
    address.answer(OK, &set(&[]));
    eventually("the empty set is read", || site.gateway.log().contains("has 0 signing keys"));
    assert_eq!(status(&site, &token), 401);
}

#[test]
fn an_outage_keeps_the_known_keys_and_signs_nobody_out() {
    let ((known, by_known), (new, by_new)) = (new_key("known"), new_key("new"));
    let address = Canned::answering("502 Bad Gateway", "");
    let site = Site::with(&["--jwks-url", &address.url]);
    site.invoke_with(&by_known, SYNC, "").assert_refused(503, "Try again");
    address.answer(OK, &set(&[&known]));
    assert_eq!(status(&site, &by_known), 200);

    let elsewhere = Canned::answering(OK, &set(&[&new]));
    let redirect = format!("302 Found\r\nlocation: {}", elsewhere.url);
    for (head, body, cause) in [(&*redirect, "", "answered 302"), (OK, "<html>", "not a JSON Web")]
    {
        address.answer(head, body);
        assert_eq!([status(&site, &by_new), status(&site, &by_known)], [503, 200]);
        assert!(site.gateway.log().contains(cause));
    }
    assert_eq!(elsewhere.heads(), [""; 0]);
}

#[test]
fn many_unknown_tokens_share_their_fetches() {
    let ((ours, _), (_, theirs)) = (new_key("ours"), new_key("theirs"));
    let address = Canned::answering(OK, &set(&[&ours]));
    let world = World::new();
    let began = Instant::now();
    let site = Site::around(world, &["--jwks-url", &address.url]);
    let (url, bearer) = (site.url(&format!("/functions/v1/{SYNC}")), format!("Bearer {theirs}"));
    thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| {
                assert_eq!(send("POST", &url, &[("authorization", &bearer)], "").status, 401);
            });
        }
    });
    assert!(address.heads().len() as u64 <= 1 + began.elapsed().as_secs() / 2);
}

#[test]
fn a_shared_secret_or_an_odd_key_in_the_set_is_passed_over() {
    const SECRET: &str = "a secret that anyone can read is no secret";
    let (key, token) = new_key("good");
    let shared = json!({"kty": "oct", "k": BASE64URL_NOPAD.encode(SECRET.as_bytes())});
    let address = Canned::answering(OK, &set(&[&json!({"kty": "future"}), &shared, &key]));
    let site = Site::with(&["--jwks-url", &address.url]);
    assert_eq!(status(&site, &token), 200);
    assert_eq!(status(&site, &jwt::sign(&jwt::claims(Uuid::new_v4()), SECRET)), 401);
    assert!(site.gateway.log().contains("ignoring a key at --jwks-url: it is a shared secret"));
}

#[test]
fn the_address_alone_is_enough_and_its_certificate_is_checked() {
    let (server, authority) = (Standins::start_tls(), tempfile::NamedTempFile::new().or_fail());
    std::fs::write(&authority, server.ca_pem().unwrap()).or_fail();
    let url = format!("{}/auth/v1/.well-known/jwks.json", server.url());
    let trusting = ["--jwks-url", &url, "--jwks-ca-file", authority.path().to_str().unwrap()];
    // The stand-ins publish no keys, so their 404 is the sign that the handshake passed.
    for (arguments, words) in [(&trusting[..2], "UnknownIssuer"), (&trusting[..], "answered 404")] {
        let gateway =
            Gateway::launch_with_secret("host=/nonexistent user=gateway", "", arguments).or_fail();
        eventually(words, || gateway.log().contains(words));
    }
}
