//! An outage waits, and holds up no other channel.

use attendrix_standins::{Effect, Fault, Provider, Reply};
use attendrix_tests::{OrFail, Shutdown, World, eventually};
use serde_json::json;

use crate::routing::one_for_each_channel;
use crate::support::{ALL, Reaching, world, world_of};

const PROVIDERS: [Provider; 5] =
    [Provider::Fcm, Provider::WebPush, Provider::Mail, Provider::OneSignal, Provider::Webhook];

#[test]
fn each_channel_may_fail_or_hang_while_the_others_go_on() {
    let world = world_of(World::builder().set("attendrix.push_concurrency", "2"), ALL);
    let students = one_for_each_channel(&world, &[]);
    let mut told = 0;
    for (down, provider) in PROVIDERS.into_iter().enumerate() {
        let away = Reply::new(if provider == Provider::Mail { 421 } else { 503 }, "Away");
        for effect in [Effect::Hang, away.into()] {
            let fault = world.standins.inject(Fault::new(provider, effect));
            // More than all the threads, and all the room ahead of them.
            (0..25).for_each(|number| world.tell(&students, &format!("{}", told + number)));
            told += 25;
            // Only OneSignal can say that the last student is not its own.
            let is_held = |at: usize| at == down || (at, provider) == (4, Provider::OneSignal);
            for (at, student) in students.iter().enumerate() {
                eventually("it is in the inbox", || {
                    world.count(&format!("attendrix.inbox('{student}', most => 1000)"))
                        == told as i64
                });
                eventually("the others have it", || {
                    is_held(at) || world.heard(*student).len() == told
                });
            }
            assert_eq!(world.heard(students[down]).len(), told - 25, "{provider:?}");
            world.standins.clear_fault(fault);
            world.wait_until_idle();
        }
    }
    assert!(students.iter().all(|student| world.heard(*student).len() == told));
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn a_channel_that_is_not_set_up_keeps_its_pushes_until_it_is_fixed_or_taken_out() {
    let world = world("webpush, webhook");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    world.add_browser(asha);
    world.set_secret("VAPID_PRIVATE_KEY", Some(attendrix_standins::VAPID_PUBLIC_KEY)).or_fail();
    world.terminate_worker("notify");
    world.tell(&[asha, ravi], "One");
    world.wait_for_fate(ravi, "One", "accepted");
    assert_eq!(world.fate(asha, "One"), "sending by webpush: on its way to the push service");
    assert!(world.finding("webpush credentials").starts_with("error: VAPID_PRIVATE_KEY must be"));
    world.sql("UPDATE attendrix_impl.push_call SET frozen_at = frozen_at - interval '2 minutes'");
    assert!(world.finding("channel webpush").starts_with("warning: 1 pushes have waited"));
    world.set_secret("VAPID_PRIVATE_KEY", Some(attendrix_standins::VAPID_PRIVATE_KEY)).or_fail();
    world.wait_until_idle();

    world.set_secret("VAPID_PRIVATE_KEY", None).or_fail();
    world.terminate_worker("notify");
    for text in ["Two", "Stale"] {
        world.tell(&[asha], text);
        world.wait_for_fate(asha, text, "sending");
    }
    world
        .sql("UPDATE attendrix_impl.push_call SET expires_at = now() WHERE dedup_keys = '{Stale}'");
    world.wait_for_fate(asha, "Stale", "expired");
    assert_eq!(world.fate(asha, "Stale"), "expired by webpush: it expired before it could be sent");
    world.set("attendrix.channels", "webhook");
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["webhook: Two", "webpush: One"]);
}

#[test]
fn a_retry_after_a_lost_reply_carries_the_same_tag_or_id() {
    let world = world(ALL);
    let students = one_for_each_channel(&world, &[]);
    for provider in PROVIDERS {
        let fault = Fault::new(provider, Effect::DropAfter).times(1);
        // Not its request for a token.
        world.standins.inject(fault.after((provider == Provider::Fcm).into()));
    }
    world.tell(&students, "Hello");
    world.wait_until_idle();
    for student in &students[..2] {
        let [first, second] = &world.standins.received(student)[..] else { panic!() };
        assert!(first.tag == second.tag && !first.tag.is_empty());
    }
    let [first, second] = &world.mails_to(students[2])[..] else { panic!() };
    assert_eq!(first.message_id, second.message_id);
    assert_eq!(world.heard(students[3]), ["onesignal: Hello"]);
    assert_eq!(world.heard(students[4]), ["webhook: Hello"]);
    assert_eq!(world.standins.receiver().replays(), 1);
}

#[test]
fn after_a_crash_a_channel_that_is_down_does_not_keep_the_others_waiting() {
    let world = world("fcm, webhook");
    world.set("attendrix.max_wait", "1h");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    world.add_phone(asha);
    let hang = world.standins.inject(Fault::new(Provider::Fcm, Effect::Hang));
    (0..40).for_each(|number| world.tell(&[asha], &number.to_string()));
    eventually("all are claimed", || world.count("attendrix_impl.push_call WHERE claimed") == 40);
    world.expect_crash();
    world.standins.inject(Fault::new(Provider::Fcm, Reply::new(503, "Away")));
    world.server.stop(Shutdown::Immediate).or_fail();
    world.standins.clear_fault(hang);
    world.server.start().or_fail();
    world.notify(&[ravi], "alarm", json!({"text": "Hello"}), "a");
    world.wait_for_fate(ravi, "a", "accepted by webhook");
}

#[test]
fn news_that_is_overtaken_while_its_channel_is_down_is_never_sent() {
    let world = world("webpush, email");
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_browser(asha);
    let class = world.add_class(&algebra, 600);
    world.standins.inject(Fault::new(Provider::WebPush, Reply::new(503, "Away")));
    for room in ["Room 2", "Room 3"] {
        world.change_class(class, &format!("venue = '{room}'"));
        eventually("it is in the inbox", || world.inbox(asha).concat().contains(room));
    }
    world.standins.clear_faults();
    world.wait_until_idle();
    let heard = world.heard(asha);
    assert!(heard.len() == 1 && heard[0].contains("Room 3"), "{heard:?}");
    assert_eq!(world.inbox(asha).len(), 1);
}

#[test]
fn a_row_whose_call_has_not_marked_it_is_decided_only_once_however_the_worker_ends() {
    let world = world("onesignal");
    let students = world.add_students(40, &[]);
    world.expect_crash();
    for round in 0..6 {
        let hang = world.standins.inject(Fault::onesignal(Effect::HangAfter));
        let before = world.standins.counts().onesignal.calls;
        world.tell(&students, &round.to_string());
        eventually("the call is made", || world.standins.counts().onesignal.calls > before);
        // Each brings a turn while the rows are still due.
        world.notify(&students[..1], "news", json!({"text": "Other"}), &format!("other {round}"));
        match round % 3 {
            0 => world.server.restart(Shutdown::Immediate).or_fail(),
            1 => world.server.reload().or_fail(),
            _ => world.terminate_worker("notify"),
        }
        world.standins.clear_fault(hang);
        world.wait_until_idle();
    }
    let all: Vec<_> = (0..6).map(|round| format!("onesignal: {round}")).collect();
    assert!(students[1..].iter().all(|student| world.heard(*student) == all));
    assert_eq!(
        world.count("attendrix.notification_log WHERE outcome <> 'accepted' OR body IS NULL"),
        0
    );
}
