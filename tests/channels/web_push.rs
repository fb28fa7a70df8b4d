//! What is particular to Web Push.

use attendrix_standins::{Fault, Provider, Reply, Route, Standins};
use attendrix_tests::{OrFail, World, eventually};
use serde_json::json;

use crate::support::{Reaching, world, world_of};

#[test]
fn keys_that_the_function_makes_work_over_tls() {
    let world = world_of(World::builder().tls(), "webpush");
    let keys = &world.rows("SELECT * FROM attendrix.generate_vapid_keys()", &[])[0];
    world.set_secret("VAPID_PRIVATE_KEY", Some(keys.get("private_key"))).or_fail();
    let public: String = world.value("SELECT attendrix.web_push_key()");
    assert_eq!(public, keys.get::<_, &str>("public_key"));
    let asha = world.add_student("Asha Nair", &[]);
    world.add_device(asha, "webpush", &world.standins.push_service().subscribe_with(asha, &public));
    world.tell(&[asha], "Hello");
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["webpush: Hello"]);
}

#[test]
fn one_service_that_is_away_or_throttles_holds_up_no_other() {
    let (world, other) = (world("webpush"), Standins::start());
    world.set("attendrix.web_push_hosts", &format!("{}, {}", world.standins.url(), other.url()));
    let [asha, ravi, both] = world.add_students(3, &[])[..] else { panic!() };
    for student in [ravi, both] {
        world.add_device(student, "webpush", &other.push_service().subscribe(student));
    }
    [asha, both].iter().for_each(|student| drop(world.add_browser(*student)));
    let mut told = 0;
    for refusal in [Reply::new(500, "Away"), Reply::new(429, "Slow").header("retry-after", 1)] {
        other.inject(Fault::new(Provider::WebPush, refusal));
        for _ in 0..15 {
            told += 1;
            world.tell(&[ravi, both], &format!("{told}"));
            world.tell(&[asha], &format!("{told}"));
            eventually("the first service has both", || {
                [asha, both].iter().all(|student| world.heard(*student).len() == told)
            });
        }
        assert_eq!(other.received(ravi).len(), told - 15);
        other.clear_faults();
        world.wait_until_idle();
    }
    assert_eq!(
        [other.received(ravi).len(), other.received(both).len(), world.heard(both).len()],
        [30; 3]
    );
    assert_eq!(other.violations(), [""; 0]);
}

#[test]
fn a_refused_key_waits_and_keeps_the_subscription_unless_the_service_takes_others() {
    let world = world("webpush, email");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let older: String = world.value("SELECT public_key FROM attendrix.generate_vapid_keys()");
    world.add_device(asha, "webpush", &world.standins.push_service().subscribe_with(asha, &older));
    world.add_browser(ravi);
    world.tell(&[asha], "One");
    world.wait_for_fate(asha, "One", "tried again: the push service at 127.0.0.1 answered 403");
    eventually("doctor() says so", || {
        world.finding("provider webpush").contains("VapidPkHashMismatch")
    });
    world.tell(&[ravi], "Two");
    world.wait_until_idle();
    assert_eq!([world.heard(asha), world.heard(ravi)], [["email: One"], ["webpush: Two"]]);
    assert_eq!(world.count("attendrix.devices"), 2);
    assert!(world.finding("webpush devices").starts_with("warning: 1 of 2 are refused"));
    // It is remembered, so her next push waits for nobody.
    world.tell(&[asha], "Three");
    world.wait_for_fate(asha, "Three", "accepted by email");
}

#[test]
fn a_device_that_rejects_a_push_passes_it_on_and_one_that_recovers_is_no_longer_refused() {
    let world = world("webpush, email");
    let asha = world.add_student("Asha Nair", &[]);
    world.add_browser(asha);
    world.standins.inject(Fault::new(Provider::WebPush, Reply::new(400, "No")).times(1));
    world.sql("UPDATE attendrix_impl.device SET refusal = 'earlier'");
    for text in ["One", "Two"] {
        world.tell(&[asha], text);
        world.wait_until_idle();
    }
    assert_eq!(world.heard(asha), ["email: One", "webpush: Two"]);
    assert_eq!(
        world.count("attendrix.dead_letters")
            + world.count("attendrix.devices WHERE refusal <> ''"),
        0
    );
}

#[test]
fn an_endpoint_is_checked_again_at_sending_is_not_redirected_and_is_in_no_log() {
    let (world, elsewhere) = (world("webpush"), Standins::start());
    let asha = world.add_student("Asha Nair", &[]);
    let endpoint = world.add_browser(asha)["endpoint"].as_str().unwrap().to_owned();
    let redirect =
        Reply::new(307, endpoint.clone()).header("location", format!("{}/push/a", elsewhere.url()));
    world.standins.inject(Fault::new(Provider::WebPush, redirect));
    world.tell(&[asha], "Hello");
    world.wait_for_fate(asha, "Hello", "answered 307");
    let said = world.fate(asha, "Hello") + &world.server_log() + &world.finding("provider webpush");
    assert!(!said.contains(endpoint.rsplit('/').next().unwrap()), "{said}");
    world.set("attendrix.web_push_hosts", "push.example.com");
    world.wait_for_fate(asha, "Hello", "no_device: no subscribed device: the endpoint is refused");
    assert_eq!((elsewhere.counts().web_push.requests, world.count("attendrix.devices")), (0, 1));
}

#[test]
fn a_reminder_has_a_topic_that_apple_takes() {
    let world = world("webpush");
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_browser(asha);
    world.add_class(&algebra, 5);
    world.standins.record_requests(true);
    world.sql("SELECT attendrix.evaluate_notifications()");
    world.wait_until_idle();
    let requests = world.standins.requests();
    let urgent =
        requests.iter().find(|one| one.route == Route::WebPush && one.headers["urgency"] == "high");
    let headers = &urgent.expect("the reminder").headers;
    assert!(
        headers["topic"].len() == 32 && headers["ttl"].parse::<u32>().or_fail() <= 300,
        "{headers:?}"
    );
}

#[test]
fn a_text_too_long_for_a_channel_is_cut_cleanly() {
    for channel in ["webpush", "fcm"] {
        let world = world(channel);
        let asha = world.add_student("Asha Nair", &[]);
        world.add_browser(asha);
        world.add_phone(asha);
        world.sql(&format!(
            "UPDATE attendrix.notification_templates SET title = '{{{{ text }}}}', deep_link = 'https://a.example/{}'",
            "\"".repeat(480)
        ));
        let vars = json!({"text": format!("{}{}", "\"".repeat(900), "👩‍🎓".repeat(30)), "id": "\"".repeat(200)});
        world.notify(&[asha], "news", vars, &"k".repeat(200));
        world.wait_until_idle();
        let [push] = &world.standins.received(asha)[..] else { panic!("{channel} has none") };
        assert!(push.body.starts_with("\"\"\"") && push.body.ends_with("\"…"), "{push:?}");
    }
}
