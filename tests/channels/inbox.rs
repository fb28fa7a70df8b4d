//! The inbox and its read marks.

use attendrix_tests::{OrFail, World, zone_where_it_is};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::support::{Reaching, world, world_of};

#[test]
fn with_no_channel_and_no_secrets_it_has_the_news_with_its_changes_and_no_reminder() {
    let world = world_of(World::builder().with_defaults(), "");
    world.write_secrets("").or_fail();
    let algebra = world.add_course("Algebra");
    let [asha, ravi] = world.add_students(2, &[&algebra])[..] else { panic!() };
    world.prefer(ravi, "notif_class_cancelled = false");
    world.add_class(&algebra, 5);
    let class = world.add_class(&algebra, 600);
    world.let_pass(10);
    world.cancel_class(class);
    world.let_pass(10);
    world.sql("SELECT attendrix.evaluate_notifications()");
    world.wait_until_idle();

    assert_eq!(world.count("attendrix.notification_log WHERE notification_type = 'class_reminder' AND body IS NOT NULL"), 2);
    let entry: Value =
        world.value(&format!("SELECT to_jsonb(entry) FROM attendrix.inbox('{asha}') entry"));
    assert_eq!(
        (&entry["notification_type"], &entry["read_at"]),
        (&json!("class_cancelled"), &json!(null))
    );
    let [change] = &entry["changes"].as_array().unwrap()[..] else { panic!("{entry}") };
    assert_eq!(
        [&change["change"], &change["old_venue"], &change["id"]],
        [&json!("cancelled"), &json!("Room 1"), &json!(class)]
    );
    assert_eq!(
        world.fate(asha, entry["dedup_key"].as_str().unwrap()),
        "no_device: no channel is in use"
    );
    assert_eq!(world.inbox(ravi), [""; 0]);
    assert_eq!(
        world.count("attendrix.doctor() WHERE status = 'error' AND name ~ 'credentials|channel'"),
        0
    );
    // She may have read it, so she hears that it is back on.
    world.restore_class(class);
    world.let_pass(10);
    let newest =
        format!("SELECT changes -> 0 ->> 'change' FROM attendrix.inbox('{asha}', most => 1)");
    assert_eq!(world.value::<String>(&newest), "restored");
}

#[test]
fn pages_skip_and_repeat_nothing_even_of_one_instant() {
    let world = world("");
    let asha = world.add_student("Asha Nair", &[]);
    world.sql(&format!(
        "SELECT attendrix.notify('{{{asha}}}', 'news', jsonb_build_object('text', n), n::text) FROM generate_series(100, 222) n"
    ));
    world.wait_until_idle();
    assert_eq!(world.inbox(asha).len(), 50);
    let (mut before, mut seen) = (None::<DateTime<Utc>>, Vec::<String>::new());
    loop {
        let page = world.rows("SELECT at, body FROM attendrix.inbox($1, $2, 7)", &[&asha, &before]);
        let Some(last) = page.last() else { break };
        before = last.get(0);
        seen.extend(page.iter().map(|row| row.get::<_, String>(1)));
    }
    assert_eq!(seen, Vec::from_iter((100..=222).rev().map(|n| n.to_string())));
    world.assert_error(
        &format!("SELECT attendrix.inbox('{asha}', most => 0)"),
        "22023",
        "from 1 to 1000",
    );
}

#[test]
fn marks_are_each_students_own_and_last_as_long_as_the_log() {
    let world = world("onesignal");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    ["a", "b", "c"].iter().for_each(|text| world.tell(&[asha, ravi], text));
    world.wait_until_idle();
    let mark = |key: Option<&str>| {
        world.value_with::<i64>("SELECT attendrix.mark_read($1, $2)", &[&asha, &key])
    };
    let unread =
        |student| world.count(&format!("attendrix.inbox('{student}') WHERE read_at IS NULL"));
    assert_eq!([Some("b"), Some("b"), Some("none")].map(mark), [1, 0, 0]);
    assert_eq!([asha, ravi].map(unread), [2, 3]);
    assert_eq!((mark(None), [asha, ravi].map(unread)), (2, [0, 3]));

    world.sql("SELECT attendrix.prune()");
    assert_eq!((world.inbox(asha).len(), unread(asha)), (3, 0));
    world.sql("UPDATE attendrix.notification_log SET expires_at = now() - interval '31 days'; SELECT attendrix.prune()");
    assert_eq!((world.inbox(asha).len(), world.count("attendrix_impl.read_mark")), (0, 0));
}

#[test]
fn what_quiet_hours_or_the_cap_drop_is_there_too() {
    let world = world("onesignal");
    world.set("attendrix.push_cap", "1");
    world.sql("UPDATE attendrix.notification_types SET lifetime = '5 minutes'");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let zone = zone_where_it_is(2);
    world.prefer(ravi, &format!("timezone = '{zone}', quiet_hours_enabled = true, quiet_hours_start = '22:00', quiet_hours_end = '07:00'"));
    for text in ["One", "Two"] {
        world.tell(&[asha, ravi], text);
        world.wait_until_idle();
    }
    assert!(
        world.fate(asha, "Two").starts_with("capped")
            && world.fate(ravi, "Two").starts_with("quiet_hours")
    );
    assert_eq!([world.inbox(asha), world.inbox(ravi)], [["Two", "One"]; 2]);
}
