//! When a change leaves.

use attendrix_tests::{World, eventually};

use crate::support::{EXPORT, LOAD, NEW_IDS, Office, TRUNCATE};
use crate::term::*;

fn cancel(course: &str, week: i32) -> String {
    format!("UPDATE classes SET is_cancelled = true WHERE {}", class(course, week))
}

#[test]
fn with_every_default_a_change_says_that_it_waits_ten_seconds_and_then_leaves() {
    let term = Term::of(World::builder().with_defaults());
    let mut clerk = term.new_session();
    clerk.batch_execute(&format!("BEGIN; {}", cancel(ALGEBRA, 1))).unwrap();
    let waits =
        "SELECT why, publishes_at - now() >= '10 s' AND publishes_at - clock_timestamp() <= '10 s'
                 FROM attendrix.pending_changes";
    let row = clerk.query_one(waits, &[]).unwrap();
    assert_eq!((row.get(0), row.get(1)), ("settling", true));
    clerk.batch_execute("CREATE TABLE edited AS SELECT clock_timestamp() AS at; COMMIT").unwrap();

    eventually("it has left", || !term.pushes(term.ravi).is_empty());
    term.hears(term.ravi, "1 cancelled", &[]);
    assert_eq!(term.count("attendrix.notification_log, edited WHERE created_at < at + '10 s'"), 0);
}

#[test]
fn an_edit_with_short_pauses_is_one_push_and_a_release_needs_no_wait() {
    let term = Term::new();
    for week in 0..6 {
        term.sql(&cancel(ALGEBRA, 2 * week));
        term.let_pass(SETTLE - 15);
    }
    term.assert_silence();
    term.let_pass(15);
    term.hears(term.ravi, "6 cancelled", &[]);

    term.sql(&format!("{}; {}", cancel(ALGEBRA, 1), term.enrolling(term.asha, &[ALGEBRA])));
    assert_eq!(term.value::<i64>("SELECT attendrix.release_changes()"), 2);
    term.hears(term.ravi, "1 cancelled", &[]);
    term.assert_calendars_match_timetable();
}

#[test]
fn work_on_other_courses_neither_cuts_an_edit_nor_holds_it_for_long() {
    let term = Term::new();
    let busy = |round: i32| {
        term.sql(&format!("UPDATE classes SET venue = 'Room {round}' WHERE {}", class(BIOLOGY, 0)));
        term.let_pass(SETTLE - 15);
    };
    term.sql(&cancel(CHEMISTRY, 1));
    (2..8).for_each(busy);
    term.assert_silence();
    term.sql(&format!("DELETE FROM classes WHERE {}", class(ALGEBRA, 1)));
    busy(8);
    term.sql(&insert(ALGEBRA, "1, 3, '09:00'", "Room 1"));
    busy(9);
    term.hears(term.asha, "1 cancelled", &["Chemistry"]);
    term.assert_silence();
    (10..19).for_each(busy);
    term.hears(term.ravi, "1 moved", &[]);
}

#[test]
fn classes_that_are_deleted_a_row_at_a_time_wait_as_an_accident() {
    let term = Term::new();
    let first =
        "DELETE FROM classes WHERE scheduled_start = (SELECT max(scheduled_start) FROM classes)";
    term.edits(&[first; 24]);
    assert_eq!((term.why().as_str(), term.new_writes()), ("accident", 0));
    term.let_pass(BULK - SETTLE - 30);
    term.assert_silence();
    term.let_pass(30);
    term.hears(term.asha, "24 cancelled", &[]);
}

#[test]
fn an_upsert_in_the_wrong_zone_waits_though_its_pages_are_far_apart_and_can_be_undone() {
    let term = Term::of(Term::builder().set("attendrix.bulk_threshold", "15"));
    term.sql(EXPORT);
    for page in ["scheduled_start < at(6, 0, '0:00')", "scheduled_start >= at(6, 0, '0:00')"] {
        term.sql(&format!("UPDATE classes SET {} WHERE {page}", later("5:30")));
        term.let_pass(SETTLE + 12);
    }
    assert_eq!(term.why(), "accident");
    term.edits(&[&format!("{TRUNCATE}; {LOAD}")]);
    assert_eq!((term.why().as_str(), term.new_writes()), ("", 0));
    term.assert_silence();
}

#[test]
fn a_job_that_reloads_again_and_again_has_its_change_told_after_that_load() {
    let term = Term::new();
    term.sql(&format!("{EXPORT}; DELETE FROM sheet WHERE {}", class(ALGEBRA, 1)));
    let reload = || {
        term.types(&[&format!("{NEW_IDS}; DELETE FROM classes"), LOAD]);
        term.let_pass(6 * SETTLE - 30);
    };
    reload();
    term.hears(term.asha, "1 cancelled", &[]);

    // An accident's time adds up over the loads.
    term.sql("DELETE FROM sheet WHERE scheduled_start > at(5, 0, '0:00')");
    reload();
    reload();
    assert!(term.news(term.asha).is_empty());
    reload();
    term.hears(term.asha, "24 cancelled", &[]);
}

#[test]
fn a_slow_reload_in_small_pages_that_changes_nothing_is_silent() {
    let term = Term::new();
    term.types(&[&format!("{EXPORT}; {NEW_IDS}; {TRUNCATE}")]);
    for page in 0..7 {
        term.let_pass(SETTLE - 15);
        term.sql(&format!(
            "INSERT INTO classes SELECT * FROM sheet ORDER BY class_id OFFSET {} LIMIT 6",
            6 * page
        ));
    }
    term.let_pass(SETTLE);
    assert_eq!((term.why().as_str(), term.new_writes()), ("", 0));
    term.assert_silence();
}

#[test]
fn a_lone_cancellation_overtakes_an_accident_in_its_own_course() {
    let term = Term::new();
    term.edits(&["DELETE FROM classes WHERE scheduled_start > at(4, 0, '0:00')"]);
    term.let_pass(1);
    term.edits(&[&cancel(ALGEBRA, 0)]);
    term.hears(term.ravi, "1 cancelled", &[&term.date(0, 2)]);
    assert_eq!(term.why(), "accident");
    term.let_pass(BULK - 2 * SETTLE);
    term.hears(term.ravi, "9 cancelled", &[]);
}

#[test]
fn the_wrong_year_or_an_empty_group_waits_and_a_far_date_has_its_year() {
    let term = Term::new();
    let year: String = term.value("SELECT to_char(at(1, 2, '09:00') + '365 days', ' YYYY')");
    for (week, typo, changes, phrase) in [
        (1, later("365 days"), "1 moved", format!("{year} at 09:00")),
        (2, later("-365 days"), "1 cancelled", term.date(2, 2)),
        (3, "lab_group = 'L-1'".to_owned(), "1 cancelled", term.date(3, 2)),
    ] {
        term.edits(&[&format!("UPDATE classes SET {typo} WHERE {}", class(ALGEBRA, week))]);
        assert_eq!((term.why().as_str(), term.new_writes()), ("accident", 0), "{typo}");
        term.let_pass(BULK - SETTLE);
        term.hears(term.ravi, changes, &[&phrase]);
        term.new_writes();
    }
    let typo = format!("UPDATE sheet SET lab_group = 'L-1' WHERE {}", class(ALGEBRA, 4));
    term.edits(&[&format!("{EXPORT}; {NEW_IDS}; {typo}; {TRUNCATE}; {LOAD}")]);
    assert_eq!(term.why(), "accident");
}

#[test]
fn a_class_that_ends_before_it_starts_stays_as_it_was_until_it_is_mended_or_cancelled() {
    let term = Term::new();
    let typo = |table, week| {
        format!(
            "UPDATE {table} SET scheduled_start = scheduled_start + '5h' WHERE {}",
            class(ALGEBRA, week)
        )
    };
    let fix = |week| {
        format!(
            "UPDATE classes SET scheduled_end = scheduled_end + '5h' WHERE {}",
            class(ALGEBRA, week)
        )
    };
    term.edits(&[&typo("classes", 1)]);
    term.let_pass(10 * BULK);
    term.sql("SELECT attendrix.release_changes()");
    assert_eq!((term.why().as_str(), term.new_writes()), ("problem", 0));
    assert_eq!(term.count("attendrix.problems WHERE kind = 'class_times'"), 1);
    term.edits(&[&cancel(ALGEBRA, 1)]);
    term.hears(term.ravi, "1 cancelled", &[&format!("{} at 09:00", term.date(1, 2))]);

    term.new_writes();
    term.sql(&format!("{EXPORT}; {NEW_IDS}; {}", typo("sheet", 2)));
    term.edits(&[TRUNCATE, LOAD]);
    term.let_pass(10 * BULK);
    assert_eq!((term.why().as_str(), term.new_writes()), ("problem", 0));
    assert!(term.news(term.ravi).is_empty());
    term.edits(&[&fix(2)]);
    term.hears(term.ravi, "1 moved", &["at 14:00"]);
    assert_eq!((term.why().as_str(), term.new_writes()), ("", 2));

    // A start and an end that are moved one after the other are one change.
    term.edits(&[&typo("classes", 3)]);
    assert!(term.news(term.ravi).is_empty());
    term.edits(&[&fix(3)]);
    let push = term.hears(term.ravi, "1 moved", &["at 14:00", "at 09:00)"]);
    assert_eq!(push.data["type"], "class_rescheduled");
}

fn replace_classes(term: &Term, id: &str, venue: &str) {
    term.sql(&format!(
        "CREATE OR REPLACE VIEW attendrix_app.classes AS
         SELECT {id} AS class_id, course_id, lab_group, scheduled_start AS starts_at,
                scheduled_end AS ends_at, {venue} AS venue, is_cancelled, is_extra_class, cancellation_reason
         FROM classes"
    ));
}

#[test]
fn two_rows_with_one_id_are_a_problem_and_no_news() {
    let term = Term::new();
    let first: uuid::Uuid =
        term.value(&format!("SELECT class_id FROM classes WHERE {}", class(ALGEBRA, 1)));
    replace_classes(
        &term,
        &format!("CASE venue WHEN 'Twin' THEN '{first}' ELSE class_id END"),
        "venue",
    );
    term.edits(&[&insert(ALGEBRA, "1, 0, '09:00'", "Twin"), "SELECT attendrix.sweep()"]);
    let problem = format!("attendrix.problems WHERE (kind, subject) = ('shared_id', '{first}')");
    assert_eq!((term.count(&problem), term.why().as_str(), term.new_writes()), (1, "problem", 0));
    term.assert_silence();
}

#[test]
fn a_cell_that_makes_a_view_raise_is_an_error_with_the_value_and_loses_no_change() {
    let room = "'Room ' || substr(venue, 6)::integer";
    let by_id = "CASE WHEN substr(venue, 6)::integer > 0 THEN class_id END";
    for (id, venue, holds_up_others) in [("class_id", room, false), (by_id, "venue", true)] {
        let term = Term::new();
        replace_classes(&term, id, venue);
        term.sql(&format!("UPDATE classes SET venue = 'Room TBA' WHERE {}", class(BIOLOGY, 1)));
        term.sql(&cancel(ALGEBRA, 1));
        let found = "attendrix.doctor() WHERE (name, status) = ('changes', 'error')
                     AND detail ~ 'attendrix_app.classes .* not published.*\"TBA\"'";
        assert_eq!(term.count(found), 1);
        assert_eq!(term.count("attendrix.doctor() WHERE hint ~ 'hold up nobody'"), 0);
        if !holds_up_others {
            term.let_pass(SETTLE);
            term.hears(term.ravi, "1 cancelled", &[]);
        }
        term.edits(&["UPDATE classes SET venue = 'Room 1' WHERE venue = 'Room TBA'"]);
        term.hears(term.asha, "1 cancelled", &["Algebra"]);
    }
}

#[test]
fn reloads_under_a_hold_pile_nothing_up() {
    let term = Term::new();
    term.sql(&format!(
        "SELECT attendrix.hold_changes(); {EXPORT}; DELETE FROM sheet WHERE {}",
        class(ALGEBRA, 1)
    ));
    for _ in 0..100 {
        term.sql(&format!("{NEW_IDS}; DELETE FROM classes; {LOAD}"));
    }
    assert_eq!(term.why(), "hold");
    let held = [
        "attendrix_impl.touch WHERE source <> 'attendance'",
        "attendrix_impl.waiting",
        "attendrix.pending_changes",
    ];
    assert_eq!(held.map(|rows| term.count(rows)), [0, 42 + 41, 1]);
}

#[test]
fn many_lone_changes_leave_two_places_under_the_cap() {
    let office = Office::of(World::builder().set("attendrix.push_cap", "9"));
    for class in &office.classes[..12] {
        office.cancel_class(*class);
        office.wait_until_idle();
    }
    assert_eq!(office.news(office.asha).len(), 7);
    office.add_extra_class(&office.algebra, 9);
    office.hears(
        office.asha,
        "timetable_changed",
        &["5 of your classes", "4 cancelled", "1 moved"],
    );
    office.sql("SELECT attendrix.evaluate_notifications()");
    office.hears(office.asha, "class_reminder", &[]);
}

#[test]
fn cancelling_and_restoring_beside_enrolment_changes_never_says_the_same_twice() {
    let office = Office::new();
    let film = office.add_course("Film");
    let mut random = fastrand::Rng::with_seed(11);
    for round in 0..300 {
        office.change_class(office.classes[0], &format!("is_cancelled = {}", round % 2 == 0));
        match random.u8(..6) {
            0 => office.enrol(office.ravi, &[]),
            1 => office.enrol(office.ravi, &[&office.algebra]),
            2 => office.enrol(office.asha, &[&office.algebra, &film]),
            3 => office.enrol(office.asha, &[&office.algebra]),
            4 => office.wait_until_idle(),
            _ => {}
        }
    }
    for student in [office.asha, office.ravi] {
        // Whoever comes back to a course in which they heard a class was off hears of the others too.
        let mut news = office.news(student);
        news.retain(|(_, body)| body.contains("cancelled") || body.contains("back on"));
        assert!(news.len() > 4 && news[0].0 == "class_cancelled", "{news:#?}");
        let is_off = Vec::from_iter(news.iter().map(|(_, body)| body.contains("cancelled")));
        assert!(is_off.windows(2).all(|pair| pair[0] != pair[1]), "{news:#?}");
        assert!(student == office.ravi || news.last().unwrap().1.contains("back on"));
    }
}
