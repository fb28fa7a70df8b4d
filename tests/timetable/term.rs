//! A college in the middle of its term, with real waits at the door.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use attendrix_standins::Push;
use attendrix_tests::{BATCH, Builder, SEMESTER, World};
use uuid::Uuid;

/// Six times the default, so that the time that a test really takes is nothing beside it.
pub const SETTLE: u32 = 60;
pub const BULK: u32 = 720;
pub const SEATS: u32 = 12 * SETTLE;

pub const ALGEBRA: &str = "T101_B1";
pub const BIOLOGY: &str = "T102_B1";
pub const CHEMISTRY: &str = "T103_B1";

/// Algebra meets on Wednesdays at 09:00, Biology on Fridays at 11:00 and Chemistry on Tuesdays at
/// 14:00: in week -2, which is past, and in weeks 0 to 12, which are all to come. Asha takes all
/// three and Ravi only Algebra. Both are in group L1, and connected to Google.
pub struct Term {
    world: World,
    pub asha: Uuid,
    pub ravi: Uuid,
    heard: RefCell<HashMap<Uuid, usize>>,
    writes: RefCell<u64>,
}

/// A condition for the class of a course in a week.
pub fn class(course: &str, week: i32) -> String {
    format!(
        "course_id = '{course}' AND scheduled_start >= at({week}, 0, '0:00') AND scheduled_start < at({week}, 7, '0:00')"
    )
}

/// An assignment that moves a class.
pub fn later(by: &str) -> String {
    format!("scheduled_start = scheduled_start + '{by}', scheduled_end = scheduled_end + '{by}'")
}

/// Inserts a class of 100 minutes, which begins at `at(week, day, time)`.
pub fn insert(course: &str, at: &str, venue: &str) -> String {
    format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
         VALUES ('{BATCH}', '{SEMESTER}', '{course}', '{venue}', at({at}), at({at}) + '100 min')"
    )
}

impl Term {
    pub fn new() -> Self {
        Self::of(Self::builder())
    }

    pub fn builder() -> Builder {
        World::builder()
            .set("attendrix.settle_delay", &format!("{SETTLE}s"))
            .set("attendrix.bulk_delay", &format!("{BULK}s"))
            .set("attendrix.default_time_zone", "UTC")
    }

    pub fn of(builder: Builder) -> Self {
        let world = builder.without_setup().start();
        let courses = ["Algebra", "Biology", "Chemistry"].map(|name| world.add_course(name));
        let asha = world.add_student("Asha Nair", &Vec::from_iter(&courses));
        let ravi = world.add_student("Ravi Menon", &[&courses[0]]);
        world.sql(&format!(
            "DO $$ BEGIN EXECUTE format(
                 'CREATE FUNCTION at(week integer, day integer, start time) RETURNS timestamptz
                  RETURN (%L::date + 7 * week + day + start) AT TIME ZONE ''UTC''',
                 date_trunc('week', now() AT TIME ZONE 'UTC')::date + 7);
             END $$;
             UPDATE users SET lab_group = 'L1';
             UPDATE user_preferences SET time_format = '24h', timezone = 'UTC', action_tone = 'direct';
             INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
             SELECT '{BATCH}', '{SEMESTER}', course, 'Room 1', starts, starts + '100 min'
             FROM (VALUES ('{ALGEBRA}', 2, time '09:00'), ('{BIOLOGY}', 4, '11:00'), ('{CHEMISTRY}', 1, '14:00'))
                      AS slot (course, day, start),
                  generate_series(-2, 12) AS week, at(week, day, start) AS starts
             WHERE week <> -1"
        ));
        world.setup();
        world.connect_everyone();
        let term =
            Self { world, asha, ravi, heard: RefCell::default(), writes: RefCell::default() };
        assert_eq!(term.new_writes(), 4 * 13);
        term
    }

    /// Commits each statement by itself, a second after the one before.
    #[track_caller]
    pub fn types(&self, statements: &[&str]) {
        for statement in statements {
            self.sql(statement);
            self.let_pass(1);
        }
    }

    /// Types the statements, and lets the settle delay pass.
    #[track_caller]
    pub fn edits(&self, statements: &[&str]) {
        self.types(statements);
        self.let_pass(SETTLE);
    }

    /// More students of Algebra, whose seats are published.
    pub fn add_others(&self, count: usize) {
        self.sql(&format!(
            r#"INSERT INTO users (id, email, full_name, batch_id, lab_group, enrolled_courses)
               SELECT gen_random_uuid(), n || '@example.edu', 'Student Example', '{BATCH}', 'L1', '["{ALGEBRA}"]'
               FROM generate_series(1, {count}) AS n;
               SELECT attendrix.release_changes()"#
        ));
    }

    /// A statement that replaces a student's courses. Each is an id, or an id and a group.
    pub fn enrolling(&self, student: Uuid, courses: &[&str]) -> String {
        let entry = |course: &&str| match course.split_once(' ') {
            Some((id, group)) => {
                serde_json::json!({"courseId": id, "labSubBatch": {"sub_batch": group}})
            }
            None => serde_json::json!(course),
        };
        let courses = serde_json::Value::from_iter(courses.iter().map(entry));
        format!("UPDATE users SET enrolled_courses = '{courses}' WHERE id = '{student}'")
    }

    /// The student's pushes since the last look.
    #[track_caller]
    pub fn news(&self, student: Uuid) -> Vec<Arc<Push>> {
        self.wait_until_idle();
        let pushes = self.pushes(student);
        let earlier = self.heard.borrow_mut().insert(student, pushes.len());
        pushes[earlier.unwrap_or(0)..].to_vec()
    }

    /// One push has come since the last look, which stands for `changes`: "1 added, 2 moved".
    #[track_caller]
    pub fn hears(&self, student: Uuid, changes: &str, phrases: &[&str]) -> Arc<Push> {
        let news = self.news(student);
        let [push] = &news[..] else { panic!("expected {changes}, got {news:#?}") };
        let counted: Option<String> = self.value_with(
            "SELECT string_agg(count || ' ' || change, ', ' ORDER BY change) FROM (
                 SELECT one.change, count(*) FROM attendrix.notification_log
                 JOIN attendrix.notification_changes AS one USING (user_id, dedup_key)
                 WHERE user_id = $1 AND idempotency_key::text = $2 GROUP BY 1) AS counted",
            &[&student, &push.key],
        );
        assert_eq!(counted.as_deref(), Some(changes), "{}", push.body);
        for phrase in phrases {
            assert!(push.body.contains(phrase), "{phrase:?} is not in {:?}", push.body);
        }
        Arc::clone(push)
    }

    #[track_caller]
    pub fn assert_silence(&self) {
        let news = [self.news(self.asha), self.news(self.ravi)].concat();
        assert!(news.is_empty(), "{news:#?}");
    }

    /// The reasons for which anything waits.
    #[track_caller]
    pub fn why(&self) -> String {
        self.wait_until_idle();
        self.column::<String>("SELECT DISTINCT why FROM attendrix.pending_changes ORDER BY 1")
            .join(" ")
    }

    /// Counts the calendar writes since the last call.
    #[track_caller]
    pub fn new_writes(&self) -> u64 {
        self.wait_until_idle();
        let writes = self.standins.counts().google.writes;
        writes - self.writes.replace(writes)
    }

    /// As a push shows a day, where day 0 is Monday: "Wed 13 Jan".
    pub fn date(&self, week: i32, day: i32) -> String {
        self.value(&format!(
            "SELECT to_char(at({week}, {day}, '12:00') AT TIME ZONE 'UTC', 'Dy FMDD Mon')"
        ))
    }
}

impl Deref for Term {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
