//! A skipped local time means the moment the clocks jump, and a repeated one its first occurrence.

use attendrix_tests::World;
use chrono::{DateTime, TimeDelta, Utc};

use crate::support::Pushing;

fn instant(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

#[test]
fn a_brief_and_a_meal_at_half_past_two_come_once_on_the_nights_when_clocks_change() {
    // A move by years waits as an accident.
    let world = World::builder().set("attendrix.bulk_delay", "0").start().with_own_types();
    let algebra = world.add_course("Algebra");
    let nora = world.add_student("Nora Example", &[&algebra]);
    world.want_overviews(nora);
    world.prefer(
        nora,
        "timezone = 'Europe/Oslo', daily_brief_time = '02:30', user_mess = 'lakeside',
         quiet_hours_enabled = true, quiet_hours_start = '22:00', quiet_hours_end = '02:30'",
    );
    world.sql("INSERT INTO attendrix.meal_times VALUES ('breakfast', '02:30')");

    // Oslo goes from 02:00 to 03:00 on the first of these days, and from 03:00 to 02:00 on the second.
    for (day, half_past_two) in [("2060-03-28", "01:00"), ("2060-10-31", "00:30")] {
        let midnight = instant(&format!("{day}T00:00:00Z"));
        let expected = instant(&format!("{day}T{half_past_two}:00Z"));
        let class = world.add_class(&algebra, 600);
        world.change_class(
            class,
            &format!("scheduled_start = '{day} 09:00Z', scheduled_end = '{day} 10:00Z'"),
        );
        world.let_it_be_published();
        for minutes in (-90..180).step_by(5) {
            let at = midnight + TimeDelta::minutes(minutes);
            world.rows("SELECT attendrix.evaluate_notifications($1)", &[&at]);
        }
        let due = |kind: &str| -> Vec<DateTime<Utc>> {
            world.column(&format!(
                "SELECT due_at FROM attendrix.notification_log
                 WHERE notification_type = '{kind}' AND due_at::date BETWEEN date '{day}' - 1 AND '{day}'"
            ))
        };
        assert_eq!(due("daily_brief"), [expected], "{day}");
        assert_eq!(due("mess_reminder"), [expected - TimeDelta::minutes(30)], "{day}");

        let held_until: DateTime<Utc> = world.value_with(
            "SELECT held_until FROM attendrix.preview_notification($1, 'news', '{\"text\": \"x\"}', $2)",
            &[&nora, &midnight],
        );
        assert_eq!(held_until, expected, "{day}");
    }
}
