//! The words that the stories about scheduled jobs share.

use std::time::Duration;

use attendrix_standins::Nasa;
use attendrix_tests::{
    BATCH, Course, SEMESTER, World, eventually, eventually_within, zone_where_it_is,
};
use chrono::{DateTime, NaiveDate, Timelike, Utc};
use uuid::Uuid;

/// NASA's day. If that is about to turn, waits for the next, so that no story straddles two.
pub fn nasas_day() -> NaiveDate {
    eventually_within(Duration::from_secs(240), "NASA's day has turned", || {
        let clock = Utc::now().with_timezone(&chrono_tz::America::New_York);
        clock.hour() != 0 || !(2..5).contains(&clock.minute())
    });
    Nasa::today()
}

pub fn instant(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

pub trait Summaries {
    fn add_organisation(&self, id: &str, zone: &str);
    /// Switches summaries on for [`BATCH`], in a zone where pushes go out at once.
    fn enable_by_day(&self);
    /// Registers a generator that keeps its requests in `calls`, and then runs these statements.
    fn generate_with(&self, statements: &str);
    /// How many runs the tick queued.
    fn tick(&self, at: &str) -> i32;
    /// The outcome of asking for one of [`BATCH`]'s quarters.
    fn execute(&self, period: &str) -> String;
    fn add_past_class(&self, course: &Course, start: &str, absent: &[Uuid]) -> Uuid;
    fn outcomes(&self) -> Vec<String>;
    fn wait_for_status(&self, organisation: &str, status: &str);
}

impl Summaries for World {
    fn add_organisation(&self, id: &str, zone: &str) {
        let add =
            "INSERT INTO batches (batch_id, department_id, department_name) VALUES ($1, $1, $1)";
        self.rows(add, &[&id]);
        self.rows("SELECT FROM attendrix.set_organisation_time_zone($1, $2)", &[&id, &zone]);
    }

    fn enable_by_day(&self) {
        self.add_batch();
        self.sql(&format!(
            "SELECT attendrix.set_organisation_time_zone('{BATCH}', '{}'), attendrix.enable_summaries()",
            zone_where_it_is(11)
        ));
    }

    fn generate_with(&self, statements: &str) {
        self.sql(&format!(
            "CREATE TABLE IF NOT EXISTS calls (request jsonb);
             CREATE OR REPLACE FUNCTION generate(request jsonb) RETURNS void LANGUAGE plpgsql
             AS $f$ BEGIN INSERT INTO public.calls VALUES (request); {statements} END $f$;
             SELECT attendrix.register_summary_generator('generate(jsonb)')"
        ));
    }

    fn tick(&self, at: &str) -> i32 {
        self.value_with("SELECT attendrix.run_due_summaries($1)", &[&instant(at)])
    }

    fn execute(&self, period: &str) -> String {
        self.value_with(
            "SELECT outcome FROM attendrix.execute_summary_job('quarterly', ARRAY[$1], $2)",
            &[&BATCH, &period],
        )
    }

    fn add_past_class(&self, course: &Course, start: &str, absent: &[Uuid]) -> Uuid {
        // A student whose seat is seen after the class would be a late joiner.
        self.let_it_be_published();
        let class = self.value_with(
            "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
             VALUES ($1, $2, $3, $4, $4::timestamptz + interval '1 hour') RETURNING class_id",
            &[&BATCH, &SEMESTER, &course.id, &instant(start)],
        );
        let mark = "INSERT INTO absences (class_id, user_id) SELECT $1, unnest($2::uuid[])";
        self.rows(mark, &[&class, &absent]);
        class
    }

    fn outcomes(&self) -> Vec<String> {
        self.column("SELECT outcome FROM attendrix.summary_events ORDER BY event_id")
    }

    #[track_caller]
    fn wait_for_status(&self, organisation: &str, status: &str) {
        let runs = format!(
            "attendrix.summary_runs WHERE organisation_id = '{organisation}' AND status = '{status}'"
        );
        eventually(&format!("a run of {organisation} is {status}"), || self.count(&runs) > 0);
    }
}
