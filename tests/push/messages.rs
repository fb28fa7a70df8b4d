//! `notify`, and the same message sent with plain PGMQ.

use attendrix_tests::{World, eventually};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::support::{Pushing, assert_says};

fn send(world: &World, message: &Value) {
    world.rows("SELECT pgmq.send('notification_queue', $1::jsonb)", &[message]);
}

#[test]
fn a_plain_pgmq_message_is_pushed_and_each_student_gets_a_key_once() {
    let world = World::new().with_own_types();
    let [asha, ravi] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[]));
    let loud = asha.to_string().to_uppercase();
    send(
        &world,
        &json!({"v": 1, "user_ids": [asha, loud], "notification_type": " News\n", "vars": {"text": "First"}, "dedup_key": "k"}),
    );
    world.wait_until_idle();
    send(
        &world,
        &json!({"user_ids": [asha, ravi], "notification_type": "news", "vars": {"text": "Second"}, "dedup_key": "k"}),
    );
    send(&world, &json!({"user_ids": [], "notification_type": "news", "dedup_key": "nobody"}));
    world.wait_until_idle();
    assert_eq!(world.bodies(asha), ["First"]);
    assert_eq!(world.bodies(ravi), ["Second"]);
    world.assert_fate(asha, "news", "duplicate: duplicate: 2 more");

    // Equal words under two keys are two pushes, and neither replaces the other on the phone.
    world.sql("BEGIN");
    ["a", "b"].iter().for_each(|key| world.notify(&[ravi], "alarm", json!({"text": "Twice"}), key));
    world.sql("COMMIT");
    world.wait_until_idle();
    let alarms = world.got(ravi, "alarm");
    assert_eq!(Vec::from_iter(alarms.iter().map(|push| &push.collapse_id)), [&None, &None]);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_message_may_be_delayed_and_a_reminder_that_names_a_class_is_checked_against_it() {
    let world = World::new().with_own_types();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let later: DateTime<Utc> = world.value("SELECT now() + interval '2 seconds'");
    world.rows(
        "SELECT FROM attendrix.notify($1, 'news', '{\"text\": \"Later\"}', 'k', $2)",
        &[&vec![asha], &later],
    );
    eventually("it has come", || !world.pushes(asha).is_empty());
    assert!(DateTime::<Utc>::from(world.only(asha, "news").arrived) >= later);

    let (stands, cancelled) = (world.add_class(&algebra, 30), world.add_class(&algebra, 40));
    world.cancel_class(cancelled);
    for class in [stands, cancelled] {
        world.notify(&[asha], "class_reminder", json!({"class_id": class}), &class.to_string());
    }
    world.wait_until_idle();
    assert_says(&world.only(asha, "class_reminder"), &["Algebra", "Room 1"]);
    world.assert_fate(asha, "class_reminder", "obsolete: the class was cancelled");
}

#[test]
fn what_notify_refuses_becomes_a_dead_letter_with_the_same_reason_through_the_queue() {
    let world = World::new().with_own_types();
    let asha = world.add_student("Asha Nair", &[]);
    let good = json!({"user_ids": [asha], "notification_type": "news", "vars": {"text": "Good"}, "dedup_key": "k"});
    let cases = [
        ("notification_type", json!("fire_drill"), "unknown notification type \"fire_drill\""),
        ("dedup_key", json!(null), "dedup_key is missing"),
        ("dedup_key", json!(" "), "dedup_key is missing"),
        (
            "dedup_key",
            json!("k".repeat(201)),
            "dedup_key is too long: 201 bytes, and the limit is 200",
        ),
        (
            "vars",
            json!({"text": "x".repeat(4086)}),
            "vars is too large: 4097 bytes, and the limit is 4096",
        ),
    ];
    for (field, value, reason) in &cases {
        let mut message = good.clone();
        message[field] = value.clone();
        let call = format!(
            "SELECT attendrix.notify(user_ids, notification_type, vars, dedup_key)
             FROM jsonb_to_record('{message}') m (user_ids uuid[], notification_type text, vars jsonb, dedup_key text)"
        );
        world.assert_error(&call, "22023", reason);
        send(&world, &message);
    }
    let unreadable = [
        json!("hello"),
        json!({"user_id": asha, "notification_type": "news", "dedup_key": "k"}),
        json!({"user_ids": [asha, "1"], "notification_type": "news", "dedup_key": "k"}),
        json!({"user_ids": [asha], "notification_type": "news", "vars": [], "dedup_key": "k"}),
    ];
    unreadable.iter().for_each(|message| send(&world, message));
    send(&world, &good);
    world.wait_until_idle();

    assert_eq!(world.bodies(asha), ["Good"]);
    let reasons: Vec<String> = world.column("SELECT reason FROM attendrix.dead_letters");
    for (_, _, reason) in &cases {
        assert!(reasons.iter().any(|given| given == reason), "{reason} is not in {reasons:#?}");
    }
    assert_eq!(reasons.iter().filter(|reason| reason.contains("cannot be parsed")).count(), 4);
    assert_eq!(world.count("pgmq.a_notification_queue"), 9);
    world.assert_fate(asha, "fire_drill", "failed: failed: unknown notification type");

    for (arguments, words) in [
        ("NULL, 'news', '{}', 'k'", "user_ids must be a list"),
        ("'{NULL}', 'news', '{}', 'k'", "must not hold a NULL"),
        ("'{}', NULL, '{}', 'k'", "unknown notification type"),
        ("'{}', 'news', '[]', 'k'", "vars must be a JSON object"),
        ("'{}', 'news', '{}', 'k', 'infinity'", "not_before must be finite"),
        ("array_fill(gen_random_uuid(), '{200001}'), 'news', '{}', 'k'", "the limit is 200000"),
    ] {
        world.assert_error(&format!("SELECT attendrix.notify({arguments})"), "22023", words);
    }
}
