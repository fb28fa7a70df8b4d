//! Quiet hours let a push through, drop it or hold it, as its type says.

use attendrix_standins::{Fault, OneSignal};
use attendrix_tests::{World, eventually};
use chrono::{DateTime, Utc};

use crate::support::Pushing;

#[test]
fn in_quiet_hours_each_type_bypasses_is_dropped_or_is_held() {
    let world = World::new().with_own_types();
    world.sql("UPDATE attendrix.notification_types SET quiet_hours = ' Drop' WHERE notification_type = 'alarm'");
    let algebra = world.add_course("Algebra");
    let [asha, awake] =
        ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[&algebra]));
    world.want_overviews(asha);
    world.want_overviews(awake);
    world.prefer(asha, "timezone = 'America/La_Paz'");
    world.quiet_for(asha, "5 hours");
    world.quiet_for(awake, "5 hours");
    world.prefer(awake, "quiet_hours_enabled = false");

    world.cancel_class(world.add_class(&algebra, 600));
    world.add_task(&algebra, "Essay", "7 days");
    world.announce(&[asha, awake], "alarm", "Dropped");
    world.announce(&[asha, awake], "daily_brief", "Stale in three hours");
    world.wait_until_idle();

    assert_eq!(world.pushes(awake).len(), 4);
    assert_eq!(world.pushes(asha), [world.only(asha, "class_cancelled")]);
    world.assert_fate(asha, "alarm", "quiet_hours: dropped in quiet hours");
    world.assert_fate(asha, "task_published", "held: held: quiet hours");
    world.assert_fate(asha, "daily_brief", "quiet_hours: quiet hours");
    assert!(world.fates(asha, "daily_brief")[0].ends_with("would have expired while held"));
    assert!(world.value_with::<bool>(
        "SELECT (at AT TIME ZONE timezone)::time = quiet_hours_end AND at > now()
         FROM attendrix.explain_notifications($1), user_preferences WHERE user_id = $1 AND outcome = 'held'",
        &[&asha],
    ));
}

#[test]
fn a_held_push_leaves_when_the_window_ends_if_it_still_holds() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let omar = world.add_student("Omar Example", &[&film]);
    let before: DateTime<Utc> = world.value("SELECT date_trunc('second', now())");
    world.quiet_for(asha, "4 seconds");
    world.quiet_for(omar, "5 hours");
    world.add_task(&algebra, "Essay", "7 days");
    world.add_task(&film, "Review", "7 days");

    eventually("the window has ended", || !world.pushes(asha).is_empty());
    let arrived = DateTime::<Utc>::from(world.only(asha, "task_published").arrived);
    assert!((arrived - before).num_seconds() >= 4);

    world.wait_for_fate(omar, "task_published", "held");
    world.sql("UPDATE tasks SET is_visible = false");
    world.hurry("task_published");
    world.wait_until_idle();
    assert_eq!(world.count(&format!("attendrix.notification_log WHERE user_id = '{omar}'")), 0);
    assert!(world.pushes(omar).is_empty());
}

#[test]
fn a_held_push_leaves_when_quiet_hours_are_switched_off_or_changed() {
    let world = World::new().with_own_types();
    let changes = [
        "quiet_hours_enabled = false",
        "quiet_hours_start = quiet_hours_end - interval '1 hour'",
        "quiet_hours_end = now() AT TIME ZONE timezone + interval '5 seconds'",
        "timezone = 'America/Phoenix'",
    ];
    let students = world.add_students(changes.len() + 1, &[]);
    let sleeper = students[changes.len()];
    students.iter().for_each(|student| world.quiet_for(*student, "5 hours"));
    world.announce(&students, "news", "Held");
    students.iter().for_each(|student| world.wait_for_fate(*student, "news", "held"));
    let version =
        format!("SELECT xmin::text FROM attendrix.notification_log WHERE user_id = '{sleeper}'");
    let before: String = world.value(&version);

    students.iter().zip(changes).for_each(|(student, change)| world.prefer(*student, change));
    for (student, change) in students.iter().zip(changes) {
        eventually(&format!("it leaves after {change}"), || world.bodies(*student) == ["Held"]);
    }
    assert!(world.pushes(sleeper).is_empty());
    assert_eq!(world.value::<String>(&version), before, "a push that stays held was rewritten");
}

#[test]
fn so_does_one_that_was_held_between_two_attempts() {
    let world = World::new().with_own_types();
    let asha = world.add_student("Asha Nair", &[]);
    world.standins.inject(Fault::onesignal(OneSignal::error(503, "Unavailable")));
    world.announce(&[asha], "news", "Held");
    world.wait_for_fate(asha, "news", "sending: it will be tried again");
    world.quiet_for(asha, "5 hours");
    world.wait_for_fate(asha, "news", "held: held: quiet hours");
    world.standins.clear_faults();

    world.prefer(asha, "quiet_hours_enabled = false");
    eventually("it leaves", || world.bodies(asha) == ["Held"]);
}
