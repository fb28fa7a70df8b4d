use serde_json::json;

use super::*;

const POINT: &str =
    "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
const AUTH: &str = "BTBZMqHH6r4Tts7J_aSIgg";

fn hosts() -> Hosts {
    Hosts::parse("Push.Example.com, *.many.example, http://127.0.0.1:4010/").unwrap()
}

fn browser(endpoint: &str, p256dh: &str, auth: &str) -> Result<NewDevice, String> {
    let given = json!({"endpoint": endpoint, "expirationTime": null, "keys": {"p256dh": p256dh, "auth": auth}});
    NewDevice::read(" WebPush ", &given, &hosts())
}

#[test]
fn an_endpoint_must_name_a_listed_host_once_it_is_parsed() {
    for allowed in [
        "https://push.example.com/a",
        "https://PUSH.example.com:443/a?b=c",
        "https://a.b.many.example/a",
        "http://127.0.0.1:4010/push/a",
    ] {
        assert!(hosts().check(allowed).is_ok(), "{allowed}");
    }
    for refused in [
        "http://push.example.com/a",
        "https://push.example.com:8443/a",
        "https://push.example.com.other.example/a",
        "https://xpush.example.com/a",
        "https://push.example.com@other.example/a",
        "https://other.example\\@push.example.com/a",
        "https://other.example/push.example.com",
        "https://other.example#.many.example",
        "https://many.example/a",
        "https://somany.example/a",
        "http://127.0.0.1:4011/a",
        "push.example.com/a",
    ] {
        assert!(hosts().check(refused).is_err(), "{refused}");
    }
    for list in ["*", "a.*.example", "example.com/path", "user@example.com", "example.com:port"] {
        assert!(Hosts::parse(list).is_err(), "{list}");
    }
}

#[test]
fn a_subscription_is_the_same_however_it_is_spelt() {
    let clean = browser("https://push.example.com/a", POINT, AUTH).unwrap();
    let padded = |key: &str, pad| key.replace('-', "+").replace('_', "/") + pad;
    let untidy =
        browser(" https://PUSH.example.com:443/a#b\n", &padded(POINT, "="), &padded(AUTH, "=="));
    assert_eq!(untidy.as_ref(), Ok(&clean));
    assert!(matches!(serde_json::from_value(clean.address), Ok(Address::Subscription { .. })));
}

#[test]
fn a_bad_address_is_refused_with_its_cause() {
    let endpoint = "https://push.example.com/secret";
    let app = |given| NewDevice::read("fcm", &given, &hosts());
    for (read, cause) in [
        (browser("", POINT, AUTH), "no text \"endpoint\""),
        (browser(endpoint, &POINT[4..], AUTH), "keys.p256dh must be 65 bytes"),
        (browser(endpoint, &POINT.replace("BCV", "BCW"), AUTH), "not a point"),
        (browser(endpoint, POINT, "secret!"), "keys.auth must be 16 bytes"),
        (browser(&endpoint.repeat(99), POINT, AUTH), "too long"),
        (app(json!("secret")), "no text \"token\""),
        (app(json!({"token": "my secret"})), "no spaces"),
        (NewDevice::read("email", &json!({}), &hosts()), "must be fcm or webpush"),
    ] {
        let why = read.unwrap_err();
        assert!(why.contains(cause) && !why.contains("secret"), "{why}");
    }
    assert_eq!(app(json!({"fid": " abc "})).unwrap().address, json!({"fid": "abc"}));
}
