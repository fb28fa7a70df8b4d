//! Work that cannot be done is set aside with its reason.

use attendrix_standins::{Fault, GoogleError, Reply, Route};
use attendrix_tests::{World, eventually};
use serde_json::Value;

use crate::support::Workers;

#[test]
fn a_message_that_cannot_be_parsed_is_archived_at_once_with_its_reason() {
    let world = World::new();
    let class = world.connected_class_of(1);
    let nested = format!("'{}{}'", "[".repeat(200), "]".repeat(200));
    let messages = [
        ("NULL", "not a JSON object"),
        ("'\"sync everyone\"'", "not a JSON object"),
        ("'[1, 2]'", "not a JSON object"),
        ("'{}'", "cannot be parsed"),
        (r#"'{"user_id": 42, "job": 42}'"#, "cannot be parsed"),
        (r#"'{"user_id": "asha", "user_ids": ["asha"]}'"#, "cannot be parsed"),
        (r#"'{"v": 2, "everyone": true}'"#, "format version 2"),
        (r#"'{"v": 1, "size": 1e999}'"#, "cannot be parsed"),
        (&nested, "cannot be parsed"),
        ("to_jsonb(repeat('x', 17000000))", "too large"),
    ];
    for queue in ["gcal_sync_queue", "notification_queue", "scheduled_job_queue"] {
        let send = |(message, _): &(&str, &str)| -> i64 {
            world.value(&format!("SELECT pgmq.send('{queue}', ({message})::jsonb)"))
        };
        for (id, (message, words)) in messages.each_ref().map(send).into_iter().zip(messages) {
            let archived = format!("pgmq.a_{queue} WHERE msg_id = {id}");
            eventually(&format!("{message} is archived"), || world.count(&archived) == 1);
            let reason: String = world.value(&format!(
                "SELECT reason FROM attendrix.dead_letters WHERE queue = '{queue}' AND msg_id = {id}"
            ));
            assert!(reason.contains(words), "{message} on {queue}: {reason}");
            assert_eq!(world.count(&format!("{archived} AND read_ct <= 1")), 1);
        }
    }
    world.cancel_class(class.id);
    world.wait_until_idle();
    world.assert_told_once(&class.students, "Algebra");
    world.assert_calendars_match_timetable();
}

#[test]
fn each_failure_waits_longer_and_the_fifth_makes_a_dead_letter() {
    let world = World::builder().set("attendrix.max_backoff", "1h").start();
    let class = world.class_of(2);
    let asha = class.students[0];
    let refusal = Fault::google(GoogleError::invalid("No calendars today"));
    let account = attendrix_sandbox::example::refresh_token(asha);
    let refusal = world.standins.inject(refusal.route(Route::CalendarInsert).account(account));
    world.connect_everyone();

    for (failed, backoff) in [(1, 120.0), (2, 240.0), (3, 480.0), (4, 960.0)] {
        eventually("it has failed again", || world.attempts_spent() == failed);
        let hidden: f64 = world.value(&format!(
            "SELECT date_part('epoch', due_at - now()) FROM attendrix.jobs WHERE subject = '{asha}'"
        ));
        assert!((backoff - 30.0..=backoff * 1.25).contains(&hidden), "{failed}: {hidden}");
        world
            .sql(&format!("UPDATE attendrix_impl.job SET due_at = now() WHERE subject = '{asha}'"));
    }
    world.wait_until_idle();
    assert_eq!(world.standins.fired(refusal), 5);
    let reason: String =
        world.value("SELECT reason FROM attendrix.dead_letters WHERE attempts = 5");
    assert!(reason.contains("No calendars today"), "{reason}");
    let archived: Value = world.value("SELECT message FROM pgmq.a_gcal_sync_queue");
    assert_eq!(archived, serde_json::json!({"v": 1, "user_id": asha}));
    world.assert_calendars_match_timetable_except(&[asha]);
}

#[test]
fn a_push_that_alone_gets_a_500_is_given_up_even_if_the_body_is_not_text() {
    let world = World::builder()
        .set("attendrix.max_backoff", "50ms")
        .set("attendrix.max_wait", "50ms")
        .start();
    let class = world.class_of(2);
    let (asha, ben) = (class.students[0], class.students[1]);
    let body = &b"oops \xff\xfe\x00 \\u0000 \xc3\x28\r\n\x1b[2J"[..];
    world.standins.inject(Fault::onesignal(Reply::new(500, body)).recipient(asha));
    world.tell(&[asha], "Botany");

    let mut others = 0;
    eventually("it is given up while another student is served", || {
        if world.pushes(ben).len() == others {
            others += 1;
            world.tell(&[ben], &format!("Course {others}"));
        }
        world.count("attendrix.dead_letters") == 1
    });
    let reason: String =
        world.value("SELECT reason FROM attendrix.dead_letters WHERE attempts = 5");
    assert!(reason.contains("500: oops") && !reason.contains(char::is_control), "{reason:?}");
    let failed =
        format!("attendrix.notification_log WHERE user_id = '{asha}' AND outcome = 'failed'");
    assert_eq!(world.count(&failed), 1);
}
