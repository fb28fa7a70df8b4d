//! The campus that a run plays on, and who attends what, worked out from the app's tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use attendrix_sandbox::{example, oracle, workspace};
use chrono::Utc;
use fastrand::Rng;
use uuid::Uuid;

use super::phones::{self, Reach};
use super::site::Site;

pub struct Campus {
    pub source: &'static str,
    /// In the order in which they connect.
    pub students: Vec<Uuid>,
    pub first_names: BTreeMap<Uuid, String>,
    /// Students who go back and forth between their own courses and those of another student.
    pub movers: BTreeMap<Uuid, Uuid>,
    /// Students who have switched all pushes off.
    pub muted: Vec<Uuid>,
    pub reaches: BTreeMap<Uuid, Reach>,
    /// Each class that anyone attends.
    pub classes: BTreeSet<Uuid>,
}

impl Campus {
    pub fn load(site: &Site, prefer_example: bool, rng: &mut Rng) -> Result<Self> {
        let mut db = site.app()?;
        let has_semester = workspace::outside_data().join("timetable/load.sql").exists();
        let source = if !prefer_example && has_semester {
            example::load_semester(site.app_psql())?;
            db.batch_execute("ALTER TABLE mess_menu REPLICA IDENTITY FULL")?;
            "the real semester"
        } else {
            example::create_tables(&mut db)?;
            example::load_timetable(&mut db)?;
            "example/timetable.sql"
        };
        // Where there are no preferences, one student in eight gets pushes of their own, by name.
        db.batch_execute(
            "INSERT INTO user_preferences (user_id, action_tone)
             SELECT id, 'direct' FROM users WHERE id < '20000000-0000-0000-0000-000000000000'
             ON CONFLICT DO NOTHING",
        )?;
        // A new class is no news in a course that has not met.
        db.batch_execute(
            "INSERT INTO classes (batch_id, semester_id, course_id, scheduled_start, scheduled_end)
             SELECT DISTINCT batch_id, semester_id, course_id, night, night + '1 hour'
             FROM classes,
                  LATERAL (SELECT (current_date - 3 + time '02:00') AT TIME ZONE 'Asia/Kolkata')
                      AS past (night)",
        )?;
        site.ours()?.batch_execute("CREATE EXTENSION attendrix")?;
        site.set_up()?;
        site.ours()?.batch_execute(include_str!("set_up.sql"))?;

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

        site.catch_up()?;

        let timetable = oracle::timetable(&mut db, &students, Utc::now())?;
        let classes = timetable.values().flat_map(BTreeMap::keys).copied().collect();
        let names = db.query("SELECT id, split_part(full_name, ' ', 1) FROM users", &[])?;
        let first_names = names.iter().map(|row| (row.get(0), row.get(1))).collect();
        let reaches = phones::equip(site, &students)?;
        Ok(Self { source, students, first_names, movers, muted, reaches, classes })
    }
}
