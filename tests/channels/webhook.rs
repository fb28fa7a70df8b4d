//! What is particular to webhooks.

use attendrix_standins::{Fault, Provider, Reply, WEBHOOK_SECRET};
use attendrix_tests::{OrFail, eventually};
use serde_json::json;

use crate::support::{Reaching, world};

#[test]
fn its_data_has_the_words_and_the_variables() {
    let world = world("webhook");
    let asha = world.add_student("Asha Nair", &[]);
    let vars = json!({"text": "Hello", "room": 7, "user_id": "other", "title": "Lab", "first_name": "Ravi"});
    world.notify(&[asha], "news", vars, "key");
    world.wait_until_idle();
    let expected = json!({
        "user_id": asha, "dedup_key": "key", "title": "News", "body": "Hello",
        "deep_link": "attendrix://attendrix.app/dashboard", "first_name": "Asha",
        "text": "Hello", "room": 7, "var_user_id": "other", "var_title": "Lab",
    });
    assert_eq!(world.standins.received(asha)[0].data, expected);
}

#[test]
fn a_wrong_secret_waits_and_an_old_one_signs_beside_the_new() {
    let world = world("webhook");
    let asha = world.add_student("Asha Nair", &[]);
    world.set_secret("WEBHOOK_SECRET", Some("hunter2")).or_fail();
    assert_eq!(
        world.finding("webhook credentials"),
        "error: WEBHOOK_SECRET must be whsec_ and the base64 of 24 to 64 bytes"
    );
    world.set_secret("WEBHOOK_SECRET", Some(&format!("whsec_{}", "A".repeat(32)))).or_fail();
    world.terminate_worker("notify");
    world.tell(&[asha], "Hello");
    eventually("doctor() says so", || world.finding("provider webhook").contains("answered 401"));
    world.set_secret("WEBHOOK_SECRET_OLD", Some(WEBHOOK_SECRET)).or_fail();
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["webhook: Hello"]);
}

#[test]
fn a_receiver_that_is_gone_or_redirects_loses_nothing() {
    let world = world("webhook");
    let asha = world.add_student("Asha Nair", &[]);
    for status in [410, 302, 429] {
        world.standins.inject(Fault::new(Provider::Webhook, Reply::new(status, "")));
        world.tell(&[asha], &status.to_string());
        eventually("doctor() says so", || {
            world.finding("provider webhook").contains(&format!("answered {status}"))
        });
        world.standins.clear_faults();
        world.wait_until_idle();
    }
    assert_eq!(world.heard(asha), ["webhook: 302", "webhook: 410", "webhook: 429"]);
}
