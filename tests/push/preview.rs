//! `preview_notification` shows what one student would get, or why nothing.

use attendrix_tests::World;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::Pushing;

fn preview(world: &World, student: Uuid, kind: &str, vars: Value, key: &str) -> Value {
    let query =
        "SELECT to_jsonb(p) FROM attendrix.preview_notification($1, $2, $3, dedup_key => $4) p";
    world.value_with(query, &[&student, &kind, &vars, &key])
}

#[test]
fn a_preview_sends_nothing_and_equals_the_push_that_follows() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.prefer(asha, "action_tone = 'roast', time_format = '24h', timezone = 'Europe/Oslo'");
    let vars = json!({"task_title": "Essay", "due_at": "2027-01-04T15:00:00Z"});
    let shown = preview(&world, asha, "task_due_soon", vars.clone(), "k");
    assert_eq!((&shown["would_send"], &shown["outcome"]), (&json!(true), &json!("would_send")));
    assert_eq!(
        world.count("attendrix.notification_log") + world.count("pgmq.q_notification_queue"),
        0
    );

    world.notify(&[asha], "task_due_soon", vars.clone(), "k");
    world.wait_until_idle();
    let push = world.only(asha, "task_due_soon");
    assert!(push.body.contains("at 16:00"));
    assert_eq!(
        json!([shown["title"], shown["body"], shown["deep_link"]]),
        json!([push.title, push.body, push.url])
    );
    let again = preview(&world, asha, "task_due_soon", vars, "k");
    assert_eq!((&again["would_send"], &again["outcome"]), (&json!(false), &json!("duplicate")));
}

#[test]
fn a_preview_draws_on_the_real_class_task_meal_or_course_and_says_why_nothing_would_go() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let [class, cancelled, begun] = [30, 40, -5].map(|minutes| world.add_class(&algebra, minutes));
    let not_hers = world.add_class(&film, 30);
    world.cancel_class(cancelled);
    let task = world.add_task(&algebra, "Essay", "7 days");
    world.mark_absent(asha, &world.add_past_classes(&algebra, 2)[..1]);
    world.sql(
        "INSERT INTO messes VALUES ('lakeside', 'Lakeside Mess');
         INSERT INTO mess_menu SELECT 'lakeside', day, 'lunch', 'Biryani' FROM generate_series(1, 7) day",
    );
    world.want_overviews(asha);
    world.prefer(asha, "user_mess = E'Lakeside\\n', notif_exam_reminder = false");

    let check = |student, kind, vars: Value, outcome: &str, words: &str| {
        let shown = preview(&world, student, kind, vars, "k");
        assert_eq!(shown["outcome"], outcome, "{kind}: {shown}");
        assert_eq!(shown["would_send"], outcome == "would_send");
        assert_eq!(shown["body"].is_string(), outcome == "would_send");
        assert!(shown.to_string().contains(words), "{kind}: {shown}");
    };
    for (kind, vars, outcome, words) in [
        ("class_reminder", json!({"class_id": class}), "would_send", "Room 1"),
        ("class_reminder", json!({"class_id": cancelled}), "obsolete", "was cancelled"),
        ("class_reminder", json!({"class_id": begun}), "expired", "already begun"),
        ("class_reminder", json!({"class_id": not_hers}), "obsolete", "attends"),
        ("class_reminder", json!({"class_id": "c-9", "venue": "Hall"}), "would_send", "Hall"),
        ("class_cancelled", json!({"class_id": class}), "would_send", "Algebra"),
        ("task_published", json!({"task_id": task}), "would_send", "Essay"),
        ("mess_reminder", json!({"meal": "Lunch"}), "would_send", "Biryani"),
        ("attendance_alert", json!({"course_id": algebra.id}), "would_send", "50% (1 of 2)"),
        ("weekly_summary", json!(null), "would_send", "Algebra 50%"),
        ("exam_reminder", json!({}), "switched_off", "notif_exam_reminder"),
    ] {
        check(asha, kind, vars, outcome, words);
    }
    check(Uuid::new_v4(), "summary_ready", json!({}), "obsolete", "no such student");
    world.quiet_for(asha, "5 hours");
    check(asha, "summary_ready", json!({}), "held", "quiet hours");

    for (arguments, sqlstate, words) in [
        ("NULL, 'daily_brief'", "22004", "user_id"),
        ("gen_random_uuid(), 'fire_drill'", "22023", "unknown notification type"),
        ("gen_random_uuid(), 'daily_brief', '[]'", "22023", "vars must be a JSON object"),
        (
            "gen_random_uuid(), 'daily_brief', at => 'infinity'",
            "22023",
            "at must be a finite instant",
        ),
    ] {
        let call = format!("SELECT attendrix.preview_notification({arguments})");
        world.assert_error(&call, sqlstate, words);
    }
}

#[test]
fn a_teams_push_that_names_a_real_class_or_task_reads_as_its_preview() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let task = world.add_task(&algebra, "Essay", "7 days");
    let class = world.add_class(&algebra, 600);
    let asha = world.add_student("Asha Nair", &[]);
    for (kind, vars, phrase) in [
        ("class_cancelled", serde_json::json!({"class_id": class}), "Algebra"),
        ("class_rescheduled", serde_json::json!({"class_id": class, "venue": "Lawn"}), "in Lawn"),
        ("task_published", serde_json::json!({"task_id": task}), "Essay"),
    ] {
        let previewed: String = world.value_with(
            "SELECT body FROM attendrix.preview_notification($1, $2, $3, dedup_key => $2)",
            &[&asha, &kind, &vars],
        );
        world.notify(&[asha], kind, vars, kind);
        world.wait_until_idle();
        assert!(previewed.contains(phrase), "{previewed}");
        assert_eq!(world.only(asha, kind).body, previewed);
    }
}
