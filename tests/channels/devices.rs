//! Adding devices, and a student who has several.

use attendrix_standins::{Fault, Provider, Reply};
use attendrix_tests::eventually;
use serde_json::json;
use uuid::Uuid;

use crate::support::{Reaching, world};

#[test]
fn each_device_gets_it_once_though_one_must_be_tried_again() {
    let world = world("fcm, email");
    let asha = world.add_student("Asha Nair", &[]);
    let phones = [(); 3].map(|()| world.add_phone(asha));
    let busy = Fault::new(Provider::Fcm, Reply::new(500, "Oops"));
    let fault = world.standins.inject(busy.recipient(phones[1]["token"].as_str().unwrap()));
    world.tell(&[asha], "Hello");
    world.wait_for_fate(asha, "Hello", "accepted by FCM; another device has not had it");
    eventually("it has been tried again", || world.standins.fired(fault) > 1);
    world.standins.clear_faults();
    world.wait_until_idle();
    let mut reached: Vec<_> =
        world.standins.received(asha).iter().map(|one| json!({"token": one.device})).collect();
    reached.sort_by_key(|address| phones.iter().position(|phone| phone == address));
    assert_eq!((&reached[..], world.mails_to(asha).len()), (&phones[..], 0));
    assert_eq!(world.fate(asha, "Hello"), "accepted by fcm: accepted by FCM, for 3 devices");
    let counted =
        "SELECT sum(recipients)::bigint FROM attendrix_impl.tally WHERE outcome = 'accepted'";
    assert_eq!(world.value::<i64>(counted), 1);
}

#[test]
fn a_push_that_one_device_has_had_stays_accepted_and_is_not_passed_on() {
    let world = world("fcm, email");
    let asha = world.add_student("Asha Nair", &[]);
    let (_, flaky) = (world.add_phone(asha), world.add_phone(asha));
    let fault = Fault::new(Provider::Fcm, Reply::new(500, "Oops"));
    world.standins.inject(fault.recipient(flaky["token"].as_str().unwrap()));
    world.tell(&[asha], "One");
    world.wait_for_fate(asha, "One", "another device has not had it");
    world.prefer(asha, "notifications_enabled = false");
    world.wait_for_fate(
        asha,
        "One",
        "accepted by FCM; another device never had it: the student has switched off",
    );
    world.prefer(asha, "notifications_enabled = true");
    world.tell(&[asha], "Two");
    world.wait_for_fate(asha, "Two", "another device has not had it");
    world.sql("SELECT attendrix.remove_device(user_id, id) FROM attendrix.devices");
    world.wait_until_idle();
    assert_eq!(world.fate(asha, "Two"), "accepted by fcm: accepted by FCM");
    assert_eq!(world.heard(asha), ["fcm: One", "fcm: Two"]);
}

#[test]
fn a_browser_that_changes_hands_gets_nothing_more_of_its_last_owners() {
    let world = world("webpush, email");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let shared = world.add_browser(asha);
    world.standins.inject(Fault::new(Provider::WebPush, Reply::new(503, "Away")));
    world.tell(&[asha], "For Asha");
    world.wait_for_fate(asha, "For Asha", "it will be tried again");
    world.add_device(ravi, "WebPush", &shared);
    world.wait_for_fate(asha, "For Asha", "accepted by email");
    world.standins.clear_faults();
    world.tell(&[ravi], "For Ravi");
    world.wait_until_idle();
    // The stand-in still takes the browser for Asha's.
    assert_eq!(world.heard(asha), ["email: For Asha", "webpush: For Ravi"]);
    assert_eq!(world.column::<Uuid>("SELECT user_id FROM attendrix.devices"), [ravi]);
}

#[test]
fn a_person_keeps_their_newest_twenty_and_removes_only_their_own() {
    let world = world("fcm");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let add = |number: i32| world.add_device(asha, "fcm", &json!({"token": format!("t{number}")}));
    let ids: Vec<i64> = (0..20).map(add).collect();
    assert_eq!(add(0), ids[0]);
    let newest = add(20);
    let kept = world.column::<i64>("SELECT id FROM attendrix.devices ORDER BY id");
    assert_eq!(kept, [&ids[..1], &ids[2..], &[newest]].concat());
    let remove = |student| {
        world.value::<bool>(&format!("SELECT attendrix.remove_device('{student}', {newest})"))
    };
    assert_eq!([ravi, asha, asha].map(remove), [false, true, false]);
}

#[test]
fn a_bad_address_is_refused_with_its_cause_and_costs_no_good_device() {
    let world = world("webpush");
    let asha = world.add_student("Asha Nair", &[]);
    let good = world.add_browser(asha);
    let with = |pointer: &str, value: serde_json::Value| {
        let mut address = good.clone();
        *address.pointer_mut(pointer).unwrap() = value;
        format!("'{address}'")
    };
    for (channel, address, cause) in [
        (
            "webpush",
            with("/endpoint", json!("https://push.example.com/a")),
            "push.example.com:443 is not in attendrix.web_push_hosts",
        ),
        ("webpush", with("/keys/p256dh", json!("AAAA")), "keys.p256dh must be 65 bytes"),
        ("webpush", with("/keys", json!(null)), "no text \"keys.p256dh\""),
        ("webpush", "'[1]'".into(), "no text \"endpoint\""),
        ("fcm", format!("'{good}'"), "no text \"token\""),
        ("fcm", "jsonb_build_object('token', repeat('a', 9000000))".into(), "too large"),
        ("fcm", "(repeat('[', 500) || repeat(']', 500))::jsonb".into(), "too deep"),
        ("onesignal", "'{}'".into(), "channel must be fcm or webpush"),
    ] {
        let add = format!("SELECT attendrix.add_device('{asha}', '{channel}', {address})");
        world.assert_error(&add, "22023", cause);
    }
    world.assert_error(
        &format!("SELECT attendrix.add_device('{asha}', 'fcm', NULL)"),
        "22004",
        "address",
    );
    world.assert_error(
        "SELECT attendrix.add_device(gen_random_uuid(), 'fcm', '{}')",
        "P0002",
        "no student",
    );
    world.tell(&[asha], "Hello");
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["webpush: Hello"]);
}

#[test]
fn erasing_a_student_covers_their_devices_and_inbox() {
    let world = world("email, fcm");
    let students = world.add_students(30, &[]);
    let asha = students[0];
    world.add_phone(asha);
    world.add_phone(students[1]);
    world.tell(&[asha], "Hello");
    world.wait_until_idle();
    world.sql(&format!("SELECT attendrix.mark_read('{asha}')"));
    let held = || {
        let tables = ["device", "read_mark", "news_email_choice"];
        tables.map(|table| world.count(&format!("attendrix_impl.{table} WHERE user_id = '{asha}'")))
    };
    assert_eq!(held(), [1; 3]);
    world.sql(&format!("DELETE FROM users WHERE id = '{asha}'"));
    eventually("she is erased", || held() == [0; 3]);
    assert_eq!((world.inbox(asha).len(), world.count("attendrix.devices")), (0, 1));
}
