//! Exams, deadlines and academic events beside the classes, their switches, and the colour.

use attendrix_standins::{Fault, GoogleError, Route};
use attendrix_tests::{Course, SEMESTER, World};
use chrono::{Days, TimeDelta, Utc};
use uuid::Uuid;

use crate::support::{Calendars, Story};

/// An exam in three days, a deadline in five, and a holiday of two days in ten.
pub fn add_other_kinds(world: &World, course: &Course) {
    world.sql(&format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, venue, exam_start, exam_end)
         VALUES ('{SEMESTER}', '{code}', 'exam', 'Midterm', 'Hall 1',
                 now() + interval '3 days', now() + interval '3 days 2 hours');
         INSERT INTO tasks (semester_id, course_code, task_type, title, description, due_date)
         VALUES ('{SEMESTER}', '{code}', 'assignment', 'Sheet 1', 'Show a < b', now() + interval '5 days');
         INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
         VALUES ('{SEMESTER}', 'Onam', 'holiday', current_date + 10, current_date + 11)",
        code = course.code
    ));
}

fn titles(world: &World, student: Uuid) -> Vec<String> {
    world.wait_until_idle();
    world.events(student).into_iter().map(|event| event.summary).collect()
}

const ALL: [&str; 4] = ["Algebra", "Exam: Midterm", "Due: Sheet 1", "Onam"];

#[test]
fn each_kind_appears_follows_its_row_and_leaves() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let bilal = world.add_student("Bilal Khan", &[]);
    world.connect_google(bilal);
    add_other_kinds(&world, &algebra);
    assert_eq!(titles(&world, asha), ALL);
    assert_eq!(titles(&world, bilal), ["Onam"]);
    let [_, exam, task, holiday] = &world.events(asha)[..] else { unreachable!() };
    assert_eq!(exam.end - exam.start, TimeDelta::hours(2));
    assert_eq!(exam.location.as_deref(), Some("Hall 1"));
    let due: chrono::DateTime<Utc> =
        world.value("SELECT date_trunc('second', max(due_date)) FROM tasks");
    assert_eq!((task.start, task.end), (due, due + TimeDelta::minutes(15)));
    assert_eq!(task.description.as_deref(), Some("Algebra\nShow a &lt; b"));
    let first: chrono::NaiveDate = world.value("SELECT start_date FROM academic_calendar_events");
    let days = (holiday.start.date_naive(), holiday.end.date_naive());
    assert!(holiday.all_day && !exam.all_day && days == (first, first + Days::new(2)));

    for (change, expected) in [
        ("UPDATE tasks SET due_date = due_date - interval '3 days'", &[0, 2, 1, 3][..]),
        ("UPDATE tasks SET is_visible = false WHERE task_type = 'exam'", &[0, 2, 3]),
        ("UPDATE tasks SET is_visible = true", &[0, 2, 1, 3]),
        (
            "INSERT INTO batches (batch_id, department_id, department_name) VALUES ('B2', 'EE', 'EE');
             UPDATE tasks SET batch_id = 'B2' WHERE task_type = 'exam'",
            &[0, 2, 3],
        ),
        ("UPDATE users SET batch_id = 'B2'", &[0, 2, 1]),
        ("UPDATE batches SET semester_id = (SELECT semester_id FROM semesters)", &[0, 2, 1, 3]),
        ("DELETE FROM academic_calendar_events", &[0, 2, 1]),
        ("DELETE FROM tasks", &[0]),
    ] {
        world.sql(change);
        let expected: Vec<_> = expected.iter().map(|kind| ALL[*kind]).collect();
        assert_eq!(titles(&world, asha), expected, "{change}");
    }
}

const IMPOSSIBLE_TIMES: &str =
    "UPDATE tasks SET exam_end = exam_start - interval '1 hour', due_date = 'infinity';
     UPDATE academic_calendar_events SET end_date = '2027001-01-01'";

#[test]
fn a_new_row_with_impossible_times_is_left_out_and_costs_nothing_else() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    world.sql("BEGIN");
    add_other_kinds(&world, &algebra);
    world.sql(IMPOSSIBLE_TIMES);
    world.sql("COMMIT");
    assert_eq!(titles(&world, asha), ["Algebra"]);
    assert_eq!(world.count("attendrix.problems"), 3);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn an_event_stays_as_it_was_when_its_row_gets_impossible_times() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    add_other_kinds(&world, &algebra);
    assert_eq!(titles(&world, asha), ALL);
    let times = || world.events(asha).iter().map(|it| (it.start, it.end)).collect::<Vec<_>>();
    let before = times();
    world.sql(IMPOSSIBLE_TIMES);
    assert_eq!(titles(&world, asha), ALL);
    assert_eq!(times(), before);
    assert_eq!(world.count("attendrix.problems"), 3);
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn each_kind_has_a_switch_for_one_student_and_for_everyone() {
    let Story { world, algebra, asha, .. } = Story::synced(1);
    let bilal = world.add_student("Bilal Khan", &[&algebra]);
    world.connect_google(bilal);
    add_other_kinds(&world, &algebra);
    let switch = |kind: &str, on: bool, student: Option<Uuid>| {
        world.rows("SELECT attendrix.set_calendar_kind($1, $2, $3)", &[&kind, &on, &student]);
    };
    for (kind, title) in ["class", " Exam\n", "task", "academic_event"].into_iter().zip(ALL) {
        let others: Vec<_> = ALL.into_iter().filter(|other| *other != title).collect();
        switch(kind, false, Some(asha));
        assert_eq!(titles(&world, asha), others);
        assert_eq!(titles(&world, bilal), ALL);
        switch(kind, false, None);
        switch(kind, true, Some(asha));
        assert_eq!(titles(&world, asha), others);
        assert_eq!(titles(&world, bilal), others);
        switch(kind, true, None);
        assert_eq!(titles(&world, asha), ALL);
    }
    world.assert_error("SELECT attendrix.set_calendar_kind('exams', false)", "22023", "exams");
    let nobody = "SELECT attendrix.set_calendar_kind('exam', false, gen_random_uuid())";
    world.assert_error(nobody, "P0002", "no student");
}

#[test]
fn the_calendar_takes_the_students_colour_and_ignores_one_that_is_none() {
    let Story { world, asha, .. } = Story::synced(1);
    for (chosen, shown) in [
        ("7", "7"),
        (" #3355CC\n", "#3355cc"),
        ("24", "24"),
        ("25", "24"),
        ("0", "24"),
        ("blue", "24"),
    ] {
        world.rows("UPDATE user_google_integrations SET calendar_color_id = $1", &[&chosen]);
        world.wait_until_idle();
        assert_eq!(world.google_account(asha).calendars()[0].color.as_deref(), Some(shown));
    }
    world.sync_now(asha);
    assert_eq!(world.calls(Route::CalendarListPatch).len(), 3);
}

#[test]
fn a_colour_that_cannot_be_set_does_not_stop_the_classes() {
    let Story { world, asha, classes, .. } = Story::synced(1);
    let replies = [
        // A grant for events alone, made before attendrix.
        GoogleError::insufficient_permissions(),
        // The student took the calendar off their list.
        GoogleError::not_found(),
        GoogleError::invalid("Invalid color id."),
    ];
    for (colour, reply) in (1..).zip(replies) {
        let fault = world.standins.inject(Fault::google(reply).route(Route::CalendarListPatch));
        world.sql(&format!("UPDATE user_google_integrations SET calendar_color_id = '{colour}'"));
        world.move_class(classes[0], 5);
        world.assert_in_step();
        assert_eq!((world.standins.fired(fault), world.google().calendars), (1, 1));
        assert_eq!(world.integration(asha)["sync_status"], "active");
        world.standins.clear_faults();
    }
}
