//! The default generator.

use attendrix_tests::{BATCH, World, zone_where_it_is};
use chrono::{DateTime, Timelike, Utc};
use serde_json::json;
use uuid::Uuid;

use crate::support::Summaries;

fn lines(world: &World, student: Uuid) -> Vec<String> {
    world.column(&format!(
        "SELECT concat_ws(' ', course_name, attended || '/' || held, percent, change)
         FROM attendrix.summary_courses WHERE user_id = '{student}' ORDER BY 1"
    ))
}

#[test]
fn students_get_their_figures_and_the_coordinator_those_below_target() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let ravi = world.add_student("Ravi Menon", &[&algebra]);
    let tutor = world.add_student("Tara Tutor", &[&algebra]);
    world.sql(&format!("UPDATE users SET role = 'faculty' WHERE id = '{tutor}'"));
    world.prefer(asha, "action_tone = 'direct'");
    world.add_past_class(&algebra, "2025-02-10T09:00:00Z", &[asha]);
    world.add_past_class(&algebra, "2025-02-11T09:00:00Z", &[]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[ravi]);
    world.add_past_class(&algebra, "2025-05-11T09:00:00Z", &[]);
    world.add_past_class(&algebra, "2025-05-12T09:00:00Z", &[]);
    world.cancel_class(world.add_past_class(&algebra, "2025-05-13T09:00:00Z", &[asha]));
    world.add_past_class(&algebra, "2025-08-01T09:00:00Z", &[asha]);
    world.enable_by_day();

    assert_eq!(world.execute("2025-Q2"), "queued");
    world.wait_until_idle();

    assert_eq!(lines(&world, asha), ["Algebra 3/3 100.0 50.0"]);
    assert_eq!(lines(&world, ravi), ["Algebra 2/3 66.6 -33.4"]);
    let totals =
        "SELECT concat_ws(' ', audience, percent, change) FROM attendrix.summaries ORDER BY 1";
    assert_eq!(
        world.column::<String>(totals),
        ["coordinator 83.3 8.3", "student 100.0 50.0", "student 66.6 -33.4"]
    );
    let below = "SELECT ARRAY[coordinator_id, student_id] FROM attendrix.summary_below_target";
    assert_eq!(world.value::<Vec<Uuid>>(below), [tutor, ravi]);
    assert_eq!([asha, ravi, tutor].map(|user| world.pushes(user).len()), [1, 1, 1]);
    let push = &world.pushes(asha)[0];
    assert!(push.body.contains("Your Q2 2025 summary is ready"), "{}", push.body);
    assert_eq!(push.data, json!({"type": "summary_ready", "id": "2025-Q2"}));

    world.sql(&format!("DELETE FROM users WHERE id = '{ravi}'"));
    world.wait_until_idle();
    assert_eq!(world.count(&format!("attendrix.summaries WHERE user_id = '{ravi}'")), 0);
    assert_eq!(world.count("attendrix.summary_below_target"), 0);
}

#[test]
fn a_summary_uses_the_enrolment_and_batch_of_its_period() {
    let world = World::new();
    let (algebra, botany) = (world.add_course("Algebra"), world.add_course("Botany"));
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[]);
    world.add_past_class(&botany, "2025-05-10T11:00:00Z", &[]);
    world.add_organisation("B2", "UTC");
    world.enrol(asha, &[&botany]);
    world.sql("UPDATE users SET batch_id = 'B2'");
    // Ravi is known from the start, but takes up algebra only now.
    let ravi = world.add_student("Ravi Menon", &[&botany]);
    world.backdate(ravi);
    world.enrol(ravi, &[&algebra]);
    world.enable_by_day();

    world.sql("SELECT attendrix.execute_summary_job('half_year', NULL, '2025-H1')");
    world.wait_until_idle();

    assert_eq!(lines(&world, asha), ["Algebra 1/1 100.0"]);
    assert_eq!(lines(&world, ravi), ["Botany 1/1 100.0"]);
    let organisations = world.column::<String>("SELECT organisation_id FROM attendrix.summaries");
    assert_eq!(organisations, [BATCH; 2]);
}

#[test]
fn a_period_without_classes_pushes_nothing() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_student("Tara Tutor", &[]);
    world.sql("UPDATE users SET role = 'admin' WHERE full_name = 'Tara Tutor'");
    world.add_past_class(&algebra, "2025-02-10T09:00:00Z", &[asha]);
    world.enable_by_day();

    world.execute("2025-Q2");
    world.wait_until_idle();

    assert_eq!(world.outcomes(), ["queued", "success"]);
    assert_eq!(world.count("attendrix.summaries"), 0);
    assert_eq!(world.standins.counts().onesignal.calls, 0);
}

#[test]
fn a_period_holds_its_first_instant_but_not_its_end_and_only_ones_own_lab() {
    let world = World::new();
    let lab = world.add_course("Systems Lab");
    let asha = world.add_student("Asha Nair", &[]);
    let enrolment = json!([{"courseId": lab.id, "labSubBatch": {"sub_batch": "L1"}}]);
    world.rows("UPDATE users SET enrolled_courses = $1", &[&enrolment]);
    world.prefer(asha, "attendance_threshold = 50");
    // Midnight in Asia/Kolkata, the default zone.
    world.add_past_class(&lab, "2025-03-31T18:29:59Z", &[]);
    world.add_past_class(&lab, "2025-03-31T18:30:00Z", &[asha]);
    world.add_past_class(&lab, "2025-06-30T18:30:00Z", &[]);
    world.sql("BEGIN");
    for group in ["L1", "L2"] {
        let class = world.add_past_class(&lab, "2025-05-10T09:00:00Z", &[]);
        world.change_class(class, &format!("lab_group = '{group}'"));
    }
    world.sql("COMMIT; SELECT attendrix.enable_summaries()");

    world.execute("2025-Q2");
    world.wait_for_status(BATCH, "success");

    assert_eq!(lines(&world, asha), ["Systems Lab 1/2 50.0 -50.0"]);
    assert_eq!(world.count("attendrix.summary_courses WHERE target = 50 AND NOT below_target"), 1);
}

#[test]
fn an_app_that_keeps_no_absences_tells_nobody_that_they_attended_everything() {
    let world = World::builder().without_setup().set("attendrix.max_attempts", "1").start();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[]);
    world.sql("DROP TABLE absences");
    world.setup();
    world.enable_by_day();

    world.execute("2025-Q2");
    world.wait_until_idle();

    let error: String = world.value("SELECT last_error FROM attendrix.summary_runs");
    assert!(error.contains("no table \"absences\""), "{error}");
    assert!(lines(&world, asha).is_empty() && world.pushes(asha).is_empty());
}

#[test]
fn a_summary_made_at_night_is_announced_in_the_morning() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[]);
    let zone = zone_where_it_is(0);
    world.sql(&format!(
        "SELECT attendrix.set_organisation_time_zone('{BATCH}', '{zone}'), attendrix.enable_summaries()"
    ));

    world.execute("2025-Q2");
    world.wait_until_idle();

    assert_eq!(lines(&world, asha).len(), 1);
    assert!(world.pushes(asha).is_empty());
    let due: DateTime<Utc> = world.value("SELECT vt FROM pgmq.q_notification_queue");
    assert_eq!((due.with_timezone(&zone).hour(), due.minute()), (8, 0));
    assert!((due - Utc::now()).num_hours() <= 8);
    world.sql("UPDATE pgmq.q_notification_queue SET vt = now()");
    world.wait_until_idle();
    assert_eq!(world.pushes(asha).len(), 1);
}

#[test]
fn a_forced_rerun_corrects_the_figures_without_a_second_push() {
    let world = World::new();
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    world.add_past_class(&algebra, "2025-05-10T09:00:00Z", &[asha]);
    world.enable_by_day();
    world.execute("2025-Q2");
    world.wait_until_idle();

    world.sql("DELETE FROM absences; DELETE FROM attendrix.notification_log");
    assert_eq!(world.execute("2025-Q2"), "already_done");
    world.sql("SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2', force => true)");
    world.wait_until_idle();

    assert_eq!(lines(&world, asha), ["Algebra 1/1 100.0"]);
    assert_eq!(world.pushes(asha).len(), 1);
    assert_eq!(world.value::<i32>("SELECT revision FROM attendrix.summary_runs"), 2);
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs the real semester")]
fn a_real_semesters_figures_equal_a_plain_count() {
    let world = World::builder().without_setup().start_on_semester();
    // Moved back so that the semester straddles 1 April, with seeded cancellations and absences.
    world.sql(
        "UPDATE classes SET scheduled_start = scheduled_start + shift, scheduled_end = scheduled_end + shift,
                            is_cancelled = md5(class_id::text) < '08'
         FROM (SELECT make_interval(days => date '2025-02-17' - start_date) FROM semesters) s (shift);
         CREATE TABLE sitting AS
         SELECT u.id AS user_id, c.course_id, c.class_id, c.is_cancelled,
                to_char(c.scheduled_start AT TIME ZONE 'Asia/Kolkata', 'YYYY-\"Q\"Q') AS period_key
         FROM users u, jsonb_array_elements(u.enrolled_courses) e, classes c
         WHERE c.course_id = e ->> 'courseId'
           AND (c.lab_group IS NULL OR c.lab_group = e #>> '{labSubBatch,sub_batch}');
         INSERT INTO absences (user_id, class_id)
         SELECT user_id, class_id FROM sitting WHERE md5(user_id::text || class_id) < '28';
         CREATE TABLE plain AS
         SELECT user_id, course_id, period_key, count(*) - count(absence_id) AS attended, count(*) AS held
         FROM sitting LEFT JOIN absences USING (user_id, class_id) WHERE NOT is_cancelled GROUP BY 1, 2, 3;
         ANALYZE",
    );
    world.setup();
    world.sql(
        "SELECT attendrix.enable_summaries();
         SELECT attendrix.execute_summary_job('quarterly', NULL, key) FROM unnest('{2025-Q1,2025-Q2}'::text[]) key",
    );
    world.wait_until_idle_within(std::time::Duration::from_secs(180));

    assert!(world.count("plain WHERE attended < held") > 10_000);
    let differences = "attendrix.summary_courses s FULL JOIN plain p USING (user_id, course_id, period_key)
         LEFT JOIN plain q ON (q.user_id, q.course_id, q.period_key, p.period_key) = (p.user_id, p.course_id, '2025-Q1', '2025-Q2')
         WHERE (s.attended, s.held, s.below_target, s.change) IS DISTINCT FROM (p.attended, p.held, p.attended < 0.8 * p.held,
                (1000 * p.attended / p.held - 1000 * q.attended / q.held) / 10.0)";
    assert_eq!(world.count(differences), 0);
    assert_eq!(
        world.count("attendrix.summaries"),
        world.count("(SELECT DISTINCT user_id, period_key FROM plain) readers")
    );
}
