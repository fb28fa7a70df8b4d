//! Pushes about tasks and exams.

use attendrix_tests::{SEMESTER, World};
use chrono::{DateTime, TimeDelta, Utc};

use crate::support::{Pushing, assert_says};

#[test]
fn a_task_is_announced_once_when_it_becomes_visible_and_only_to_its_students() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let omar = world.add_student("Omar Example", &[&film]);
    let insert = |count: i32, batch: &str, due_in: &str, visible: bool| {
        world.sql(&format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, batch_id, due_date, is_visible)
             SELECT '{SEMESTER}', '{}', 'assignment', 'Essay', {batch}, now() + interval '{due_in}', {visible}
             FROM generate_series(1, {count})",
            algebra.code
        ));
    };
    world.sql(
        "INSERT INTO batches (batch_id, department_id, department_name) VALUES ('B2', 'EE', 'EE')",
    );
    insert(1, "'B2'", "7 days", true);
    insert(1, "NULL", "-1 day", true);
    insert(1, "'B1'", "7 days", false);
    world.wait_until_idle();
    assert!(world.pushes(asha).is_empty());

    for change in
        ["is_visible = true", "title = 'Long essay'", "is_visible = false", "is_visible = true"]
    {
        world.sql(&format!("UPDATE tasks SET {change} WHERE batch_id = 'B1'"));
        world.wait_until_idle();
    }
    assert_says(&world.only(asha, "task_published"), &["Essay", "Algebra", "It is due on"]);
    let changes = world.got(asha, "task_changed");
    assert_says(&changes[0], &["Long essay", "withdrawn"]);
    assert_says(&changes[1], &["Long essay", "back on"]);
    assert!(changes.len() == 2 && world.pushes(omar).is_empty());
}

#[test]
fn reminders_fall_a_day_before_a_deadline_and_three_days_a_day_and_an_hour_before_an_exam() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    world.add_student("Asha Nair", &[&algebra]);
    world.add_task(&algebra, "Essay", "5 days");
    world.add_exam(&algebra, "Midterm", "5 days");
    world.sql(
        "SELECT attendrix.evaluate_notifications(at) FROM generate_series(now(), now() + interval '6 days', '50 minutes') at",
    );
    for (kind, column, hours) in
        [("task_due_soon", "due_date", &[24][..]), ("exam_reminder", "exam_start", &[72, 24, 1])]
    {
        let happens: DateTime<Utc> = world.value(&format!("SELECT max({column}) FROM tasks"));
        let due: Vec<DateTime<Utc>> = world.column(&format!(
            "SELECT due_at FROM attendrix.notification_log WHERE notification_type = '{kind}' ORDER BY 1"
        ));
        assert_eq!(
            due,
            Vec::from_iter(hours.iter().map(|hours| happens - TimeDelta::hours(*hours)))
        );
    }
}

#[test]
fn a_late_exam_gets_one_reminder_and_a_finished_or_postponed_task_none() {
    let world = World::new();
    let (algebra, film) = (world.add_course("Algebra"), world.add_course("Film"));
    let [asha, ravi] = ["Asha Nair", "Ravi Menon"].map(|name| world.add_student(name, &[&algebra]));
    let omar = world.add_student("Omar Example", &[&film]);
    world.pause_pushes();
    world.add_exam(&algebra, "Quiz", "30 minutes");
    let essay = world.add_task(&algebra, "Essay", "20 hours");
    world.add_task(&film, "Review", "20 hours");
    world.tick();
    world.sql(&format!(
        "INSERT INTO student_task_records (user_id, task_id, status) VALUES ('{ravi}', '{essay}', 'Completed');
         UPDATE tasks SET due_date = due_date + interval '7 days' WHERE title = 'Review'"
    ));
    world.resume_pushes();
    world.wait_until_idle();

    assert!(world.only(asha, "exam_reminder").ttl <= Some(30 * 60));
    assert_eq!(world.only(asha, "task_due_soon").data["id"], essay.to_string());
    world.assert_fate(ravi, "task_due_soon", "obsolete: the student has finished the task");
    world.assert_fate(omar, "task_due_soon", "obsolete: its date was changed");

    world.sql("UPDATE tasks SET due_date = due_date - interval '7 days' WHERE title = 'Review'");
    world.tick();
    world.wait_until_idle();
    world.only(omar, "task_due_soon");
    assert!(world.got(ravi, "task_due_soon").is_empty());

    let at: DateTime<Utc> = world.value("SELECT now()");
    let tick = || world.value_with::<i64>("SELECT attendrix.evaluate_notifications($1)", &[&at]);
    tick();
    world.wait_until_idle();
    assert_eq!(tick(), 0, "the finished task is not looked at again each minute");
}
