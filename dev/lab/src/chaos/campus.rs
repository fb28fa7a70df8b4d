//! The campus that a run plays on, and who attends what, worked out from the app's tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use attendrix_sandbox::command::output;
use attendrix_sandbox::{Server, example, oracle, workspace};
use chrono::{Datelike, Days, Utc};
use fastrand::Rng;
use uuid::Uuid;

/// The ticks stay off: a sweep every minute would mend a lost message, and so hide it.
pub const SETUP: &str = "
    SELECT attendrix.setup();
    DO $$ BEGIN
        IF to_regclass('cron.job') IS NOT NULL THEN
            UPDATE cron.job SET active = false WHERE active;
        END IF;
    END $$";

/// Who hears of a change to a class.
#[derive(Default)]
pub struct Hearers {
    pub sure: BTreeSet<Uuid>,
    /// They add and drop the class during the run, so they may hear or not.
    pub unsure: BTreeSet<Uuid>,
}

pub struct Campus {
    pub source: &'static str,
    /// In the order in which they connect.
    pub students: Vec<Uuid>,
    pub first_names: BTreeMap<Uuid, String>,
    /// Students who go back and forth between their own courses and those of another student.
    pub movers: BTreeMap<Uuid, Uuid>,
    /// Students who have switched all pushes off.
    pub muted: Vec<Uuid>,
    /// Each class that anyone attends.
    pub classes: BTreeMap<Uuid, Hearers>,
}

impl Campus {
    pub fn load(server: &Server, prefer_example: bool, rng: &mut Rng) -> Result<Self> {
        let mut db = server.connect()?;
        let shared = workspace::outside_data();
        let source = if !prefer_example && shared.join("timetable/load.sql").exists() {
            let today = Utc::now().date_naive();
            let monday = today + Days::new(14 - u64::from(today.weekday().num_days_from_monday()));
            let mut psql = server.psql();
            psql.current_dir(shared.join("timetable")).arg(format!("--set=monday={monday}"));
            output(psql.args(["--file=../app/schema.sql", "--file=load.sql"]))?;
            "the real semester"
        } else {
            example::create_tables(&mut db)?;
            example::load_timetable(&mut db)?;
            "example/timetable.sql"
        };
        db.batch_execute(&format!("CREATE EXTENSION attendrix; {SETUP}"))?;
        db.batch_execute(include_str!("set_up.sql"))?;

        let mut students = oracle::students(&mut db)?;
        rng.shuffle(&mut students);
        let few = students.len() / 20;
        let movers: BTreeMap<Uuid, Uuid> =
            students.iter().copied().zip(students.iter().rev().copied()).take(few).collect();
        let muted = students[few..2 * few].to_vec();
        db.execute(
            "INSERT INTO user_preferences (user_id, notifications_enabled)
             SELECT unnest($1::uuid[]), false
             ON CONFLICT (user_id) DO UPDATE SET notifications_enabled = false",
            &[&muted],
        )?;

        let timetable = oracle::timetable(&mut db, &students, Utc::now())?;
        let classes_of = |student| -> BTreeSet<&Uuid> {
            timetable.get(student).into_iter().flat_map(BTreeMap::keys).collect()
        };
        let mut classes: BTreeMap<Uuid, Hearers> = BTreeMap::new();
        for student in students.iter().filter(|student| !muted.contains(student)) {
            let own = classes_of(student);
            let borrowed = classes_of(movers.get(student).unwrap_or(student));
            for class in own.intersection(&borrowed) {
                classes.entry(**class).or_default().sure.insert(*student);
            }
            for class in own.symmetric_difference(&borrowed) {
                classes.entry(**class).or_default().unsure.insert(*student);
            }
        }
        let names = db.query("SELECT id, split_part(full_name, ' ', 1) FROM users", &[])?;
        let first_names = names.iter().map(|row| (row.get(0), row.get(1))).collect();
        Ok(Self { source, students, first_names, movers, muted, classes })
    }
}
