//! Class reminders leave on time, once, and only for a class that stands.

use attendrix_tests::{World, eventually, eventually_within};
use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use crate::support::{Pushing, assert_says};

const REMINDER: &str = "class_reminder";

fn start_of(world: &World, class: Uuid) -> DateTime<Utc> {
    world.value_with("SELECT scheduled_start FROM classes WHERE class_id = $1", &[&class])
}

#[test]
fn a_reminder_leaves_at_its_own_second_with_no_further_tick_or_poll() {
    let world = World::builder()
        .set("attendrix.poll_interval", "60s")
        .set("attendrix.lease_ttl", "1h")
        .start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 10);
    let later = "scheduled_start = now() + interval '10 minutes 4 seconds'";
    world.change_class(class, later);
    world.tick();

    let half_a_poll = std::time::Duration::from_secs(30);
    eventually_within(half_a_poll, "it has come", || !world.got(asha, REMINDER).is_empty());
    let push = world.only(asha, REMINDER);
    assert!(
        DateTime::<Utc>::from(push.arrived) >= start_of(&world, class) - TimeDelta::minutes(10)
    );
    assert_says(&push, &["Asha", "Algebra", "in 10 minutes", "Room 1"]);
    assert_eq!(push.data["id"], class.to_string());
    assert_eq!(push.priority, Some(10));
    assert!((560..=600).contains(&push.ttl.unwrap()), "it must not outlive the class's start");
}

#[test]
fn each_student_is_reminded_at_their_own_lead_and_only_of_their_own_group() {
    let world = World::new();
    let (algebra, other) = (world.add_course("Algebra"), world.add_course("Film"));
    let class = world.add_lab(&algebra, "L1", 600);
    let leads =
        [("5", 5), ("10", 10), ("15", 15), ("30", 30), ("NULL", 10), ("-3", 1), ("2147483647", 60)];
    let students = world.add_students(leads.len(), &[&algebra]);
    let outsider = world.add_student("Omar Example", &[&other]);
    world.sql("UPDATE users SET lab_group = 'L1'");
    let other_group = world.add_student("Lena Example", &[&algebra]);
    for (student, (preference, _)) in students.iter().zip(leads) {
        world.prefer(*student, &format!("notif_reminder_minutes = {preference}"));
    }

    let start = start_of(&world, class);
    for minutes_before in (0..70).rev() {
        let at = start - TimeDelta::minutes(minutes_before);
        world.rows("SELECT attendrix.evaluate_notifications($1)", &[&at]);
    }
    let due = |student: Uuid| -> Vec<DateTime<Utc>> {
        world.column(&format!(
            "SELECT due_at FROM attendrix.notification_log WHERE user_id = '{student}' AND notification_type = '{REMINDER}'"
        ))
    };
    for (student, (_, minutes)) in students.iter().zip(leads) {
        assert_eq!(due(*student), [start - TimeDelta::minutes(minutes)]);
    }
    assert!(due(outsider).is_empty() && due(other_group).is_empty());
}

#[test]
fn lost_late_and_repeated_ticks_give_one_reminder_of_each_class_that_is_still_ahead() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let soon = world.add_class(&algebra, 5);
    let _begun = world.add_class(&algebra, -1);
    let _tomorrow = world.add_class(&algebra, 24 * 60);
    world.cancel_class(world.add_class(&algebra, 6));

    for late_by in ["0", "0", "5 minutes", "1 hour", "30 days", "0"] {
        world
            .sql(&format!("SELECT attendrix.evaluate_notifications(now() - interval '{late_by}')"));
        world.wait_until_idle();
    }
    let push = world.only(asha, REMINDER);
    assert_eq!(push.data["id"], soon.to_string());
    assert!(push.body.contains("in 5 minutes") || push.body.contains("in 4 minutes"), "{push:?}");
    world.assert_fate(asha, REMINDER, "expired: the class had already begun");

    for at in ["NULL", "'infinity'"] {
        let call = format!("SELECT attendrix.evaluate_notifications({at})");
        world.assert_error(&call, "22023", "at must be a finite instant");
    }
}

#[test]
fn while_reminders_wait_those_that_no_longer_hold_are_skipped_with_reasons() {
    let world = World::new();
    let [stays, cancelled, begins, moved, deleted, dropped] = [(); 6].map(|()| {
        let course = world.add_course("Algebra");
        (world.add_student("Asha Nair", &[&course]), world.add_class(&course, 9), course)
    });
    let leaver = world.add_student("Ravi Menon", &[&stays.2]);
    world.pause_pushes();
    world.tick();

    world.rows("DELETE FROM users WHERE id = $1", &[&leaver]);
    world.cancel_class(cancelled.1);
    world.move_class(moved.1, 120);
    world.rows("DELETE FROM classes WHERE class_id = $1", &[&deleted.1]);
    world.enrol(dropped.0, &[]);
    world.change_class(stays.1, "venue = 'Room 2'");
    world.change_class(begins.1, "scheduled_start = now() + interval '1 second'");
    world.sql("SELECT attendrix.evaluate_notifications(now() - interval '1 minute')");
    eventually("a class has begun", || start_of(&world, begins.1) < Utc::now());
    world.resume_pushes();
    world.wait_until_idle();

    assert_says(&world.only(stays.0, REMINDER), &["Room 2"]);
    assert!(world.pushes(leaver).is_empty());
    for (student, fate) in [
        (cancelled.0, "obsolete: the class was cancelled"),
        (begins.0, "expired: the class had already begun"),
        (moved.0, "obsolete: the class was moved"),
        (deleted.0, "obsolete: the class was deleted"),
        (dropped.0, "obsolete: the student no longer attends"),
    ] {
        assert!(world.got(student, REMINDER).is_empty(), "{fate}");
        world.assert_fate(student, REMINDER, fate);
    }

    // A class that comes back, or comes near again, is reminded of after all.
    world.restore_class(cancelled.1);
    world.move_class(moved.1, -121);
    world.tick();
    world.wait_until_idle();
    world.only(cancelled.0, REMINDER);
    world.only(moved.0, REMINDER);
}

#[test]
#[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
fn pg_cron_runs_the_tick() {
    let world = World::builder().with_cron().start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_class(&algebra, 9);
    let two_ticks = std::time::Duration::from_secs(150);
    eventually_within(two_ticks, "the reminder has come", || world.got(asha, REMINDER).len() == 1);
}
