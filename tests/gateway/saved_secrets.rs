//! The JWT secret and the key set as people save them, and what the log says of a 401.

use std::fs;
use std::process::Command;

use attendrix_sandbox::Gateway;
use attendrix_sandbox::command::output;
use attendrix_tests::{OrFail, World, eventually};
use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{SYNC, Site, jwt, node, send};

const SECRET: &str = "hunter2+hunter2/hunter2#hunter2'hunter2'==";

fn student() -> Value {
    jwt::claims(Uuid::new_v4())
}

/// The statuses that these tokens get from a gateway whose only keys are in a file of this text.
fn statuses(site: &Site, option: &str, text: &str, tokens: &[&str]) -> Vec<u16> {
    let file = site.write_file("saved", text).or_fail().display().to_string();
    let database = site.server.url(Gateway::USER);
    let gateway = Gateway::launch_with_secret(&database, "", &[option, &file]).or_fail();
    let url = format!("{}/functions/v1/{SYNC}", gateway.url());
    let status = |token| send("POST", &url, &[("authorization", &format!("Bearer {token}"))], "");
    tokens.iter().map(|token| status(token).status).collect()
}

#[test]
fn a_secret_is_read_however_it_was_saved() {
    let site = Site::new();
    let token = jwt::sign(&student(), SECRET);
    for text in [
        "{}",
        "\u{feff}{}\r\n",
        "\n {} \u{a0}\n\n",
        "\"{}\"\n",
        "'{}' ",
        "JWT_SECRET={}\n",
        "export gateway_jwt_secret = \"{}\"  # from Supabase\r\n",
        "# Secrets\nPOSTGRES_PASSWORD=a b\nJWT_SECRET={}\nJWT_EXPIRY=3600\nJWT_JWKS=\n",
    ] {
        let saved = text.replace("{}", SECRET);
        assert_eq!(statuses(&site, "--jwt-secret-file", &saved, &[&token]), [200], "{text:?}");
    }
}

#[test]
fn a_key_set_is_read_however_it_was_saved() {
    let site = Site::new();
    let signed = &node("sign.cjs", &[&student().to_string()])["ES256"];
    let tokens = [signed["token"].as_str().unwrap(), &jwt::sign(&student(), SECRET)];
    // As in self-hosted Supabase, where the older secret is a key of the set.
    let shared = json!({"kty": "oct", "k": BASE64URL_NOPAD.encode(SECRET.as_bytes())});
    let keys = json!([signed["jwk"], shared]);
    let set = json!({ "keys": keys });
    for text in [
        format!("\u{feff}{set:#}\n").replace('\n', "\r\n"),
        format!("{keys:#}"),
        format!("'{set}'\n"),
        format!("JWT_KEYS={keys}"),
        format!("JWT_SECRET=other\nJWT_KEYS=[]\nJWT_JWKS={set}\n"),
    ] {
        assert_eq!(statuses(&site, "--jwks-file", &text, &tokens), [200, 200], "{text}");
    }
    assert_eq!(statuses(&site, "--jwks-file", &signed["jwk"].to_string(), &tokens), [200, 401]);
}

#[test]
fn a_file_that_cannot_be_meant_stops_the_start_with_the_cause() {
    let world = World::builder().not_preloaded().start();
    let file = world.write_file("saved", "").or_fail();
    let assert_refused = |option: &str, bytes: &[u8], words: &str| {
        fs::write(&file, bytes).or_fail();
        let mut gateway = Command::new(Gateway::program());
        gateway.env_clear().env("GATEWAY_DATABASE_URL", world.server.url(Gateway::USER));
        // A gateway that accepted the file would stop here instead, with other words.
        gateway.args(["--listen", world.standins.url().trim_start_matches("http://")]);
        let error = output(gateway.arg(option).arg(&file)).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{words}: {error}");
    };
    for (text, words) in [
        (" \n", "it is empty"),
        ("\"{}", "unclosed quote"),
        ("{}\"", "a quote that nothing opens"),
        ("“{}”", "curly quote"),
        ("{}\n{}", "several lines"),
        ("SERVICE_ROLE_KEY={}", "sets variables, but no JWT_SECRET"),
        ("JWT_SECRET=", "sets variables, but no JWT_SECRET"),
        ("JWT_SECRET: {}", "line 1: JWT_SECRET is not followed by ="),
        ("- JWT_SECRET={}", "but not as JWT_SECRET=value"),
        ("JWT_SECRET={}$x", "has a $"),
        ("JWT_SECRET={}\nJWT_SECRET={}2", "line 2: JWT_SECRET has another value above"),
        ("sb_secret_{}", "an API key"),
        (&jwt::api_key("anon", SECRET), "an API key"),
        (r#"{"keys": [{"kty": "oct", "k": "{}"}]}"#, "give a key set to --jwks-file"),
    ] {
        assert_refused("--jwt-secret-file", text.replace("{}", SECRET).as_bytes(), words);
    }
    for (text, words) in [
        ("{\"keys\": [\n\"hunter2\"", "EOF while parsing a list at line 2"),
        ("{\"message\": \"hunter2\"}", "it has no array \"keys\""),
        ("{\"keys\": []}", "no signing key"),
        ("[\"hunter2\"]", "key 1: it lacks its kty"),
        ("-----BEGIN PUBLIC KEY-----\nhunter2", "but PEM"),
    ] {
        assert_refused("--jwks-file", text.as_bytes(), words);
    }
    let utf16: Vec<u8> = "\u{feff}hunter2".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for option in ["--jwt-secret-file", "--jwks-file"] {
        assert_refused(option, &utf16, "save it as UTF-8");
    }
}

#[test]
fn the_log_line_of_a_401_gives_the_reason() {
    let world = World::new();
    let signed = node("sign.cjs", &[&student().to_string()]);
    let mut renamed = signed["EdDSA"]["jwk"].clone();
    renamed["kid"] = json!("older");
    let file = world.write_file("jwks.json", &renamed.to_string()).or_fail();
    let issuer = student()["iss"].as_str().unwrap().to_owned();
    let site =
        Site::around(world, &["--jwks-file", file.to_str().unwrap(), "--jwt-issuer", &issuer]);
    let with = |name: &str, value: Value| {
        let mut claims = student();
        claims[name] = value;
        jwt::sign(&claims, site.gateway.jwt_secret())
    };
    let by = |algorithm: &str| signed[algorithm]["token"].as_str().unwrap().to_owned();
    site.invoke(Uuid::new_v4(), SYNC, Value::Null).ok();
    let mut no_issuer = student();
    no_issuer.as_object_mut().unwrap().remove("iss");
    for (token, reason) in [
        (by("ES256"), "signed with ES256, and no key is for that; see --jwks-file"),
        (by("EdDSA"), "no key has its kid"),
        (jwt::sign(&student(), SECRET), "HS256 signature is not from our key; see the JWT secret"),
        (jwt::api_key("anon", site.gateway.jwt_secret()), "as the anon and service keys do"),
        ("sb_publishable_hunter2".to_owned(), "not a JWT"),
        (with("exp", json!(1)), "has expired"),
        (with("nbf", json!(u32::MAX)), "nbf is still to come"),
        (with("aud", json!("hunter2")), "aud is not --jwt-audience"),
        (with("iss", json!("hunter2")), "iss is not --jwt-issuer"),
        (jwt::sign(&no_issuer, site.gateway.jwt_secret()), "no usable iss"),
        (with("role", json!("hunter2")), "role is not --jwt-role"),
        (with("sub", json!("hunter2")), "sub is not a uuid"),
    ] {
        let reply = site.invoke_with(&token, SYNC, "");
        assert!(reply.status == 401 && !reply.body.contains("--"), "{reply:?}");
        eventually(reason, || {
            site.gateway.log().lines().any(|line| line.contains(" 401 ") && line.contains(reason))
        });
    }
    assert!(!site.gateway.log().contains("hunter2"));
}
