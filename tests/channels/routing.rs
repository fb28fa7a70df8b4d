//! A push is decided once, and goes by the first channel that can reach its student.

use attendrix_sandbox::CHANNELS;
use attendrix_tests::{OrFail, World, eventually, zone_where_it_is};
use serde_json::json;
use uuid::Uuid;

use crate::support::{ALL, Reaching, world, world_of};

/// Each is reached by no channel before the one of their place in [`ALL`].
pub fn one_for_each_channel(world: &World, courses: &[&attendrix_tests::Course]) -> Vec<Uuid> {
    let students = world.add_students(5, courses);
    let mut db = world.server.connect().or_fail();
    for (student, channel) in students.iter().zip(CHANNELS) {
        world.reach_first_by(&mut db, *student, channel).or_fail();
    }
    world.add_browser(students[0]);
    students
}

#[test]
fn with_every_other_default_a_cancellation_reaches_each_student_once_by_their_first_channel() {
    let rates = [
        ("fcm", "5000"),
        ("web_push", "2000"),
        ("webhook", "100"),
        ("email", "30"),
        ("push", "150"),
    ];
    // The sandbox lifts pacing.
    let paced = rates.iter().fold(World::builder().with_defaults(), |builder, (name, rate)| {
        builder.set(&format!("attendrix.{name}_rate"), rate)
    });
    let world = world_of(paced, ALL);
    assert_eq!(
        world.count("pg_settings WHERE name ~ '^attendrix.*_rate$' AND setting <> boot_val"),
        0
    );
    let algebra = world.add_course("Algebra");
    let students = one_for_each_channel(&world, &[&algebra]);
    let class = world.add_class(&algebra, 600);
    world.let_pass(10);
    world.cancel_class(class);
    world.let_pass(10);

    for (student, channel) in students.iter().zip(CHANNELS) {
        let (heard, inbox) = (world.heard(*student), world.inbox(*student));
        assert!(inbox.len() == 1 && inbox[0].contains("Algebra"), "{inbox:?}");
        assert_eq!(heard, [format!("{channel}: {}", inbox[0])]);
        let logged =
            "SELECT outcome || ' ' || channel FROM attendrix.notification_log WHERE user_id = $1";
        assert_eq!(world.value_with::<String>(logged, &[student]), format!("accepted {channel}"));
        assert!(world.finding(&format!("{channel} credentials")).starts_with("ok"));
        eventually("the worker has reported", || {
            world.finding(&format!("provider {channel}")).starts_with("ok: it last answered")
        });
        let count =
            format!(r#"provider="{channel}",type="class_cancelled",outcome="accepted"}} 1"#);
        assert!(world.value::<String>("SELECT attendrix.metrics()").contains(&count), "{count}");
    }
    assert_eq!(world.count("attendrix_impl.notice") + world.count("attendrix_impl.push_call"), 0);
}

#[test]
fn by_default_only_onesignal_is_used_and_shown() {
    let world = World::builder().with_defaults().start();
    let asha = world.add_student("Asha Nair", &[]);
    world.add_browser(asha);
    world.notify(&[asha], "urgent_announcement", json!({"title": "Rain", "body": "Stay in"}), "a");
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["onesignal: Stay in"]);
    assert_eq!(world.fate(asha, "a"), "accepted by onesignal: accepted by OneSignal");
    let shown = "SELECT provider FROM attendrix.providers WHERE worker = 'notify'";
    assert_eq!(world.column::<String>(shown), ["onesignal"]);
    assert!(world.finding("channels").contains("devices for webpush, which is not in use"));
}

#[test]
fn dead_devices_are_removed_and_the_same_words_go_by_the_next_channel() {
    let world = world(ALL);
    let asha = world.add_student("Asha Nair", &[]);
    world.standins.fcm().refuse(&world.add_phone(asha), "UNREGISTERED");
    world.add_device(asha, "fcm", &json!({"token": "never-issued"}));
    world.standins.push_service().unsubscribe(&world.add_browser(asha));
    world.set("attendrix.push_cap", "1");
    world.tell(&[asha], "Hello");
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["email: Hello"]);
    assert_eq!(world.fate(asha, "Hello"), "accepted by email: accepted by the mail server");
    assert_eq!(world.count("attendrix.devices"), 0);
}

#[test]
fn when_no_channel_has_a_live_address_the_log_says_so() {
    let world = world("onesignal, webpush");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    [asha, ravi].iter().for_each(|student| world.standins.onesignal().unsubscribe(student));
    world.standins.push_service().unsubscribe(&world.add_browser(ravi));
    world.tell(&[asha, ravi], "Hello");
    world.wait_until_idle();
    assert_eq!(world.fate(asha, "Hello"), "no_device: no subscribed device");
    assert!(world.fate(ravi, "Hello").starts_with(
        "no_device: no subscribed device: the push service at 127.0.0.1 answered 410"
    ));
    assert_eq!([world.inbox(asha), world.inbox(ravi)], [["Hello"]; 2]);
}

#[test]
fn those_whom_a_shared_call_skips_are_passed_on_and_then_asked_about_alone() {
    let world = world("onesignal, email");
    let students = world.add_students(3, &[]);
    world.standins.onesignal().unsubscribe(students[1]);
    world.standins.onesignal().unsubscribe_partly(students[2]);
    for text in ["One", "Two"] {
        world.tell(&students, text);
        world.wait_until_idle();
    }
    assert_eq!(world.heard(students[0]), ["onesignal: One", "onesignal: Two"]);
    assert_eq!(world.heard(students[1]), ["email: One", "email: Two"]);
    // A shared call does not say that a third device was reached.
    assert_eq!(world.heard(students[2]), ["email: One", "onesignal: One", "onesignal: Two"]);
}

#[test]
fn a_type_narrows_the_channels_and_no_reminder_is_mailed() {
    let world = world("email, webhook");
    let asha = world.add_student("Asha Nair", &[]);
    world.want_overviews(asha);
    let narrow = |kind: &str, channels: &str| {
        format!(
            "INSERT INTO attendrix.notification_types (notification_type, channels) VALUES ('{kind}', '{channels}')
             ON CONFLICT (notification_type) DO UPDATE SET channels = excluded.channels"
        )
    };
    world.sql(&narrow("news", "{FCM, Webhook}"));
    world.sql(&narrow("alarm", "{}"));
    world.sql(&narrow("daily_brief", "{email}"));
    world.assert_error(&narrow("news", "{sms}"), "22023", "no channel \"sms\"");
    world.tell(&[asha], "Hello");
    world.notify(&[asha], "alarm", json!({"text": "Quiet"}), "alarm");
    let routine =
        ["class_reminder", "exam_reminder", "task_due_soon", "mess_reminder", "weekly_summary"];
    for kind in routine.into_iter().chain(["daily_brief", "summary_ready"]) {
        world.notify(&[asha], kind, json!({}), kind);
    }
    world.wait_until_idle();
    assert_eq!(world.mails_to(asha).len(), 0);
    for kind in routine.into_iter().chain(["Hello", "summary_ready"]) {
        assert!(world.fate(asha, kind).starts_with("accepted by webhook"), "{kind}");
    }
    for key in ["alarm", "daily_brief"] {
        assert_eq!(world.fate(asha, key), "no_device: no subscribed device");
    }
    world.assert_error(
        "ALTER SYSTEM SET attendrix.channels = 'pigeon'",
        "22023",
        "attendrix.channels",
    );
}

#[test]
fn switches_quiet_hours_the_cap_and_dedup_keys_hold_by_every_channel() {
    let world = world(ALL);
    world.set("attendrix.push_cap", "2");
    let students = one_for_each_channel(&world, &[]);
    let fates_are = |key: &str, words: &str| {
        world.tell(&students, key);
        students.iter().for_each(|student| world.wait_for_fate(*student, key, words));
    };
    let prefer = |choice: &str| students.iter().for_each(|student| world.prefer(*student, choice));
    prefer("notifications_enabled = false");
    fates_are("Off", "switched_off");
    prefer("notifications_enabled = true");
    for key in ["One", "One", "Two"] {
        fates_are(key, "accepted");
    }
    fates_are("Three", "held: capped");
    let zone = zone_where_it_is(2);
    prefer(&format!(
        "timezone = '{zone}', quiet_hours_enabled = true, quiet_hours_start = '22:00', quiet_hours_end = '07:00'"
    ));
    fates_are("Late", "held: quiet hours");
    for (student, channel) in students.iter().zip(CHANNELS) {
        assert_eq!(world.heard(*student), [format!("{channel}: One"), format!("{channel}: Two")]);
    }
}

#[test]
fn doctor_warns_of_a_channel_behind_the_webhook() {
    assert!(
        world("webhook, fcm").finding("channels").starts_with("warning: the webhook takes every")
    );
}
