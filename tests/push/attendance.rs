//! Attendance figures are the app's, and each fall below the target is announced once.

use attendrix_tests::{BATCH, Course, SEMESTER, World};
use uuid::Uuid;

use crate::support::{Pushing, assert_says};

const ALERT: &str = "attendance_alert";

/// One a day, from the day after tomorrow.
fn add_coming_classes(world: &World, course: &Course, count: i32) {
    world.sql(&format!(
        "SET attendrix.announce = off;
         INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
         SELECT '{BATCH}', '{SEMESTER}', '{}', starts, starts + interval '1 hour'
         FROM generate_series(2, {count} + 1) day, LATERAL (SELECT now() + day * interval '1 day') t (starts);
         RESET attendrix.announce",
        course.id
    ));
    world.let_it_be_published();
}

#[test]
fn the_figures_are_those_of_the_apps_formulas() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let past = world.add_past_classes(&algebra, 20);
    add_coming_classes(&world, &algebra, 29);
    // None of these counts, whether or not the student is marked absent.
    let cancelled = world.add_class(&algebra, -300);
    world.cancel_class(cancelled);
    let uncounted =
        [cancelled, world.add_class(&algebra, 300), world.add_lab(&algebra, "L2", -600)];
    world.sql(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body) VALUES ('weekly_summary', 'playful', '',
         '{% for c in courses %}{{ c.attended }}/{{ c.held }} at {{ c.target }}: skip {{ c.can_skip }}, {% if c.out_of_reach %}at best {{ c.best_percent }}{% else %}attend {{ c.must_attend }}{% endif %}{% endfor %}')",
    );
    world.mark_absent(asha, &uncounted);
    world.want_overviews(asha);
    let summary = || -> String {
        world.value_with(
            "SELECT body FROM attendrix.preview_notification($1, 'weekly_summary')",
            &[&asha],
        )
    };

    for attended in (0..20).rev() {
        world.mark_absent(asha, &[past[attended]]);
        for target in [50, 75, 80, 85, 99] {
            world.prefer(asha, &format!("attendance_threshold = {target}"));
            // By counting classes one at a time, not by the formulas.
            let skip = (1..=30).take_while(|more| 100 * attended >= target * (20 + more)).count();
            let advice = (0..=30)
                .find(|more| 100 * (attended + more) >= target * (20 + more))
                .map_or(format!("at best {}", 2 * (attended + 30)), |more| {
                    format!("attend {more}")
                });
            assert_eq!(summary(), format!("{attended}/20 at {target}: skip {skip}, {advice}"));
        }
    }

    for (preference, required, target) in [
        ("90", "75", 90),
        ("NULL", "75", 75),
        ("NULL", "null", 80),
        ("0", "0", 80),
        ("100", "75", 100),
    ] {
        world.prefer(asha, &format!("attendance_threshold = {preference}"));
        world.sql(&format!(
            "UPDATE users SET enrolled_courses = '[{{\"courseId\": \"{}\", \"attendance\": {{\"required\": {required}}}}}]'",
            algebra.id
        ));
        assert!(summary().starts_with(&format!("0/20 at {target}:")), "{}", summary());
    }
}

#[test]
fn an_alert_comes_once_for_each_fall() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let past = world.add_past_classes(&algebra, 20);
    add_coming_classes(&world, &algebra, 15);
    let alerts = || {
        world.tick();
        world.tick();
        world.wait_until_idle();
        world.got(asha, ALERT)
    };

    world.mark_absent(asha, &past[..4]);
    assert!(alerts().is_empty(), "16 of 20 is safe");
    world.mark_absent(asha, &past[4..5]);
    assert_says(&alerts()[0], &["75% (15 of 20)", "next 5 in a row"]);
    world.mark_absent(asha, &past[5..6]);
    assert_eq!(alerts().len(), 1);

    world.sql("DELETE FROM absences");
    assert_eq!(alerts().len(), 1);
    world.mark_absent(asha, &past[..7]);
    assert_says(&alerts()[1], &["65% (13 of 20)", "next 15 in a row"]);

    // An absence marked by mistake is corrected before the alert leaves.
    world.sql("DELETE FROM absences");
    world.tick();
    world.pause_pushes();
    world.mark_absent(asha, &past);
    world.tick();
    world.sql("DELETE FROM absences");
    world.resume_pushes();
    assert_eq!(alerts().len(), 2);
    world.assert_fate(asha, ALERT, "obsolete: attendance is back at the target");
}

#[test]
fn last_semester_counts_for_neither_alerts_nor_weekly_figures() {
    let world = World::builder().with_example_timetable().start();
    world.sql(include_str!("../../example/history.sql"));
    let aarav: Uuid = world.value("SELECT id FROM users WHERE full_name = 'Aarav Example'");
    world.sql("UPDATE user_preferences SET quiet_hours_enabled = false");
    world.sql(&format!(
        "WITH missed AS (
             INSERT INTO classes (semester_id, batch_id, course_id, scheduled_start, scheduled_end)
             SELECT md5('this semester')::uuid, 'CS-2', 'CS201_A', starts, starts + interval '1 minute'
             FROM generate_series(now() - interval '4 hours', now() - interval '1 hour', '1 hour') starts
             RETURNING class_id
         )
         INSERT INTO absences (user_id, class_id) SELECT '{aarav}', class_id FROM missed"
    ));
    world.tick();
    world.wait_until_idle();
    assert_says(&world.only(aarav, ALERT), &["Data Structures", "0% (0 of 4)"]);
    assert_eq!(
        world.count("attendrix.notification_log WHERE notification_type = 'attendance_alert'"),
        1
    );

    // Any one sign that the semester is over is enough.
    let weekly =
        format!("SELECT body FROM attendrix.preview_notification('{aarav}', 'weekly_summary')");
    for (active, ended, batch, counted) in [
        (false, "current_date", "NULL", false),
        (true, "current_date - 8", "NULL", false),
        (true, "current_date", "md5('this semester')::uuid", false),
        (true, "current_date", "NULL", true),
    ] {
        world.sql(&format!(
            "UPDATE semesters SET is_active = {active}, end_date = {ended} WHERE semester_name = 'Last semester';
             UPDATE batches SET semester_id = {batch}"
        ));
        let body: String = world.value(&weekly);
        assert_eq!(body.contains("0 of 4"), !counted, "{active}, {ended}, {batch}: {body}");
    }
}

#[test]
fn a_target_that_is_out_of_reach_is_called_so_in_every_tone() {
    let world = World::builder().with_defaults().without_setup().start();
    let algebra = world.add_course("Algebra");
    let tones = ["playful", "direct", "roast", "motivational"];
    let students = world.add_students(24, &[&algebra]);
    let past = world.add_past_classes(&algebra, 10);
    add_coming_classes(&world, &algebra, 5);
    for (&student, tone) in students.iter().zip(tones.iter().cycle()) {
        world.prefer(student, &format!("action_tone = '{tone}'"));
        world.mark_absent(student, &past[..6]);
    }
    world.setup();
    world.tick();
    world.wait_until_idle();
    for student in students {
        let alert = world.only(student, ALERT);
        assert_says(&alert, &["(4 of 10)", "out of reach: with 5 left", "can get is 60%"]);
        assert!(!alert.body.contains("in a row") && !alert.body.contains("within reach"));
    }
}

#[test]
fn a_tick_counts_only_those_of_whom_something_has_changed() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(5, &[&algebra]);
    let past = world.add_past_classes(&algebra, 10);
    students.iter().for_each(|&student| world.mark_absent(student, &past[..1]));
    world.wait_until_idle();
    let counted = |change: &str| -> Vec<Uuid> {
        world.sql(change);
        world.wait_until_idle();
        world.sql("BEGIN; SELECT attendrix.evaluate_notifications()");
        let counted = world.column(
            "SELECT user_id FROM attendrix_impl.attendance_check
             WHERE xmin = pg_current_xact_id()::xid",
        );
        world.sql("COMMIT");
        counted
    };
    assert_eq!(counted("SELECT").len(), 5);
    assert!(counted("SELECT attendrix.sweep()").len() <= 5);
    assert!(counted("SELECT attendrix.sweep()").is_empty());
    let (asha, class) = (students[0], past[1]);
    let mark = format!("INSERT INTO absences (user_id, class_id) VALUES ('{asha}', '{class}')");
    assert_eq!(counted(&mark), [asha]);
    assert!(world.got(asha, ALERT).is_empty(), "8 of 10 is safe");

    // Neither a class that is cancelled afterwards nor a write that fires no trigger is missed.
    let cancel = format!("UPDATE classes SET is_cancelled = true WHERE class_id = '{}'", past[9]);
    assert_eq!(counted(&cancel).len(), 5);
    let ravi = students[1];
    let unseen = format!(
        "BEGIN; ALTER TABLE absences DISABLE TRIGGER USER;
         INSERT INTO absences (user_id, class_id) VALUES ('{ravi}', '{class}');
         ALTER TABLE absences ENABLE TRIGGER USER; COMMIT; SELECT attendrix.sweep()"
    );
    assert_eq!(counted(&unseen), [ravi]);
    world.wait_until_idle();
    for student in [asha, ravi] {
        assert_says(&world.only(student, ALERT), &["(7 of 9)"]);
    }
}

#[test]
fn a_reload_of_absences_or_preferences_repeats_no_alert_and_spoils_no_summary() {
    let world = World::builder().with_defaults().without_setup().start();
    let algebra = world.add_course("Algebra");
    let students = world.add_students(22, &[&algebra]);
    let past = world.add_past_classes(&algebra, 10);
    students.iter().for_each(|&student| world.mark_absent(student, &past[..3]));
    world.prefer(students[0], "attendance_threshold = 50");
    world.setup();
    let alerts_after = |statements: &str| {
        world.sql(statements);
        world.wait_until_idle();
        world.sql("SELECT attendrix.sweep()");
        world.wait_until_idle();
        world.tick();
        world.wait_until_idle();
        students.iter().map(|&student| world.got(student, ALERT).len()).sum::<usize>()
    };
    assert_eq!(alerts_after("SELECT"), 21);
    world.mark_absent(students[1], &past[3..4]);
    assert_eq!(alerts_after("TRUNCATE user_preferences"), 21);
    assert_eq!(alerts_after("CREATE TABLE register AS TABLE absences; DELETE FROM absences"), 21);
    assert_eq!(alerts_after("INSERT INTO absences TABLE register"), 21);

    world.sql(
        "TRUNCATE absences; SELECT attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly')",
    );
    attendrix_tests::eventually("the run waits", || {
        world.count("attendrix.summary_runs WHERE last_error ~ 'lost all their absences'") == 1
    });
}
