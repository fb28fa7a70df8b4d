//! Requests that are refused, and change nothing.

use attendrix_tests::OrFail;
use ring::hmac;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{APP, AUTH, DISCONNECT, FEED, SYNC, Site, WEB, get, jwt, send};

const FUNCTIONS: [&str; 4] = [AUTH, SYNC, DISCONNECT, FEED];

fn connected() -> (Site, Uuid) {
    let site = Site::with(&["--origin", WEB, "--student-rate", "1000"]);
    let (asha, _) = site.asha(1);
    site.connect(asha);
    site.wait_until_idle();
    (site, asha)
}

/// How many rows the gateway's sessions have written since [`watch_writes`].
fn writes(site: &Site) -> usize {
    site.server_log().matches("gateway wrote").count()
}

/// From now on, any write made in the gateway's sessions is logged.
fn watch_writes(site: &Site) {
    site.sql(
        "CREATE FUNCTION public.tell() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN RAISE LOG '% wrote %', session_user, tg_table_name; RETURN NULL; END $$;
         DO $$ DECLARE name regclass; BEGIN
             FOR name IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text
                         IN ('public', 'pgmq', 'attendrix', 'attendrix_impl') LOOP
                 EXECUTE format('CREATE TRIGGER tell AFTER INSERT OR UPDATE OR DELETE ON %s
                                 FOR EACH ROW EXECUTE FUNCTION public.tell()', name);
             END LOOP;
         END $$",
    );
}

/// Runs `refused`, and checks that it wrote nothing, though a good request does.
fn assert_changes_nothing(refused: impl FnOnce(&Site, Uuid)) {
    let (site, asha) = connected();
    watch_writes(&site);
    refused(&site, asha);
    assert_eq!(writes(&site), 0);
    assert!(site.shows_connected(asha));

    site.begin(asha);
    assert!(writes(&site) > 0, "the watch misses writes");
}

#[test]
fn only_a_students_own_valid_token_is_believed() {
    assert_changes_nothing(|site, asha| {
        let (secret, good) = (site.gateway.jwt_secret(), jwt::claims(asha));
        let with = |name: &str, value: Value| {
            let mut claims = good.clone();
            claims[name] = value;
            claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            jwt::sign(&claims, secret)
        };
        let now = good["iat"].as_i64().unwrap();
        let sha512 = hmac::Key::new(hmac::HMAC_SHA512, secret.as_bytes());
        let bad = [
            jwt::sign(&good, "another project's secret, just as long as ours"),
            jwt::api_key("anon", secret),
            jwt::api_key("service_role", secret),
            with("role", json!("anon")),
            with("role", Value::Null),
            with("aud", json!("another-service")),
            with("aud", Value::Null),
            with("exp", Value::Null),
            with("exp", json!("never")),
            with("nbf", json!(now + 600)),
            with("sub", json!("asha")),
            with("sub", Value::Null),
            jwt::unsigned(&json!({"alg": "none"}), &good) + ".",
            jwt::sign_with(&json!({"alg": "HS512"}), &good, &sha512),
            "sb_publishable_not_a_jwt".to_owned(),
        ];
        for name in FUNCTIONS {
            let bare = send("POST", &site.url(&format!("/functions/v1/{name}")), &[], "");
            bare.assert_refused(401, "no Bearer token");
            assert_eq!(bare.header("www-authenticate"), Some("Bearer"));
            site.invoke_with(&with("exp", json!(now - 30)), name, "")
                .assert_refused(401, "expired");
            for token in &bad {
                site.invoke_with(token, name, "").assert_refused(401, "not a signed-in student");
            }
        }
    });
}

#[test]
fn nobody_acts_for_another_student() {
    assert_changes_nothing(|site, asha| {
        let ravi = site.add_student("Ravi Menon", &[]);
        for name in FUNCTIONS {
            for named in [json!(asha), json!([asha]), json!("")] {
                site.invoke(ravi, name, json!({"user_id": named})).assert_refused(403, "user_id");
            }
        }
    });
}

#[test]
fn a_foreign_landing_address_is_refused() {
    assert_changes_nothing(|site, asha| {
        for landing in [
            "https://elsewhere.example/google-calendar",
            "https://app.example.edu.elsewhere.example/google-calendar",
            "https://app.example.edu@elsewhere.example/google-calendar",
            "http://app.example.edu/google-calendar",
            "https://app.example.edu/google-calendar/../away",
            "https://app.example.edu/google-calendar?success=true",
            "attendrix://elsewhere.example/google-calendar",
            &format!("{APP}\r\nSet-Cookie: a=b"),
            "",
        ] {
            let reply = site.invoke(asha, AUTH, json!({"redirect_uri": landing}));
            reply.assert_refused(400, "redirect_uri");
        }
    });
}

#[test]
fn a_malformed_request_is_told_why() {
    assert_changes_nothing(|site, asha| {
        let token = site.token(asha);
        for body in ["{", "[true]", "yes", r#"{"remove_calendar": "yes"}"#] {
            site.invoke_with(&token, DISCONNECT, body).assert_refused(400, "JSON object");
        }
        site.invoke_with(&token, "no-such-function", "").assert_refused(404, "nothing");
        get(&site.url(&format!("/functions/v1/{DISCONNECT}"))).assert_refused(405, "method");
        site.invoke(Uuid::new_v4(), AUTH, Value::Null).assert_refused(404, "no student profile");
    });
}

#[test]
fn a_server_with_no_redirect_uri_says_that_it_is_not_set_up() {
    let site = Site::new();
    let (asha, _) = site.asha(0);
    site.server.set("attendrix.google_redirect_uri", "").or_fail();
    attendrix_tests::eventually("the setting has reached the gateway's session", || {
        site.invoke(asha, AUTH, Value::Null).status != 200
    });
    site.invoke(asha, AUTH, Value::Null).assert_refused(503, "not set up");
}
