//! Attendance figures are the app's, and each fall below the target is announced once.

use attendrix_tests::World;
use uuid::Uuid;

use crate::support::{Pushing, assert_says};

const ALERT: &str = "attendance_alert";

#[test]
fn the_figures_are_those_of_the_apps_formulas() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let past = world.add_past_classes(&algebra, 20);
    // None of these counts, whether or not the student is marked absent.
    let cancelled = world.add_class(&algebra, -300);
    world.cancel_class(cancelled);
    let uncounted =
        [cancelled, world.add_class(&algebra, 300), world.add_lab(&algebra, "L2", -600)];
    world.sql(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body) VALUES ('weekly_summary', 'playful', '',
         '{% for c in courses %}{{ c.attended }}/{{ c.held }} at {{ c.target }}: skip {{ c.can_skip }}, attend {{ c.must_attend }}{% endfor %}')",
    );
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.mark_absent(asha, &uncounted);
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
            let skip = (1..).take_while(|more| 100 * attended >= target * (20 + more)).count();
            let attend =
                (0..).find(|more| 100 * (attended + more) >= target * (20 + more)).unwrap();
            assert_eq!(
                summary(),
                format!("{attended}/20 at {target}: skip {skip}, attend {attend}")
            );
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
