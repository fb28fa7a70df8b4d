//! News of academic events.

use attendrix_tests::{SEMESTER, zone_where_it_is};

use crate::term::*;

fn declare(name: &str, day: &str) -> String {
    format!(
        "INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
         VALUES ('{SEMESTER}', '{name}', 'holiday', {day}, {day})"
    )
}

#[test]
fn a_holiday_is_told_and_in_the_brief_and_the_classes_that_are_left_on_it_are_problems() {
    let term = Term::new();
    term.edits(&[&declare("Harvest Day", "at(0, 2, '12:00')::date")]);
    let push =
        term.hears(term.ravi, "1 added", &[&format!("Harvest Day is on {}.", term.date(0, 2))]);
    assert_eq!(push.data["type"], "academic_event_changed");

    term.want_overviews(term.ravi);
    let brief = "SELECT body FROM attendrix.preview_notification($1, 'daily_brief', at => at(0, 2, '07:00'))";
    let brief: String = term.value_with(brief, &[&term.ravi]);
    assert!(brief.contains("\nToday: Harvest Day\n09:00 Algebra"), "{brief}");
    let named = format!(
        "attendrix.problems JOIN classes ON class_id::text = subject
         WHERE kind = 'class_on_holiday' AND detail ~ 'Algebra .* Harvest Day' AND {}",
        class(ALGEBRA, 0)
    );
    assert_eq!((term.count(&named), term.count("attendrix.problems")), (1, 1));
    term.edits(&[&format!("UPDATE classes SET is_cancelled = true WHERE {}", class(ALGEBRA, 0))]);
    assert_eq!(term.count("attendrix.problems"), 0);
}

#[test]
fn an_event_is_news_only_within_two_weeks_and_has_the_same_days_in_every_zone() {
    let term = Term::new();
    term.prefer(term.ravi, "timezone = 'America/Los_Angeles'");
    term.edits(&[&declare("Sports Day", "at(5, 0, '12:00')::date")]);
    term.assert_silence();

    let change = |assignments: &str| {
        term.edits(&[&format!("UPDATE academic_calendar_events SET {assignments}")]);
    };
    change("start_date = start_date - 35, end_date = end_date - 34");
    let moved = format!(
        "is now from {} to {} (it was {})",
        term.date(0, 0),
        term.date(0, 1),
        term.date(5, 0)
    );
    term.hears(term.ravi, "1 moved", &[&moved]);
    change(
        "description = 'Bring a hat', event_name = upper(event_name), event_id = gen_random_uuid()",
    );
    term.edits(&["DELETE FROM academic_calendar_events"]);
    term.hears(term.ravi, "1 cancelled", &["SPORTS DAY is withdrawn"]);
}

#[test]
fn news_of_an_event_waits_for_the_end_of_quiet_hours() {
    let term = Term::new();
    term.prefer(
        term.ravi,
        &format!("quiet_hours_enabled = true, timezone = '{}'", zone_where_it_is(3)),
    );
    term.edits(&[&declare("Harvest Day", "at(0, 2, '12:00')::date")]);
    term.hears(term.asha, "1 added", &[]);
    assert_eq!(term.count("attendrix.notification_log WHERE outcome = 'held'"), 1);
    term.assert_silence();
}

#[test]
fn rows_that_are_loaded_twice_are_told_once_and_taking_one_away_withdraws_nothing() {
    let term = Term::new();
    let load = |hall: &str| {
        format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, venue, exam_start)
             VALUES ('{SEMESTER}', 'T101', 'exam', 'Final', '{hall}', date_trunc('hour', now()) + '40h')"
        )
    };
    let event = format!(
        "INSERT INTO academic_calendar_events (semester_id, event_name, event_type, start_date, end_date)
         VALUES ('{SEMESTER}', 'Open day', 'event', current_date + 5, current_date + 5)"
    );
    term.edits(&[&load("Gym"), &load("Gym"), &event]);
    term.hears(term.ravi, "2 added", &["Final", "Open day"]);
    term.edits(&[&load("Gym"), &event]);
    assert_eq!(term.count("attendrix.problems WHERE kind = 'duplicate'"), 2);
    term.edits(&[
        "DELETE FROM tasks WHERE ctid <> (SELECT max(ctid) FROM tasks)",
        "DELETE FROM academic_calendar_events WHERE ctid = (SELECT min(ctid) FROM academic_calendar_events)",
    ]);
    assert!(term.news(term.ravi).is_empty());

    term.edits(&[&load("Barn")]);
    term.hears(term.ravi, "1 added", &["Barn"]);
    term.edits(&["DELETE FROM tasks WHERE venue = 'Gym'"]);
    term.hears(term.ravi, "1 moved", &["it is now in Barn (it was in Gym)"]);

    let soon =
        insert(ALGEBRA, "0, 0, '0:00'", "Room 1").replace("at(0, 0, '0:00')", "now() + '9 min'");
    term.edits(&[&format!("{soon}; {soon}; {}", load("Barn"))]);
    term.sql("SELECT attendrix.evaluate_notifications()");
    let reminders = term.news(term.ravi);
    let count = |kind: &str| reminders.iter().filter(|push| push.data["type"] == kind).count();
    assert_eq!(["extra_class_added", "class_reminder", "exam_reminder"].map(count), [1; 3]);
}

#[test]
fn an_exam_in_the_wrong_year_and_a_class_that_ends_in_the_next_wait_as_accidents() {
    let term = Term::new();
    term.edits(&[&format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start)
         VALUES ('{SEMESTER}', 'T101', 'exam', 'Final', at(9, 0, '9:00'))"
    )]);
    term.hears(term.ravi, "1 added", &[]);
    let first = class(ALGEBRA, 1);
    for slip in [
        "UPDATE tasks SET exam_start = exam_start - interval 'BY'",
        &format!("UPDATE classes SET scheduled_end = scheduled_end + interval 'BY' WHERE {first}"),
    ] {
        term.edits(&[&slip.replace("BY", "365 days")]);
        assert_eq!(term.why(), "accident");
        term.edits(&[&slip.replace("BY", "-365 days")]);
        assert!(term.news(term.ravi).is_empty());
    }
}
