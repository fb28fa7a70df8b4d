//! Each of the app's eleven types, and a team's own.

use std::collections::BTreeSet;

use attendrix_tests::World;
use chrono_tz::Tz;
use serde_json::json;
use uuid::Uuid;

use crate::support::{Pushing, assert_says, morning_zone};

/// Each type's switch, deep link and priority.
const TYPES: [(&str, Option<&str>, &str, u8); 11] = [
    ("class_reminder", Some("notif_class_reminder"), "classes", 10),
    ("class_cancelled", Some("notif_class_cancelled"), "classes", 10),
    ("class_rescheduled", Some("notif_class_rescheduled"), "classes", 10),
    ("extra_class_added", None, "classes", 10),
    ("mess_reminder", Some("notif_mess_reminder"), "dashboard", 5),
    ("task_published", Some("notif_task_published"), "tasks", 5),
    ("task_due_soon", Some("notif_task_due_soon"), "tasks", 5),
    ("exam_reminder", Some("notif_exam_reminder"), "tasks", 10),
    ("daily_brief", Some("notif_daily_brief"), "dashboard", 5),
    ("attendance_alert", Some("notif_attendance_alert"), "attendance", 5),
    ("weekly_summary", Some("notif_weekly_summary"), "attendance", 5),
];

/// A morning on which all eleven types happen to each student, who has the given preferences.
fn eventful_morning(world: &World, zone: Tz, preferences: &[String]) -> Vec<Uuid> {
    let algebra = world.add_course("Algebra");
    let students = world.add_students(preferences.len(), &[&algebra]);
    let local = format!("(now() AT TIME ZONE '{zone}')");
    world.sql(&format!(
        "UPDATE user_preferences SET timezone = '{zone}', user_mess = ' lakeside mess', daily_brief_time = {local};
         INSERT INTO attendrix.meal_times VALUES ('eveningTea', date_trunc('minute', {local}) + interval '20 minutes'),
             ('breakfast', '05:00'), ('lunch', '15:00');
         INSERT INTO messes VALUES ('lakeside', 'Lakeside Mess');
         INSERT INTO mess_menu SELECT 'lakeside', day, ' EveningTEA ', CASE day WHEN extract(isodow FROM {local}) THEN 'Samosa' ELSE 'Vada' END
         FROM generate_series(1, 7) day"
    ));
    let [_, cancelled, moved] = [9, 60, 120].map(|minutes| world.add_class(&algebra, minutes));
    world.wait_until_idle();
    let past = world.add_past_classes(&algebra, 20);
    for (student, preference) in students.iter().zip(preferences) {
        world.want_overviews(*student);
        world.prefer(*student, preference);
        world.mark_absent(*student, &past[..5]);
    }
    world.cancel_class(cancelled);
    world.wait_until_idle();
    world.change_class(moved, "venue = 'Room 2'");
    world.wait_until_idle();
    world.add_extra_class(&algebra, 180);
    world.wait_until_idle();
    world.add_task(&algebra, "Essay", "5 hours");
    world.add_exam(&algebra, "Midterm", "48 hours");
    world.tick();
    world.sql(&format!(
        "SELECT attendrix.evaluate_notifications((date_trunc('week', {local}) + interval '6 days 18 hours') AT TIME ZONE '{zone}')"
    ));
    world.hurry("weekly_summary");
    world.wait_until_idle();
    students
}

fn types_received(world: &World, student: Uuid) -> BTreeSet<String> {
    world.pushes(student).iter().map(|push| push.data["type"].as_str().unwrap().into()).collect()
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the app's own schema")]
fn all_eleven_types_arrive_in_each_students_tone_zone_and_clock() {
    let world = World::builder().start_on_app_schema();
    let zone = morning_zone();
    let voices = ["direct", "playful", "roast", "motivational"]
        .map(|tone| [(tone, "12h", "FMHH12:MI AM"), (tone, "24h", "HH24:MI")])
        .concat();
    let preferences = Vec::from_iter(
        voices
            .iter()
            .map(|(tone, clock, _)| format!("action_tone = '{tone}', time_format = '{clock}'")),
    );
    let students = eventful_morning(&world, zone, &preferences);

    let mut wordings = BTreeSet::new();
    for (number, (&student, (tone, clock, format))) in (1..).zip(students.iter().zip(voices)) {
        let time = |instant: &str| -> String {
            world.value(&format!(
                "SELECT to_char((SELECT {instant}) AT TIME ZONE '{zone}', '{format}')"
            ))
        };
        let first = time("min(scheduled_start) FROM classes WHERE scheduled_start > now()");
        let cancelled = time("scheduled_start FROM classes WHERE is_cancelled");
        let moved = time("scheduled_start FROM classes WHERE venue = 'Room 2'");
        let extra = time("scheduled_start FROM classes WHERE is_extra_class");
        let due = time("max(due_date) FROM tasks");
        let exam = time("max(exam_start) FROM tasks");
        let tea = time(&format!(
            "(current_date + served_at) AT TIME ZONE '{zone}' FROM attendrix.meal_times WHERE meal = 'eveningTea'"
        ));
        let facts: [&[&str]; 11] = [
            &["Algebra", "Room 1", &first],
            &["Algebra", &cancelled],
            &["Algebra", "Room 2", &moved],
            &["Algebra", "Room 1", &extra],
            &["vening tea", "Lakeside Mess", "Samosa", &tea],
            &["Algebra"],
            &["Essay", "Algebra", &due],
            &["Midterm", "Main Hall", &exam],
            &[
                "3 classes and 1 task",
                &format!("{moved} Algebra, Room 2"),
                &format!("{due} Due: Essay"),
            ],
            &["Algebra", "75% (15 of 20)", "80% target", "with 3 left"],
            &["Algebra 75%, 80% is out of reach (at best 78%)"],
        ];
        let name = format!("Student{number}");
        for ((kind, _, path, priority), facts) in TYPES.into_iter().zip(facts) {
            let push = match kind {
                // There are two tasks, and on a Monday last week's summary is still due too.
                "task_published" | "weekly_summary" => world.got(student, kind).pop().expect(kind),
                _ => world.only(student, kind),
            };
            assert_says(&push, facts);
            assert_says(&push, &[&name]);
            assert_eq!(push.url, Some(format!("attendrix://attendrix.app/{path}")));
            assert_eq!(push.priority, Some(priority), "{kind}");
            assert!(push.data["id"].as_str().is_some_and(|id| !id.is_empty()), "{push:?}");
            let replaceable = ["class_reminder", "mess_reminder", "daily_brief", "weekly_summary"];
            assert_eq!(push.collapse_id.as_deref(), replaceable.contains(&kind).then_some(kind));
            assert!(push.ttl.is_some_and(|ttl| ttl > 60), "{push:?}");
            if clock == "24h" {
                assert!(!push.body.contains(" AM") && !push.body.contains(" PM"), "{push:?}");
                assert!(wordings.insert(push.body.replace(&name, "")), "{kind} has no {tone} tone");
            }
        }
        assert!(world.only(student, "mess_reminder").ttl <= Some(20 * 60));
    }
}

#[test]
fn each_switch_silences_its_own_type_and_no_other() {
    let world = World::new();
    let all = || TYPES.iter().map(|(kind, ..)| *kind);
    let mut switches: Vec<(&str, Vec<&str>)> =
        TYPES.iter().filter_map(|(kind, switch, ..)| Some(((*switch)?, vec![*kind]))).collect();
    switches.extend([
        ("notifications_enabled", all().collect()),
        ("notif_evening_tea_reminder", vec!["mess_reminder"]),
        ("notif_lunch_reminder", vec![]),
    ]);
    let preferences =
        Vec::from_iter(switches.iter().map(|(switch, _)| format!("{switch} = false")));
    let students = eventful_morning(&world, morning_zone(), &preferences);

    for (student, (switch, silenced)) in students.into_iter().zip(switches) {
        let expected = all().filter(|kind| !silenced.contains(kind)).map(String::from).collect();
        assert_eq!(types_received(&world, student), expected, "with {switch} off");
        for kind in silenced {
            let fate = format!("switched_off: the student has switched off {switch}");
            world.assert_fate(student, kind, &fate);
        }
    }
}

#[test]
fn a_team_switches_a_type_off_for_everyone() {
    let world = World::new();
    world.sql("INSERT INTO attendrix.notification_types (notification_type, enabled) VALUES ('class_reminder', false)");
    let asha = eventful_morning(&world, morning_zone(), &["language = 'en'".into()])[0];
    assert_eq!(types_received(&world, asha).len(), 10);
    world.assert_fate(
        asha,
        "class_reminder",
        "switched_off: this type is switched off for everyone",
    );
}

#[test]
fn a_student_with_no_preferences_row_gets_the_apps_defaults() {
    let world = World::builder().set("attendrix.bulk_delay", "0").start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.sql("DELETE FROM user_preferences");
    let class = world.add_class(&algebra, 600);
    world.change_class(
        class,
        "scheduled_start = '2060-01-05 08:30Z', scheduled_end = '2060-01-05 09:30Z'",
    );
    world.wait_until_idle();
    let push = world.only(asha, "class_rescheduled");
    assert_says(&push, &["Mon 5 Jan 2060 at 2:00 PM"]);
    assert!(!push.title.is_ascii(), "playful: {push:?}");

    let held = "SELECT reason FROM attendrix.preview_notification($1, 'task_published', at => '2060-01-05 22:00+05:30')";
    let reason: String = world.value_with(held, &[&asha]);
    assert_eq!(reason, "held: quiet hours (22:00 to 07:00, Asia/Kolkata)");
}

#[test]
fn a_team_adds_a_type_with_its_own_switch_link_and_lifetime_in_sql_alone() {
    let world = World::new();
    let [asha, ravi] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[]));
    world.sql(
        "ALTER TABLE user_preferences ADD notif_library boolean DEFAULT true;
         SET LOCAL ROLE attendrix_app;
         INSERT INTO attendrix.notification_types (notification_type, urgent, lifetime, preference, deep_link)
         VALUES (E' Book_Due\\n', true, '2 hours', ' notif_library ', 'attendrix://attendrix.app/library?book={{ book }}');
         INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('book_due', 'Direct', 'Return {{ book }}', '{{ first_name }}, it is due at {{ due_time }}.')",
    );
    world.prefer(ravi, "notif_library = false");
    let vars = json!({"id": 42, "book": "Q&A / 2", "due_at": "2027-01-04T11:30:00Z"});
    world.notify(&[asha, ravi], "BOOK_DUE\r\n", vars, "loan-42");
    world.wait_until_idle();

    let push = world.only(asha, "book_due");
    assert_eq!((&*push.title, &*push.body), ("Return Q&A / 2", "Asha, it is due at 5:00 PM."));
    assert_eq!(push.url.as_deref(), Some("attendrix://attendrix.app/library?book=Q%26A%20%2F%202"));
    assert_eq!(push.data, json!({"type": "book_due", "id": "42"}));
    assert_eq!(push.priority, Some(10));
    assert!((7100..=7200).contains(&push.ttl.unwrap()));
    world.assert_fate(ravi, "book_due", "switched_off: the student has switched off notif_library");

    for (column, value, words) in [
        ("quiet_hours", "'queue'", "quiet_hours_is_bypass_drop_or_hold"),
        ("lifetime", "'29 days'", "lifetime_is_one_second_to_28_days"),
        ("deep_link", "'library'", "deep_link"),
        ("deep_link", "'a://{{ book'", "deep_link"),
    ] {
        let update = format!("UPDATE attendrix.notification_types SET {column} = {value}");
        world.assert_error(&update, "23514", words);
    }
}
