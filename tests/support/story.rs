//! What happens in the app. These write only the app's tables, and work on either schema.

use attendrix_sandbox::{example, oracle};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{OrFail, World};

/// The batch and the semester that all of a story's students and classes are in.
pub const BATCH: &str = "B1";
pub const SEMESTER: Uuid = Uuid::from_u128(0x5e3e57e2_0000_4000_8000_000000000001);

/// An offering of a course.
#[derive(Clone, Debug)]
pub struct Course {
    /// What classes and enrolments name.
    pub id: String,
    /// What tasks and exams name.
    pub code: String,
}

impl World {
    /// Adds [`BATCH`] and [`SEMESTER`] if they are absent, as the other helpers do by themselves.
    #[track_caller]
    pub fn add_batch(&self) {
        self.sql(&format!(
            "INSERT INTO semesters (semester_id, semester_name, start_date, end_date)
             SELECT '{SEMESTER}', 'Monsoon', current_date - 60, current_date + 120
             WHERE NOT EXISTS (SELECT FROM semesters WHERE semester_id = '{SEMESTER}');
             INSERT INTO batches (batch_id, department_id, department_name, semester_id)
             SELECT '{BATCH}', 'CS', 'Computer Science', '{SEMESTER}'
             WHERE NOT EXISTS (SELECT FROM batches WHERE batch_id = '{BATCH}')"
        ));
    }

    #[track_caller]
    pub fn add_course(&self, name: &str) -> Course {
        self.add_batch();
        let code = format!("T{}", 101 + self.count("courses"));
        let id = format!("{code}_{BATCH}");
        self.rows(
            "WITH course AS (INSERT INTO courses (course_code, course_name) VALUES ($1, $2))
             INSERT INTO batch_courses (batch_id, course_code, course_id) VALUES ($3, $1, $4)",
            &[&code, &name, &BATCH, &id],
        );
        Course { id, code }
    }

    /// A student with the default preferences, but for those that depend on when a test runs: no
    /// quiet hours, and no daily brief or weekly summary until [`Self::want_overviews`].
    #[track_caller]
    pub fn add_student(&self, full_name: &str, courses: &[&Course]) -> Uuid {
        self.add_batch();
        let id = Uuid::new_v4();
        self.rows(
            "WITH student AS (
                 INSERT INTO users (id, email, full_name, batch_id, enrolled_courses)
                 VALUES ($1, $2, $3, $4, $5)
             )
             INSERT INTO user_preferences (user_id, quiet_hours_enabled, notif_daily_brief, notif_weekly_summary)
             VALUES ($1, false, false, false)",
            &[&id, &format!("{id}@example.edu"), &full_name, &BATCH, &enrolment(courses)],
        );
        id
    }

    /// Students named `Student1 Example` and so on.
    #[track_caller]
    pub fn add_students(&self, count: usize, courses: &[&Course]) -> Vec<Uuid> {
        (1..=count).map(|n| self.add_student(&format!("Student{n} Example"), courses)).collect()
    }

    /// Replaces a student's courses.
    #[track_caller]
    pub fn enrol(&self, student: Uuid, courses: &[&Course]) {
        self.let_it_be_published();
        self.rows(
            "UPDATE users SET enrolled_courses = $2 WHERE id = $1",
            &[&student, &enrolment(courses)],
        );
    }

    /// As if the student had had their first seats before any class was held.
    #[track_caller]
    pub fn backdate(&self, student: Uuid) {
        self.let_it_be_published();
        self.sql(&format!(
            "UPDATE attendrix_impl.enrolment SET valid_from = '-infinity' WHERE user_id = '{student}'"
        ));
    }

    /// Changes preferences: `prefer(asha, "action_tone = 'roast'")`.
    #[track_caller]
    pub fn prefer(&self, student: Uuid, assignments: &str) {
        self.sql(&format!(
            "INSERT INTO user_preferences (user_id) VALUES ('{student}') ON CONFLICT DO NOTHING;
             UPDATE user_preferences SET {assignments} WHERE user_id = '{student}'"
        ));
    }

    /// Switches on the daily brief and the weekly summary, which a tick adds at some hours.
    #[track_caller]
    pub fn want_overviews(&self, student: Uuid) {
        self.prefer(student, "notif_daily_brief = DEFAULT, notif_weekly_summary = DEFAULT");
    }

    /// An hour's class in `Room 1`, this many minutes from now.
    #[track_caller]
    pub fn add_class(&self, course: &Course, in_minutes: i32) -> Uuid {
        self.insert_class(course, in_minutes, None, false)
    }

    #[track_caller]
    pub fn add_lab(&self, course: &Course, lab_group: &str, in_minutes: i32) -> Uuid {
        self.insert_class(course, in_minutes, Some(lab_group), false)
    }

    #[track_caller]
    pub fn add_extra_class(&self, course: &Course, in_minutes: i32) -> Uuid {
        self.insert_class(course, in_minutes, None, true)
    }

    /// Changes a class: `change_class(class, "venue = 'Room 2'")`.
    #[track_caller]
    pub fn change_class(&self, class: Uuid, assignments: &str) {
        let update = format!("UPDATE classes SET {assignments} WHERE class_id = $1 RETURNING 1");
        assert_eq!(self.rows(&update, &[&class]).len(), 1, "there is no class {class}");
    }

    #[track_caller]
    pub fn cancel_class(&self, class: Uuid) {
        self.change_class(class, "is_cancelled = true");
    }

    #[track_caller]
    pub fn restore_class(&self, class: Uuid) {
        self.change_class(class, "is_cancelled = false");
    }

    #[track_caller]
    pub fn move_class(&self, class: Uuid, by_minutes: i32) {
        let by = format!("interval '{by_minutes} minutes'");
        self.change_class(
            class,
            &format!(
                "scheduled_start = scheduled_start + {by}, scheduled_end = scheduled_end + {by}"
            ),
        );
    }

    /// Imports a grant whose refresh token is `ok-` and the student's id.
    #[track_caller]
    pub fn connect_google(&self, student: Uuid) {
        example::connect_student(&mut self.db(), student).or_fail();
        self.connected.lock().unwrap().insert(student);
    }

    /// Connects every student in one statement, and returns them.
    #[track_caller]
    pub fn connect_everyone(&self) -> Vec<Uuid> {
        example::connect_everyone(&mut self.db()).or_fail();
        let students = oracle::students(&mut self.db()).or_fail();
        self.connected.lock().unwrap().extend(&students);
        students
    }

    #[track_caller]
    fn insert_class(&self, course: &Course, minutes: i32, lab: Option<&str>, extra: bool) -> Uuid {
        // A student who joins a course in the same change hears nothing of it.
        self.let_it_be_published();
        let class = self.value_with(
            "INSERT INTO classes (batch_id, semester_id, course_id, lab_group, is_extra_class,
                                  venue, scheduled_start, scheduled_end)
             SELECT $1, $2, $3, $4, $5, 'Room 1', starts, starts + interval '1 hour'
             FROM date_trunc('second', now() + make_interval(mins => $6)) AS starts
             RETURNING class_id",
            &[&BATCH, &SEMESTER, &course.id, &lab, &extra, &minutes],
        );
        self.let_it_be_published();
        class
    }
}

fn enrolment(courses: &[&Course]) -> Value {
    courses.iter().map(|course| json!({"courseId": course.id, "courseCode": course.code})).collect()
}
