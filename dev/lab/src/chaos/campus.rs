//! The timetable that a run plays on, and who attends what, worked out from the app's tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use attendrix_sandbox::command::output;
use attendrix_sandbox::{Server, example, oracle, workspace};
use chrono::{Datelike, Days, Utc};
use uuid::Uuid;

/// The ticks stay off: the sweep would mend a lost message, and so hide it.
const SET_UP: &str = "
    CREATE EXTENSION attendrix;
    SELECT attendrix.setup();
    DO $$ BEGIN
        IF to_regclass('cron.job') IS NOT NULL THEN UPDATE cron.job SET active = false; END IF;
    END $$;
    INSERT INTO attendrix.notification_types (notification_type, urgent, quiet_hours)
    VALUES ('personal_note', true, 'bypass'), ('shared_note', false, 'bypass');
    INSERT INTO attendrix.notification_templates (notification_type, tone, title, body)
    SELECT kind, tone, 'A note', body
    FROM (VALUES ('personal_note', '{{ first_name }}, see {{ mark }}'), ('shared_note', 'See {{ mark }}')) t (kind, body),
         unnest(ARRAY['direct', 'playful', 'roast', 'motivational']) tone;
    ANALYZE";

pub struct Campus {
    pub source: &'static str,
    pub students: Vec<Uuid>,
    pub first_names: BTreeMap<Uuid, String>,
    /// Each class that anyone attends, with those who do at the start.
    pub classes: BTreeMap<Uuid, BTreeSet<Uuid>>,
}

impl Campus {
    pub fn load(server: &Server, prefer_example: bool) -> Result<Self> {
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
        db.batch_execute(SET_UP)?;

        let students = oracle::students(&mut db)?;
        let mut classes: BTreeMap<Uuid, BTreeSet<Uuid>> = BTreeMap::new();
        for (student, own) in oracle::timetable(&mut db, &students, Utc::now())? {
            for class in own.into_keys() {
                classes.entry(class).or_default().insert(student);
            }
        }
        let names = db.query("SELECT id, split_part(full_name, ' ', 1) FROM users", &[])?;
        let first_names = names.iter().map(|row| (row.get(0), row.get(1))).collect();
        Ok(Self { source, students, first_names, classes })
    }
}
