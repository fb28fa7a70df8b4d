//! Tokens signed with a project's asymmetric keys.

use attendrix_tests::{OrFail, World, eventually};
use data_encoding::BASE64URL_NOPAD;
use ring::hmac;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{SYNC, Site, jwt, node};

const ALGORITHMS: [&str; 3] = ["ES256", "RS256", "EdDSA"];

fn new_keys() -> Value {
    node("sign.cjs", &[&jwt::claims(Uuid::new_v4()).to_string()])
}

fn publish(world: &World, keys: &Value) -> String {
    let set = json!({"keys": ALGORITHMS.map(|algorithm| &keys[algorithm]["jwk"])});
    world.write_file("jwks.json", &set.to_string()).or_fail().display().to_string()
}

fn trusting(keys: &Value) -> Site {
    let world = World::new();
    let file = publish(&world, keys);
    Site::around(world, &["--jwks-file", &file])
}

fn statuses(site: &Site, keys: &Value) -> [u16; 3] {
    ALGORITHMS.map(|name| site.invoke_with(keys[name]["token"].as_str().unwrap(), SYNC, "").status)
}

#[test]
fn keys_of_the_set_are_believed_beside_the_shared_secret() {
    let (ours, theirs) = (new_keys(), new_keys());
    let site = trusting(&ours);
    assert_eq!(statuses(&site, &ours), [200; 3]);
    assert_eq!(statuses(&site, &theirs), [401; 3]);
    site.invoke(Uuid::new_v4(), SYNC, Value::Null).ok();
}

#[test]
fn a_public_key_is_never_taken_for_a_shared_secret() {
    let keys = new_keys();
    let site = trusting(&keys);
    let public = keys["EdDSA"]["jwk"]["x"].as_str().unwrap();
    let key =
        hmac::Key::new(hmac::HMAC_SHA256, &BASE64URL_NOPAD.decode(public.as_bytes()).unwrap());
    let header = json!({"alg": "HS256", "kid": "EdDSA"});
    let token = jwt::sign_with(&header, &jwt::claims(Uuid::new_v4()), &key);
    site.invoke_with(&token, SYNC, "").assert_refused(401, "not a signed-in student");
}

#[test]
fn keys_are_rotated_without_a_restart_and_a_broken_file_changes_nothing() {
    let (old, new) = (new_keys(), new_keys());
    let site = trusting(&old);
    publish(&site, &new);
    site.gateway.reload().or_fail();
    eventually("the keys are reloaded", || site.gateway.log().contains("reloaded"));
    assert_eq!((statuses(&site, &old), statuses(&site, &new)), ([401; 3], [200; 3]));

    site.write_file("jwks.json", "{").or_fail();
    site.gateway.reload().or_fail();
    eventually("the file is refused", || site.gateway.log().contains("not a JSON Web Key Set"));
    assert_eq!(statuses(&site, &new), [200; 3]);
}
