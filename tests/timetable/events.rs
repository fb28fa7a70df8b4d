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
