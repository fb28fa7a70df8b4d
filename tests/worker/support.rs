//! The words that the stories about workers share.

use std::fs;

use attendrix_standins::{Effect, Fault, Route};
use attendrix_tests::{BATCH, Builder, OrFail, World, eventually};
use chrono::{DateTime, Utc};
use postgres::Client;
use uuid::Uuid;

pub const WORKERS: [&str; 3] = ["calendar", "notify", "job"];

/// A world whose workers look for work only once a minute, unless something wakes them.
pub fn without_polling() -> Builder {
    World::builder()
        .set("attendrix.poll_interval", "60s")
        .set("attendrix.lease_ttl", "1h")
        .set("attendrix.visibility_timeout", "1h")
}

/// The statement that tells each student, by name, that `course` is cancelled: a call for each.
pub fn telling(students: &[Uuid], course: &str) -> String {
    let ids: Vec<String> = students.iter().map(Uuid::to_string).collect();
    format!(
        "SELECT attendrix.notify('{{{}}}', 'class_cancelled', '{{\"course_name\": \"{course}\"}}', '{course}')",
        ids.join(",")
    )
}

/// A field of `/proc/PID/status`, without its unit.
pub fn process_field(status_file: &str, field: &str) -> String {
    let status = fs::read_to_string(status_file).or_fail();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()).expect("a known field").to_owned()
}

/// What a worker or the launcher last did, or why it waits.
pub fn activity(db: &mut Client, name: &str) -> String {
    let query = "SELECT coalesce(max(query), '') FROM pg_stat_activity WHERE backend_type ~ $1";
    db.query_one(query, &[&format!("^attendrix {name}")]).or_fail().get(0)
}

/// Students of one course, which has one class. Nobody is connected.
pub struct Class {
    pub students: Vec<Uuid>,
    pub id: Uuid,
}

pub trait Workers {
    fn class_of(&self, students: usize) -> Class;
    /// The same, with everyone's calendar filled.
    fn connected_class_of(&self, students: usize) -> Class;
    fn tell(&self, students: &[Uuid], course: &str);
    fn assert_told_once(&self, students: &[Uuid], course: &str);
    /// Has OneSignal and Google accept a push and a change of room for each student, and then keep
    /// the workers waiting for the answers.
    fn hang_calls(&self, class: &Class, course: &str);
    /// Asks for a summary from a generator that runs these statements.
    fn summarise_with(&self, statements: &str);
    fn wait_for_reason(&self, name: &str, words: &str);
    fn wait_for_event(&self, name: &str, wait_event: &str);
    fn wait_for_turns(&self, name: &str, turns: usize);
    /// Failed attempts that waiting work and dead letters have spent.
    fn attempts_spent(&self) -> i64;
    /// Messages and pushes that are marked as having been under way at a crash.
    fn suspects(&self) -> i64;
}

impl Workers for World {
    fn class_of(&self, students: usize) -> Class {
        let course = self.add_course("Algebra");
        Class {
            students: self.add_students(students, &[&course]),
            id: self.add_class(&course, 600),
        }
    }

    fn connected_class_of(&self, students: usize) -> Class {
        let class = self.class_of(students);
        self.connect_everyone();
        self.wait_until_idle();
        class
    }

    #[track_caller]
    fn tell(&self, students: &[Uuid], course: &str) {
        self.sql(&telling(students, course));
    }

    #[track_caller]
    fn assert_told_once(&self, students: &[Uuid], course: &str) {
        for &student in students {
            let pushes = self.pushes(student);
            let told = pushes.iter().filter(|push| push.body.contains(course)).count();
            assert_eq!(told, 1, "pushes about {course} among {pushes:?}");
        }
    }

    #[track_caller]
    fn hang_calls(&self, class: &Class, course: &str) {
        let pushes = self.standins.inject(Fault::onesignal(Effect::HangAfter));
        let writes = self.standins.inject(Fault::google(Effect::HangAfter).route(Route::Batch));
        self.tell(&class.students, course);
        // Renaming a course changes calendars and is announced to nobody.
        self.sql("UPDATE courses SET course_name = course_name || ' II'");
        let each = class.students.len() as u64;
        eventually("every call hangs", || {
            self.standins.fired(pushes) >= each && self.standins.fired(writes) >= each
        });
    }

    #[track_caller]
    fn summarise_with(&self, statements: &str) {
        self.add_batch();
        self.sql(&format!(
            "CREATE FUNCTION generate(request jsonb) RETURNS void LANGUAGE plpgsql
             AS $f$ BEGIN {statements} END $f$;
             SELECT attendrix.register_summary_generator('generate(jsonb)'), attendrix.enable_summaries();
             SELECT attendrix.execute_summary_job('quarterly', ARRAY['{BATCH}'])"
        ));
    }

    #[track_caller]
    fn wait_for_reason(&self, name: &str, words: &str) {
        let mut db = self.new_session();
        eventually(&format!("the {name} says that it waits because of {words:?}"), || {
            let said = activity(&mut db, name);
            said.starts_with("waiting: ") && said.contains(words)
        });
    }

    #[track_caller]
    fn wait_for_event(&self, name: &str, wait_event: &str) {
        let waiting = format!(
            "pg_stat_activity WHERE backend_type = 'attendrix {name} worker' AND wait_event = '{wait_event}'"
        );
        eventually(&format!("the {name} worker waits on {wait_event}"), || {
            self.count(&waiting) > 0
        });
    }

    #[track_caller]
    fn wait_for_turns(&self, name: &str, turns: usize) {
        let rested = format!(
            "SELECT max(state_change) FROM pg_stat_activity WHERE backend_type ~ '^attendrix {name}' AND state = 'idle'"
        );
        let mut last = None;
        for _ in 0..=turns {
            eventually(&format!("the {name} takes another turn"), || {
                let at: Option<DateTime<Utc>> = self.value(&rested);
                at > last && std::mem::replace(&mut last, at) != at
            });
        }
    }

    fn attempts_spent(&self) -> i64 {
        self.value(
            "SELECT coalesce(sum(attempts::integer), 0) FROM (
                 SELECT headers #>> '{attendrix_history,attempts}' FROM pgmq.q_gcal_sync_queue
                 UNION ALL SELECT headers #>> '{attendrix_history,attempts}' FROM pgmq.q_notification_queue
                 UNION ALL SELECT headers #>> '{attendrix_history,attempts}' FROM pgmq.q_scheduled_job_queue
                 UNION ALL SELECT attempts::text FROM attendrix.jobs
                 UNION ALL SELECT history ->> 'attempts' FROM attendrix_impl.push_call WHERE due_at IS NOT NULL
                 UNION ALL SELECT attempts::text FROM attendrix.dead_letters) work (attempts)",
        )
    }

    fn suspects(&self) -> i64 {
        self.count("attendrix_impl.job WHERE is_suspect")
            + self.count("attendrix_impl.push_call WHERE suspect")
    }
}
