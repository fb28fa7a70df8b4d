//! What a push says, in every tone.

use attendrix_tests::SEMESTER;

use crate::term::*;

const TONES: [&str; 4] = ["direct", "playful", "roast", "motivational"];

/// Plays a story twice in each tone, since the change's number picks the variant.
fn in_every_tone(story: impl Fn(&Term, i32)) {
    let term = Term::new();
    for (week, tone) in (0..).zip(TONES.repeat(2)) {
        term.prefer(term.asha, &format!("action_tone = '{tone}'"));
        story(&term, week);
    }
}

fn set(assignments: &str, rows: &str) -> String {
    format!("UPDATE classes SET {assignments} WHERE {rows}")
}

#[test]
fn a_change_of_room_reads_as_one() {
    in_every_tone(|term, week| {
        term.edits(&[&set("venue = 'Annexe'", &class(ALGEBRA, week))]);
        let room = format!(
            "Algebra on {} at 09:00 has a change of room: it is now in Annexe (it was in Room 1)",
            term.date(week, 2)
        );
        assert_eq!(term.hears(term.asha, "1 moved", &[&room]).title, "Room change: Algebra");
    });
}

#[test]
fn a_digest_names_the_room_of_a_class_that_moved_or_is_back_on_elsewhere() {
    in_every_tone(|term, week| {
        term.edits(&[&set("is_cancelled = true", &class(BIOLOGY, week))]);
        let next = format!("The next class is on {} at 11:00.", term.date(week + 1, 4));
        term.hears(term.asha, "1 cancelled", &[&next]);
        term.edits(&[
            &set(&format!("venue = 'Annexe', {}", later("1h")), &class(ALGEBRA, week)),
            &set("is_cancelled = false, venue = 'Barn'", &class(BIOLOGY, week)),
        ]);
        let moved = format!("at 09:00 is now on {} at 10:00 in Annexe.", term.date(week, 2));
        term.hears(term.asha, "1 moved, 1 restored", &[&moved, "at 11:00 is back on in Barn."]);
    });
}

#[test]
fn a_class_that_loses_one_of_two_rooms_is_said_to_be_still_on() {
    in_every_tone(|term, week| {
        let delete = |course| {
            format!("DELETE FROM classes WHERE {} AND venue = 'Room 1'", class(course, week))
        };
        term.edits(&[
            &insert(ALGEBRA, &format!("{week}, 2, '09:00'"), "Annexe"),
            &insert(CHEMISTRY, &format!("{week}, 1, '14:00'"), "Barn"),
        ]);
        term.hears(term.asha, "2 added", &["Annexe", "Barn"]);
        term.edits(&[&delete(ALGEBRA)]);
        let still = "at 09:00 is still on in Annexe, and no longer in Room 1.";
        assert_eq!(term.hears(term.asha, "1 cancelled", &[still]).title, "Room change: Algebra");
        term.edits(&[&delete(CHEMISTRY), &set("venue = 'Loft'", &class(BIOLOGY, week))]);
        term.hears(term.asha, "1 cancelled, 1 moved", &["14:00 is still on, but only in Barn.\n"]);
    });
}

#[test]
fn a_reason_is_given_once_and_plainly() {
    let plain = |body: &str| {
        assert!(
            body.starts_with("Asha: ") && body.chars().all(|c| c.is_ascii() || c == '·'),
            "{body}"
        );
    };
    in_every_tone(|term, week| {
        let off = |reason| format!("is_cancelled = true, cancellation_reason = '{reason}'");
        term.edits(&[&set(&off("A bereavement"), &class(CHEMISTRY, week))]);
        let push = term.hears(term.asha, "1 cancelled", &["Reason: A bereavement"]);
        plain(&push.body);
        assert!(push.title.is_ascii(), "{}", push.title);

        let reasons = if week % 2 == 0 { ["Floods", "Floods"] } else { ["Floods", "A funeral"] };
        term.edits(&[
            &set(&off(reasons[0]), &class(ALGEBRA, week)),
            &set(&off(reasons[1]), &class(BIOLOGY, week)),
        ]);
        let body = &term.hears(term.asha, "2 cancelled", &reasons).body;
        plain(body);
        assert_eq!(body.matches("Floods").count(), 1, "{body}");
    });
}

#[test]
fn a_pattern_is_said_as_a_pattern() {
    let term = Term::new();
    let algebra = format!("course_id = '{ALGEBRA}' AND scheduled_start > at(1, 0, '0:00')");
    for (round, tone) in (0..).zip(TONES) {
        term.prefer(term.asha, &format!("action_tone = '{tone}'"));
        let [wed, last_wed, thu, last_thu] =
            [(1, 2), (12, 2), (1, 3), (12, 3)].map(|(week, day)| term.date(week, day).split_off(4));
        // The last date is always that of a class that takes place.
        let (by, line) = match round % 2 {
            0 => (
                "30h",
                format!("Wednesdays at 09:00 is now Thursdays at 15:00, from {wed} to {last_thu}."),
            ),
            _ => (
                "-30h",
                format!(
                    "Thursdays at 15:00 from {thu} to {last_thu} is now Wednesdays at 09:00, from {wed} to {last_wed}."
                ),
            ),
        };
        term.edits(&[&set(&later(by), &algebra)]);
        term.hears(term.asha, "12 moved", &[&format!("Algebra on {line}")]);
    }
}

#[test]
fn a_pattern_on_another_day_names_the_weeks_that_it_leaves_out() {
    let term = Term::new();
    term.edits(&[&set("is_cancelled = true", &class(ALGEBRA, 3))]);
    term.hears(term.ravi, "1 cancelled", &[]);
    let coming = format!("course_id = '{ALGEBRA}' AND scheduled_start > now()");
    term.edits(&[&set(&later("30h"), &coming)]);
    let [to, gap] = [term.date(12, 3), term.date(3, 3)].map(|mut date| date.split_off(4));
    term.hears(term.ravi, "12 moved", &[&format!("to {to}, except {gap}.")]);
}

#[test]
fn a_pattern_that_moves_by_over_a_week_gives_its_old_dates_and_its_new() {
    let term = Term::new();
    let weeks = "scheduled_start BETWEEN at(2, 0, '0:00') AND at(6, 0, '0:00')";
    term.edits(&[&set(&later("8 days"), &format!("course_id = '{ALGEBRA}' AND {weeks}"))]);
    let [was_from, was_to, from, to] =
        [(2, 2), (5, 2), (3, 3), (6, 3)].map(|(week, day)| term.date(week, day).split_off(4));
    let line = format!(
        "on Wednesdays at 09:00 from {was_from} to {was_to} is now Thursdays at 09:00, from {from} to {to}."
    );
    term.hears(term.ravi, "4 moved", &[&line]);
}

#[test]
fn a_pattern_does_not_leave_out_a_week_that_had_moved_before() {
    let term = Term::new();
    term.edits(&[&set(&later("30h"), &class(ALGEBRA, 3))]);
    term.hears(term.ravi, "1 moved", &[]);
    let rest = format!(
        "course_id = '{ALGEBRA}' AND scheduled_start > now() AND NOT ({})",
        class(ALGEBRA, 3)
    );
    term.edits(&[&set(&later("30h"), &rest)]);
    let spans = [(0, 2), (4, 12)].map(|(first, last)| {
        format!("from {} to {}.", &term.date(first, 2)[4..], &term.date(last, 3)[4..])
    });
    term.hears(term.ravi, "12 moved", &[&spans[0], &spans[1]]);
}

#[test]
fn a_slot_that_is_lost_names_the_class_after_its_first_loss() {
    let term = Term::new();
    term.edits(&[&insert(ALGEBRA, "1, 3, '09:00'", "Barn")]);
    term.hears(term.ravi, "1 added", &[]);
    let slot = "venue = 'Room 1' AND scheduled_start BETWEEN at(1, 0, '0:00') AND at(5, 0, '0:00')";
    term.edits(&[&set("is_cancelled = true", &format!("course_id = '{ALGEBRA}' AND {slot}"))]);
    let next = format!("Next: {} at 09:00 in Barn.", term.date(1, 3));
    term.hears(term.ravi, "4 cancelled", &["on Wednesdays", &next]);
}

#[test]
fn an_end_on_another_day_has_its_date() {
    let term = Term::new();
    let longer = |week| set("scheduled_end = scheduled_end + '24h'", &class(ALGEBRA, week));
    let until = |week| format!("until {} at 10:40", term.date(week, 3));
    term.edits(&[&longer(1)]);
    term.hears(term.ravi, "1 moved", &[&until(1), "(it was until 10:40)"]);
    term.edits(&[&longer(2), &longer(4)]);
    term.hears(term.ravi, "2 moved", &[&until(2), &until(4)]);
}

#[test]
fn a_reason_beside_a_move_is_not_given_as_the_moves() {
    let term = Term::new();
    term.edits(&[
        &set("is_cancelled = true, cancellation_reason = 'A funeral'", &class(ALGEBRA, 1)),
        &set("venue = 'Annexe'", &class(BIOLOGY, 1)),
    ]);
    term.hears(term.asha, "1 cancelled, 1 moved", &["Reason for cancelling: A funeral"]);
}

#[test]
fn each_exam_is_named_with_its_course_time_and_hall() {
    let term = Term::new();
    term.edits(&[&format!(
        "INSERT INTO tasks (semester_id, course_code, task_type, title, venue, exam_start)
         SELECT '{SEMESTER}', 'T10' || n, 'exam', 'Final', 'Hall ' || n, at(9, n, '9:00')
         FROM generate_series(1, 3) AS n"
    )]);
    let last = format!("Final for Chemistry on {} at 09:00 in Hall 3.", term.date(9, 3));
    term.hears(term.asha, "3 added", &["Final for Algebra", "Final for Biology on", &last]);

    term.edits(&[
        "UPDATE tasks SET venue = 'Gym' WHERE course_code = 'T103'",
        &set("venue = 'Annexe'", &class(ALGEBRA, 1)),
    ]);
    let line = format!("Final for Chemistry on {} at 09:00 is now in Gym.", term.date(9, 3));
    term.hears(term.asha, "2 moved", &[&line]);
}
