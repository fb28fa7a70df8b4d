//! One student's bad row holds up nobody else, and no text is taken for anything but text.

use attendrix_tests::World;
use serde_json::json;
use uuid::Uuid;

use crate::support::{Pushing, assert_says};

#[test]
fn students_with_odd_rows_get_the_defaults_and_hold_up_nobody() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let oddities = [
        "timezone = 'IST'",
        "timezone = 'Mars/Olympus', user_mess = 'nowhere', notif_mess_reminder_minutes = -2147483648",
        "timezone = NULL, action_tone = NULL, language = NULL, time_format = NULL, notifications_enabled = NULL",
        "action_tone = 'grumpy', language = repeat('x-', 100000), time_format = 'sundial'",
        "quiet_hours_enabled = true, quiet_hours_start = '24:00', quiet_hours_end = NULL, daily_brief_time = '24:00'",
    ];
    let mut students = world.add_students(oddities.len(), &[&algebra]);
    students.iter().zip(oddities).for_each(|(student, oddity)| world.prefer(*student, oddity));
    students.iter().for_each(|student| world.want_overviews(*student));
    let long = "Asha".repeat(500_000);
    students.extend(["", " \t", &long].map(|name| world.add_student(name, &[&algebra])));
    let malformed = world.add_student("Omar Example", &[]);
    world.rows("UPDATE users SET enrolled_courses = '{\"a\": 1}' WHERE id = $1", &[&malformed]);
    world.change_class(
        world.add_class(&algebra, 300),
        "scheduled_end = scheduled_start - interval '1 hour'",
    );
    let class = world.add_class(&algebra, 9);
    world.tick();
    world.wait_until_idle();

    let time: String = world.value_with(
        "SELECT to_char(scheduled_start AT TIME ZONE 'Asia/Kolkata', 'FMHH12:MI AM') FROM classes WHERE class_id = $1",
        &[&class],
    );
    for student in &students {
        assert_says(&world.only(*student, "class_reminder"), &["Algebra", &time]);
    }
    let reported =
        format!("attendrix.problems WHERE kind = 'time_zone' AND subject = '{}'", students[0]);
    assert_eq!(world.count(&reported), 1);
}

#[test]
fn a_view_that_fails_for_one_student_costs_only_their_push() {
    let world = World::builder().set("attendrix.max_backoff", "50ms").start();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(20, &[&algebra]);
    world.prefer(students[7], "attendance_threshold = 0");
    world.sql(
        "CREATE OR REPLACE VIEW attendrix_app.switches AS
         SELECT user_id, jsonb_build_object('ratio', 100 / attendance_threshold) AS switches FROM user_preferences",
    );
    let class = world.add_class(&algebra, 600);
    // A class that comes and goes before a student's row is decided is no news to them.
    world.wait_until_idle();
    world.cancel_class(class);
    world.wait_for_fate(students[7], "class_cancelled", "failed: failed: division by zero");
    world.wait_until_idle();
    assert_eq!(world.standins.counts().onesignal.deliveries, 19);
    assert_eq!(world.count("attendrix.dead_letters"), 1);
}

#[test]
fn braces_and_html_arrive_as_text() {
    let world = World::new();
    let name = "Sets {{a}} {{{ {% endraw %} <b>R&D</b> {";
    let sets = world.add_course(name);
    let asha = world.add_student("{{subscription.email}} Nair", &[&sets]);
    world.sql(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body, deep_link) VALUES
         ('class_cancelled', 'direct', '{{ course_name }}', '{{ first_name }} {{ course_name }}{{ reason }}', 'a://b?c={{ course_name }}')",
    );
    world.change_class(
        world.add_class(&sets, 600),
        "is_cancelled = true, cancellation_reason = '% raw %}'",
    );
    world.wait_until_idle();

    // The stand-in fails any test in which Liquid's braces reach it unbroken.
    let push = world.only(asha, "class_cancelled");
    let seen = |text: &str| text.replace('\u{200b}', "");
    assert_eq!(seen(&push.title), name);
    assert_eq!(seen(&push.body), format!("{{{{subscription.email}}}} {name}% raw %}}"));
    let link: url::Url = push.url.as_ref().unwrap().parse().unwrap();
    assert_eq!(Vec::from_iter(link.query_pairs()), [("c".into(), name.into())]);
}

#[test]
fn a_name_among_the_shared_variables_reaches_nobody_else() {
    let world = World::new();
    let [asha, ravi, nameless] =
        ["Asha Nair", "Ravi Menon", " "].map(|name| world.add_student(name, &[]));
    let stranger = Uuid::new_v4();
    world.notify(
        &[asha, ravi, nameless, stranger],
        "summary_ready",
        json!({"first_name": "Asha"}),
        "k",
    );
    world.wait_until_idle();
    assert_says(&world.only(asha, "summary_ready"), &["Asha"]);
    for other in [ravi, nameless] {
        assert!(!world.only(other, "summary_ready").body.contains("Asha"));
    }
    world.assert_fate(stranger, "summary_ready", "obsolete: there is no such student");
}

#[test]
fn a_student_is_greeted_by_name_and_the_line_keeps_its_direction() {
    let world = World::new().with_own_types();
    world.sql(
        "UPDATE attendrix.notification_templates
         SET body = '{% if first_name %}{{ first_name }}, {% endif %}{{ text }}'",
    );
    let greetings = [
        ("K. S. Ravi", "Ravi, hello"),
        ("Md. Arif Example", "Arif, hello"),
        ("Dr. Leela Example", "Leela, hello"),
        ("EXAMPLE, Nila", "Nila, hello"),
        ("K. S.", "hello"),
        ("ليلى حسن", "\u{2068}ليلى\u{2069}, hello"),
    ];
    let students = greetings.map(|(name, _)| world.add_student(name, &[]));
    world.announce(&students, "news", "hello");
    world.wait_until_idle();
    for (student, (_, body)) in students.into_iter().zip(greetings) {
        assert_eq!(world.bodies(student), [body]);
    }
}
