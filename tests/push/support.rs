//! The words that the stories about pushes share.

use std::sync::Arc;

use attendrix_standins::Push;
use attendrix_tests::{BATCH, Course, SEMESTER, World, eventually, zone_where_it_is};
use chrono_tz::Tz;
use serde_json::{Value, json};
use uuid::Uuid;

/// A zone whose clocks now show between nine and noon.
pub fn morning_zone() -> Tz {
    zone_where_it_is(9)
}

pub trait Pushing {
    /// Adds the types `news` (bulk) and `alarm` (urgent), whose body is the variable `text`.
    fn with_own_types(self) -> Self;
    /// Students made in one statement, with no quiet hours.
    fn add_crowd(&self, count: i32) -> Vec<Uuid>;
    fn add_task(&self, course: &Course, title: &str, due_in: &str) -> Uuid;
    fn add_exam(&self, course: &Course, title: &str, starts_in: &str) -> Uuid;
    /// One class on each of the last `count` days, newest first.
    fn add_past_classes(&self, course: &Course, count: i32) -> Vec<Uuid>;
    fn mark_absent(&self, student: Uuid, classes: &[Uuid]);
    /// Gives a student quiet hours that began an hour ago.
    fn quiet_for(&self, student: Uuid, length: &str);
    fn notify(&self, students: &[Uuid], kind: &str, vars: Value, key: &str);
    /// Sends `text` as a push of one of our own types, with the text as its dedup key.
    fn announce(&self, students: &[Uuid], kind: &str, text: &str);
    fn tick(&self);
    /// Lets the time pass until the waiting pushes of a type are due.
    fn hurry(&self, kind: &str);
    fn pause_pushes(&self);
    fn resume_pushes(&self);
    /// A tick may add other reminders, so stories look at one type.
    fn got(&self, student: Uuid, kind: &str) -> Vec<Arc<Push>>;
    #[track_caller]
    fn only(&self, student: Uuid, kind: &str) -> Arc<Push>;
    fn bodies(&self, student: Uuid) -> Vec<String>;
    /// `outcome: reason` for each notification of a type so far, from `explain_notifications`.
    fn fates(&self, student: Uuid, kind: &str) -> Vec<String>;
    #[track_caller]
    fn assert_fate(&self, student: Uuid, kind: &str, beginning: &str);
    #[track_caller]
    fn wait_for_fate(&self, student: Uuid, kind: &str, beginning: &str);
}

impl Pushing for World {
    fn with_own_types(self) -> Self {
        self.sql(
            "INSERT INTO attendrix.notification_types (notification_type, urgent) VALUES ('news', false), ('alarm', true);
             INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
             VALUES ('news', 'direct', 'News', '{{ text }}'), ('alarm', 'direct', 'Alarm', '{{ text }}')",
        );
        self
    }

    fn add_crowd(&self, count: i32) -> Vec<Uuid> {
        self.add_batch();
        self.column(&format!(
            "WITH student AS (
                 INSERT INTO users (id, email, full_name, batch_id)
                 SELECT gen_random_uuid(), n || '@example.edu', 'Student' || n || ' Example', '{BATCH}'
                 FROM generate_series(1, {count}) n RETURNING id
             )
             INSERT INTO user_preferences (user_id, quiet_hours_enabled) SELECT id, false FROM student RETURNING user_id"
        ))
    }

    fn add_task(&self, course: &Course, title: &str, due_in: &str) -> Uuid {
        self.let_it_be_published();
        self.value_with(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, due_date)
             VALUES ($1, $2, 'assignment', $3, now() + $4::text::interval) RETURNING task_id",
            &[&SEMESTER, &course.code, &title, &due_in],
        )
    }

    fn add_exam(&self, course: &Course, title: &str, starts_in: &str) -> Uuid {
        self.let_it_be_published();
        self.value_with(
            "INSERT INTO tasks (semester_id, course_code, task_type, title, venue, exam_start, exam_end)
             SELECT $1, $2, 'exam', $3, 'Main Hall', starts, starts + interval '2 hours'
             FROM (SELECT now() + $4::text::interval) exam (starts) RETURNING task_id",
            &[&SEMESTER, &course.code, &title, &starts_in],
        )
    }

    fn add_past_classes(&self, course: &Course, count: i32) -> Vec<Uuid> {
        (1..=count).map(|days| self.add_class(course, -days * 24 * 60)).collect()
    }

    fn mark_absent(&self, student: Uuid, classes: &[Uuid]) {
        let mark = "INSERT INTO absences (user_id, class_id) SELECT $1, unnest($2::uuid[])";
        self.rows(mark, &[&student, &classes]);
    }

    fn quiet_for(&self, student: Uuid, length: &str) {
        let local = "date_trunc('second', now() AT TIME ZONE timezone)";
        self.prefer(
            student,
            &format!(
                "quiet_hours_enabled = true, quiet_hours_start = {local} - interval '1 hour',
                 quiet_hours_end = {local} + interval '{length}'"
            ),
        );
    }

    fn notify(&self, students: &[Uuid], kind: &str, vars: Value, key: &str) {
        self.rows("SELECT FROM attendrix.notify($1, $2, $3, $4)", &[&students, &kind, &vars, &key]);
    }

    fn announce(&self, students: &[Uuid], kind: &str, text: &str) {
        self.notify(students, kind, json!({"text": text}), text);
    }

    fn tick(&self) {
        self.sql("SELECT attendrix.evaluate_notifications()");
    }

    fn hurry(&self, kind: &str) {
        let hurry = "UPDATE attendrix.notification_log SET due_at = now() WHERE due_at > now() AND notification_type = $1";
        self.rows(hurry, &[&kind]);
    }

    fn pause_pushes(&self) {
        self.sql("SELECT attendrix.pause('notification_queue')");
        // A turn that began before the pause may still take work.
        eventually("the worker has seen the pause", || {
            self.count("attendrix.workers WHERE name = 'notify' AND waiting_for LIKE '%paused'")
                == 1
        });
    }

    fn resume_pushes(&self) {
        self.sql("SELECT attendrix.resume('notification_queue')");
    }

    fn got(&self, student: Uuid, kind: &str) -> Vec<Arc<Push>> {
        self.pushes(student).into_iter().filter(|push| push.data["type"] == kind).collect()
    }

    fn only(&self, student: Uuid, kind: &str) -> Arc<Push> {
        let got = self.got(student, kind);
        assert_eq!(got.len(), 1, "{kind}: {got:#?} and {:#?}", self.fates(student, kind));
        got[0].clone()
    }

    fn bodies(&self, student: Uuid) -> Vec<String> {
        self.pushes(student).iter().map(|push| push.body.clone()).collect()
    }

    fn fates(&self, student: Uuid, kind: &str) -> Vec<String> {
        let query = "SELECT outcome || ': ' || reason FROM attendrix.explain_notifications($1)
                     WHERE notification_type = $2 AND outcome <> 'upcoming'";
        self.rows(query, &[&student, &kind]).iter().map(|row| row.get(0)).collect()
    }

    fn assert_fate(&self, student: Uuid, kind: &str, beginning: &str) {
        let fates = self.fates(student, kind);
        assert!(
            fates.iter().any(|fate| fate.starts_with(beginning)),
            "no {kind} is {beginning:?}: {fates:#?}"
        );
    }

    fn wait_for_fate(&self, student: Uuid, kind: &str, beginning: &str) {
        eventually(&format!("a {kind} is {beginning:?}"), || {
            self.fates(student, kind).iter().any(|fate| fate.starts_with(beginning))
        });
    }
}

#[track_caller]
pub fn assert_says(push: &Push, phrases: &[&str]) {
    let text = format!("{}\n{}", push.title, push.body);
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in {text:?}");
    }
}
