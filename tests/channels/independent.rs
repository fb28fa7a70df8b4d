//! Implementations that are not ours agree with what we send. `email.rs` has the mail server.

use std::process::Command;

use attendrix_sandbox::command::output;
use attendrix_sandbox::workspace;
use attendrix_standins::{RecordedRequest, Route, WEBHOOK_SECRET};
use attendrix_tests::{OrFail, World, schema};
use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{Reaching, world};

const TEXT: &str = "नमस्ते \"Asha\" 🎓 {{ not a template }}";

fn python(order: &Value) -> anyhow::Result<Value> {
    let script = workspace::root().join("tests/channels/independent.py");
    Ok(serde_json::from_str(&output(Command::new("python3").arg(script).arg(order.to_string()))?)?)
}

fn sent(world: &World, student: Uuid, route: Route) -> Vec<RecordedRequest> {
    world.standins.record_requests(true);
    world.tell(&[student], TEXT);
    world.wait_until_idle();
    world.standins.requests().into_iter().filter(|request| request.route == route).collect()
}

#[test]
fn http_ece_opens_our_web_push() {
    let world = world("webpush");
    let asha = world.add_student("Asha Nair", &[]);
    let browser = world.add_browser(asha);
    let [request] = &sent(&world, asha, Route::WebPush)[..] else { panic!() };
    let auth =
        BASE64URL_NOPAD.decode(browser["keys"]["auth"].as_str().unwrap().as_bytes()).or_fail();
    let key = world.standins.push_service().private_key(&browser);
    let opened = python(&json!({"do": "decrypt", "key": key, "auth": auth, "body": request.bytes}));
    let tag: Uuid = world.value("SELECT idempotency_key FROM attendrix.notification_log");
    let expected = json!({"web_push": 8030, "notification": {
        "title": "News", "body": TEXT, "tag": tag.simple().to_string(),
        "navigate": "https://gateway.example.edu",
        "data": {"type": "news", "id": "news", "dedup_key": TEXT, "deep_link": "attendrix://attendrix.app/dashboard"},
    }});
    assert_eq!(opened.or_fail(), expected);
}

#[test]
fn standardwebhooks_verifies_our_webhook_and_no_other_body() {
    let world = world("webhook");
    let asha = world.add_student("Asha Nair", &[]);
    let [request] = &sent(&world, asha, Route::Webhook)[..] else { panic!() };
    let verify = |body: &[u8]| {
        python(
            &json!({"do": "verify", "secret": WEBHOOK_SECRET, "headers": request.headers, "body": body}),
        )
    };
    let event = verify(&request.bytes).or_fail();
    assert_eq!([&event["type"], &event["data"]["body"]], ["news", TEXT]);
    assert!(verify(&[&request.bytes[..], b" "].concat()).is_err());
}

#[test]
fn our_requests_fit_fcms_discovery_document() {
    let world = world("fcm");
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_phone(asha);
    world.add_device(asha, "fcm", &json!({"fid": world.standins.fcm().register(asha)["token"]}));
    world.add_class(&algebra, 5);
    world.standins.record_requests(true);
    world.sql("SELECT attendrix.evaluate_notifications()");
    let requests = sent(&world, asha, Route::FcmSend);

    let document = python(&json!({"do": "discover"})).or_fail();
    let method = &document["resources"]["projects"]["resources"]["messages"]["methods"]["send"];
    let path = method["flatPath"].as_str().unwrap().replace("{projectsId}", "standin-project");
    let check = |body| schema::check(&document, &method["request"], body, "request");
    for request in &requests {
        assert_eq!((&request.path[1..], check(&request.body)), (&path[..], Ok(())));
    }
    for pointer in ["/message/token", "/message/fid", "/message/android/collapseKey"] {
        assert!(requests.iter().any(|one| one.body.pointer(pointer).is_some()), "{pointer}");
    }
    assert!(check(&json!({"message": {"android": {"priority": "urgent"}}})).is_err());
}
