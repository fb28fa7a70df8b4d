//! A class changes, and its students hear of it.

use attendrix_tests::{BATCH, SEMESTER, World};
use serde_json::json;

use crate::support::{Pushing, assert_says};

#[test]
fn cancelling_restoring_and_cancelling_again_each_reach_the_student() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let omar = world.add_student("Omar Example", &[&film]);
    let class = world.add_class(&algebra, 90);
    // A team's own keys must not use up those of the changes to come.
    for key in ["1", "change:1", "change:2"] {
        world.notify(&[asha], "summary_ready", json!({}), key);
    }
    world.wait_until_idle();
    for change in [
        "is_cancelled = true, cancellation_reason = 'Rain'",
        "is_cancelled = false",
        "is_cancelled = true",
        "is_cancelled = NULL",
        "venue = 'Room 2'",
    ] {
        world.change_class(class, change);
        world.wait_until_idle();
    }

    let pushes = world.pushes(asha).split_off(3);
    let kinds = Vec::from_iter(pushes.iter().map(|push| push.data["type"].as_str().unwrap()));
    let (off, on) = ("class_cancelled", "class_rescheduled");
    assert_eq!(kinds, [off, on, off, on, on]);
    assert_says(&pushes[0], &["Asha", "Algebra", "Reason: Rain"]);
    assert_says(&pushes[1], &["goes ahead after all"]);
    assert_says(&pushes[4], &["is now", "Room 2"]);
    for push in &pushes {
        assert_eq!(push.collapse_id, None);
        assert!((145 * 60..=150 * 60).contains(&push.ttl.unwrap()), "{push:?}");
    }
    assert!(world.pushes(omar).is_empty());
}

#[test]
fn a_rollback_an_idle_edit_the_past_and_a_semesters_load_send_nothing() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let film = world.add_course("Film");
    let asha = world.add_student("Asha Nair", &[&algebra, &film]);
    let future = world.add_class(&algebra, 600);
    let past = world.add_class(&algebra, -600);

    world.sql("BEGIN");
    world.cancel_class(future);
    world.notify(&[asha], "summary_ready", json!({}), "never");
    world.sql("ROLLBACK");
    world.change_class(future, "updated_at = now(), venue = 'Room 1 ', is_cancelled = NULL");
    world.move_class(past, 60);
    world.cancel_class(past);
    world.restore_class(past);
    world.add_extra_class(&algebra, -300);
    world.sql(&format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, is_extra_class, scheduled_start, scheduled_end)
         SELECT '{BATCH}', '{SEMESTER}', '{}', false, now() + n * interval '1 day', now() + n * interval '1 day' + '1 hour'
         FROM generate_series(1, 100) n",
        film.id
    ));
    world.wait_until_idle();
    assert_eq!(world.count("attendrix.notification_log"), 0);

    world.cancel_class(future);
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 1);
}

#[test]
fn one_statement_that_changes_many_classes_gives_each_student_one_push() {
    let world = World::builder().set("attendrix.bulk_delay", "0").start();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let [asha, ravi, mute] = [(); 3].map(|()| world.add_student("Asha Nair", &[&algebra, &film]));
    let omar = world.add_student("Omar Example", &[&film]);
    world.prefer(ravi, "notif_class_cancelled = false");
    world.prefer(mute, "notif_class_cancelled = false, notif_class_rescheduled = false");
    world.add_class(&film, 60);
    for day in 1..=30 {
        world.add_class(&algebra, day * 24 * 60);
    }
    world.wait_until_idle();
    world.add_past_classes(&algebra, 3);
    world.sql("UPDATE classes SET venue = 'Annexe', is_cancelled = scheduled_start > now() + interval '20 days'");
    world.wait_until_idle();

    let digest = world.only(asha, "timetable_changed");
    assert_says(&digest, &["31 of your classes", "10 cancelled", "21 moved", "\nFilm on "]);
    assert_says(&digest, &["\nEvery class of Algebra from "]);
    let without_cancellations = world.only(ravi, "timetable_changed");
    assert_says(&without_cancellations, &["21 of your classes"]);
    assert!(!without_cancellations.body.contains("cancelled"));
    assert_says(&world.only(omar, "class_rescheduled"), &["Film", "Annexe"]);
    world.assert_fate(mute, "timetable_changed", "switched_off");
    assert_eq!(world.standins.counts().onesignal.deliveries, 3);
}

#[test]
fn a_newer_notice_takes_the_place_of_an_unsent_older_one() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let omar = world.add_student("Omar Example", &[&film]);
    let class = world.add_class(&algebra, 600);
    world.add_class(&film, 600);
    world.add_class(&film, 900);
    world.pause_pushes();
    world.change_class(class, "venue = 'Room 2'");
    world.cancel_class(class);
    world.change_class(class, "is_cancelled = false, venue = 'Room 3'");
    for change in ["venue = 'Annexe'", "is_cancelled = true"] {
        world.sql(&format!("UPDATE classes SET {change} WHERE course_id = '{}'", film.id));
    }
    world.resume_pushes();
    world.wait_until_idle();

    assert_eq!(world.pushes(asha).len(), 1);
    assert_says(&world.only(asha, "class_rescheduled"), &["Room 3"]);
    assert_says(&world.only(omar, "timetable_changed"), &["2 cancelled"]);
    assert_eq!(world.count("attendrix.notification_log"), 2);
}

#[test]
fn a_moved_extra_class_is_new_only_to_those_who_had_not_heard_of_it() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let [asha, ben] = ["Asha Nair", "Ben Roy"].map(|name| world.add_student(name, &[&algebra]));
    world.sql(
        "INSERT INTO attendrix.notification_types (notification_type, quiet_hours)
         VALUES ('extra_class_added', 'hold')",
    );
    world.prefer(
        ben,
        "timezone = 'UTC', quiet_hours_enabled = true,
         quiet_hours_start = localtime(0) - interval '1 hour', quiet_hours_end = localtime(0) + interval '1 hour'",
    );
    let class = world.add_extra_class(&algebra, 600);
    world.wait_until_idle();
    assert!(world.pushes(ben).is_empty());

    world.prefer(ben, "quiet_hours_enabled = false");
    world.change_class(class, "venue = 'Room 2'");
    world.wait_until_idle();
    assert_says(&world.only(asha, "extra_class_added"), &["Room 1"]);
    assert_says(&world.only(asha, "class_rescheduled"), &["Room 2"]);
    assert_says(&world.only(ben, "extra_class_added"), &["Room 2"]);
    assert_eq!(world.pushes(ben).len(), 1);
}
