//! What a class shows, who teaches it, and tasks that differ among a course's students.

use attendrix_tests::{SEMESTER, World};
use serde_json::Value;
use uuid::Uuid;

use crate::term::*;

/// With every default, but for the waits, which these stories skip.
fn term() -> Term {
    let term = Term::of(World::builder().with_defaults());
    term.sql(
        "ALTER TABLE classes ADD kind text, ADD tutor uuid, ADD url text, ADD remark text, ADD wing text;
         CREATE OR REPLACE VIEW attendrix_app.classes AS
         SELECT class_id, course_id, classes.lab_group, scheduled_start AS starts_at,
                scheduled_end AS ends_at, venue, is_cancelled, is_extra_class, cancellation_reason,
                kind AS title, tutor AS teacher_id, full_name AS teacher_name, url AS link,
                remark AS note, jsonb_build_object('east_wing', wing) AS details
         FROM classes LEFT JOIN users ON users.id = tutor;
         ALTER TABLE tasks ADD lab_group text;
         CREATE OR REPLACE VIEW attendrix_app.tasks AS
         SELECT task_id, batch_id, course_code, task_type, title, description, due_date AS due_at,
                exam_start AS exam_starts_at, exam_end AS exam_ends_at, venue, is_visible, lab_group
         FROM tasks;
         CREATE TABLE seating (task_id uuid, user_id uuid, hall text);
         CREATE OR REPLACE VIEW attendrix_app.exam_seats AS
         SELECT task_id, user_id, hall AS venue FROM seating;
         SELECT attendrix.watch('seating', 'exam_seats', 'task_id')",
    );
    term.setup();
    assert_eq!(term.new_writes(), 0);
    term
}

fn release(term: &Term, edit: &str) {
    term.sql(&format!("{edit}; SELECT attendrix.release_changes()"));
    term.wait_until_idle();
}

fn set(term: &Term, assignments: &str) -> Uuid {
    release(term, &format!("UPDATE classes SET {assignments} WHERE {}", class(ALGEBRA, 1)));
    term.value(&format!("SELECT class_id FROM classes WHERE {}", class(ALGEBRA, 1)))
}

fn feed(term: &Term, person: Uuid) -> Vec<Value> {
    let secret: String = term.value_with("SELECT attendrix.create_calendar_feed($1)", &[&person]);
    serde_json::from_value(term.value_with("SELECT attendrix.calendar_feed($1)", &[&secret]))
        .unwrap()
}

fn add_teacher(term: &Term, name: &str) -> Uuid {
    let teacher = term.add_student(name, &[]);
    term.prefer(teacher, "action_tone = 'roast', time_format = '24h', timezone = 'UTC'");
    term.connect_google(teacher);
    teacher
}

#[test]
fn details_reach_events_and_feeds_in_silence_and_are_in_the_next_push() {
    let term = term();
    let teacher = add_teacher(&term, "Tutor Example");
    let class = set(
        &term,
        &format!(
            "kind = 'Lab', tutor = '{teacher}', url = 'https://example.edu/a?b=1', remark = 'Bring <b>goggles</b>', wing = 'E2'"
        ),
    );
    term.assert_silence();
    let shown = "T101\nTeacher: Tutor Example\nhttps://example.edu/a?b=1\nBring <b>goggles</b>\nEast wing: E2";
    let event = term.event(term.ravi, class).unwrap();
    let escaped = shown.replace('<', "&lt;").replace('>', "&gt;");
    assert_eq!((event.summary.as_str(), event.description), ("Algebra (Lab)", Some(escaped)));
    let in_feed = |item: &Value| item["title"] == "Algebra (Lab)" && item["description"] == shown;
    assert!(feed(&term, term.ravi).iter().any(in_feed));

    let details = [
        "Algebra (Lab)",
        "Teacher: Tutor Example",
        "Bring <b>goggles</b>",
        "https://example.edu/a?b=1",
    ];
    for (round, tone) in ["direct", "playful", "roast", "motivational"].iter().enumerate() {
        term.prefer(term.ravi, &format!("action_tone = '{tone}'"));
        set(&term, &format!("venue = 'Lab {round}'"));
        term.hears(term.ravi, "1 moved", &details);
        let reminder: String = term.value_with(
            "SELECT body FROM attendrix.preview_notification($1, 'class_reminder', jsonb_build_object('class_id', $2::uuid))",
            &[&term.ravi, &class],
        );
        assert!(details.iter().all(|detail| reminder.contains(detail)), "{reminder}");
    }
}

#[test]
fn a_further_field_takes_a_line_in_the_view_and_a_line_in_a_template() {
    let term = term();
    term.sql(
        "INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
         VALUES ('class_rescheduled', 'direct', 'Moved', '{{ venue }}, wing {{ east_wing }}')",
    );
    set(&term, "venue = 'Annexe', wing = 'E2'");
    term.hears(term.ravi, "1 moved", &["Annexe, wing E2"]);

    set(&term, "url = 'https://example.edu/' || repeat('a', 500)");
    assert_eq!(term.count("attendrix.problems WHERE kind = 'class_details'"), 1);
}

#[test]
fn a_substitute_gets_the_class_and_students_hear_of_the_other_teacher() {
    let term = term();
    let [regular, substitute] =
        ["Tutor Example", "Cover Example"].map(|name| add_teacher(&term, name));
    term.sql(&format!(
        "UPDATE classes SET tutor = '{regular}' WHERE course_id = '{ALGEBRA}';
         SELECT attendrix.release_changes(announce => false)"
    ));
    let class = set(&term, &format!("tutor = '{substitute}'"));
    let lesson = format!("Algebra on {} at 09:00", term.date(1, 2));
    let push =
        term.hears(term.ravi, "1 moved", &[&format!("{lesson} is now taught by Cover Example")]);
    assert_eq!(
        (&push.data["type"], push.title.as_str()),
        (&"class_rescheduled".into(), "Teacher change: Algebra")
    );
    term.hears(substitute, "1 added", &[&format!("Cover: You are teaching {lesson} in Room 1.")]);
    term.hears(regular, "1 cancelled", &[&format!("Tutor: You are no longer teaching {lesson}")]);
    assert_eq!([regular, substitute].map(|teacher| term.events(teacher).len()), [12, 1]);
    assert!(term.event(substitute, class).is_some() && feed(&term, substitute).len() == 1);

    set(&term, "venue = 'Annexe'");
    assert!(term.hears(substitute, "1 moved", &["Annexe"]).body.starts_with("Cover: "));
    let reminders = "SELECT attendrix.evaluate_notifications(at(1, 2, '08:49'))";
    term.sql(reminders);
    let reminded =
        "SELECT user_id FROM attendrix.notification_log WHERE notification_type = 'class_reminder'";
    let reminded: Vec<Uuid> = term.column(reminded);
    assert!(reminded.len() == 3 && reminded.contains(&substitute), "{reminded:?}");
}

#[test]
fn a_task_for_one_group_reaches_only_that_group_and_outlasts_the_groups_name() {
    let term = term();
    release(&term, &format!("UPDATE users SET lab_group = 'L2' WHERE id = '{}'", term.ravi));
    release(
        &term,
        &format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, due_date, lab_group)
             VALUES ('{SEMESTER}', 'T101', 'assignment', 'Lab report', now() + '20h', 'l2')"
        ),
    );
    term.hears(term.ravi, "1 added", &["Lab report"]);
    release(
        &term,
        "UPDATE tasks SET lab_group = 'B'; UPDATE users SET lab_group = 'B' WHERE lab_group = 'L2'",
    );
    term.assert_silence();
    let has_it =
        |student| term.events(student).iter().any(|event| event.summary == "Due: Lab report");
    assert_eq!([term.asha, term.ravi].map(has_it), [false, true]);
    term.sql("SELECT attendrix.evaluate_notifications()");
    let reminded =
        "SELECT user_id FROM attendrix.notification_log WHERE notification_type = 'task_due_soon'";
    assert_eq!(term.column::<Uuid>(reminded), [term.ravi]);

    release(&term, &format!("UPDATE users SET lab_group = 'B' WHERE id = '{}'", term.asha));
    term.hears(term.asha, "1 added", &["Lab report"]);
}

#[test]
fn an_exam_that_a_student_loses_by_its_group_or_their_own_is_told() {
    let term = term();
    let regroup = |group| {
        release(
            &term,
            &format!("UPDATE users SET lab_group = '{group}' WHERE id = '{}'", term.ravi),
        )
    };
    let add = |at: &str, venue: &str, group: &str| {
        format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start, venue, lab_group)
             VALUES ('{SEMESTER}', 'T101', 'exam', 'Viva', at(5, 0, '{at}'), '{venue}', {group})"
        )
    };
    regroup("L2");
    release(&term, &add("10:00", "V1", "NULL"));
    term.hears(term.asha, "1 added", &[]);
    term.hears(term.ravi, "1 added", &[]);

    release(&term, "UPDATE tasks SET lab_group = 'L1'");
    term.hears(term.ravi, "1 cancelled", &["Viva", "withdrawn"]);
    term.assert_silence();
    release(&term, "UPDATE tasks SET lab_group = 'L2'");
    term.hears(term.asha, "1 cancelled", &["Viva", "withdrawn"]);
    term.hears(term.ravi, "1 restored", &["10:00"]);

    release(&term, &add("14:00", "V2", "'L1'"));
    term.hears(term.asha, "1 added", &["14:00"]);
    regroup("L1");
    term.hears(term.ravi, "1 added, 1 cancelled", &["10:00 (withdrawn)", "14:00 in V2 (new)"]);

    release(&term, "UPDATE tasks SET exam_start = at(5, 0, '14:00') WHERE lab_group = 'L2'");
    term.assert_silence();
    regroup("L2");
    term.hears(term.ravi, "1 moved", &["now in V1 (it was in V2)"]);

    release(&term, &term.enrolling(term.ravi, &[]));
    term.assert_silence();
}

#[test]
fn a_reason_for_a_move_does_not_run_into_what_the_class_shows() {
    let term = term();
    let class = set(&term, "remark = 'Bring goggles'");
    release(
        &term,
        &format!(
            "UPDATE classes SET is_cancelled = true, cancellation_reason = 'Rain' WHERE class_id = '{class}';
             {}; UPDATE classes SET remark = 'Bring goggles' WHERE venue = 'Barn'",
            insert(ALGEBRA, "1, 5, '09:00'", "Barn")
        ),
    );
    term.hears(term.ravi, "1 moved", &["Note: Bring goggles\nReason: Rain"]);
}

#[test]
fn each_student_sees_their_own_exam_hall_and_hears_only_of_that() {
    let term = term();
    release(
        &term,
        &format!(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, exam_start, venue)
             VALUES ('{SEMESTER}', 'T101', 'exam', 'Midterm', now() + '50h', 'Main Hall');
             INSERT INTO seating SELECT task_id, '{}', 'Gym' FROM tasks",
            term.ravi
        ),
    );
    term.hears(term.asha, "1 added", &["Main Hall"]);
    term.hears(term.ravi, "1 added", &["Gym"]);

    term.sql("UPDATE seating SET hall = 'Library'");
    term.let_pass(10);
    term.hears(
        term.ravi,
        "1 moved",
        &["has a change of room: it is now in Library (it was in Gym)"],
    );
    term.assert_silence();
    let hall = |student| {
        let exam = term.events(student).into_iter().find(|event| event.summary == "Exam: Midterm");
        exam.unwrap().location.unwrap()
    };
    assert_eq!([term.asha, term.ravi].map(hall), ["Main Hall", "Library"]);
    term.sql("SELECT attendrix.evaluate_notifications()");
    let is_reminded = |push: &std::sync::Arc<attendrix_standins::Push>| {
        push.data["type"] == "exam_reminder" && push.body.contains("Library")
    };
    assert!(term.news(term.ravi).iter().any(is_reminded));
}

#[test]
fn keep_cancelled_leaves_a_cancelled_class_in_calendars_and_feeds_marked_and_free() {
    let term = term();
    let class = set(&term, "is_cancelled = true, cancellation_reason = 'Rain'");
    assert!(term.event(term.ravi, class).is_none());

    term.set("attendrix.keep_cancelled", "on");
    attendrix_tests::eventually("it is back", || term.event(term.ravi, class).is_some());
    let event = term.event(term.ravi, class).unwrap();
    assert_eq!(
        (event.summary.as_str(), event.description.unwrap().lines().next()),
        ("Cancelled: Algebra", Some("Rain"))
    );
    assert!(event.transparent);
    let gateway = attendrix_sandbox::Gateway::start(&term.server, &[]).unwrap();
    let secret: String =
        term.value_with("SELECT attendrix.create_calendar_feed($1)", &[&term.ravi]);
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let mut reply = agent.get(format!("{}/calendar/{secret}.ics", gateway.url())).call().unwrap();
    let marked = "TRANSP:TRANSPARENT\r\nSTATUS:CANCELLED\r\nSUMMARY:Cancelled: Algebra\r\n";
    assert_eq!(reply.body_mut().read_to_string().unwrap().matches(marked).count(), 1);
    term.want_overviews(term.ravi);
    let brief = "SELECT would_send FROM attendrix.preview_notification($1, 'daily_brief', at => at(1, 2, '07:00'))";
    assert!(!term.value_with::<bool>(brief, &[&term.ravi]));

    release(&term, &insert(ALGEBRA, "1, 2, '09:00'", "Annexe"));
    assert!(
        term.events(term.ravi).iter().all(|event| event.summary == "Algebra" && !event.transparent)
    );
}
