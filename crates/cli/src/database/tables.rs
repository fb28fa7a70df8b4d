//! The college's rows in `attendrix_timetable`. After the first import, `sql/storing.sql` reads and
//! writes them, for the office's pages too.

use anyhow::{Context, Error, Result};
use attendrix_import::College;
use attendrix_import::stored::{Changes, FORMAT, PARTS};
use attendrix_rules::Instant;
use serde::Serialize;

use super::Session;

pub const SCHEMA: &str = "attendrix_timetable";

/// Keeps other imports and the office's pages out until this transaction ends, also before the
/// tables exist.
pub fn take_turn(db: &mut Session) -> Result<()> {
    db.run(&format!("SELECT pg_advisory_xact_lock(hashtextextended('{SCHEMA}', 0))"))
}

pub fn create(db: &mut Session, college: &College) -> Result<()> {
    db.run(include_str!("../../sql/tables.sql"))?;
    let first = "INSERT INTO attendrix_timetable.college (format, memory) VALUES ($1, $2)";
    db.value(first, &[FORMAT, &serde_json::to_string(&college.memory)?])?;
    copy(db, "people", "", &college.people)?;
    copy(db, "courses", "", &college.courses)?;
    copy(db, "classes", "", &college.classes)?;
    copy(db, "seats", ", FORCE_NOT_NULL (lab_group)", &college.seats)?;
    copy(db, "holidays", "", &college.holidays)?;
    db.run(include_str!("../../sql/keys.sql"))?;
    db.run(include_str!("../../sql/storing.sql"))
}

/// A row's fields are in the order of its new table's columns.
fn copy<Row: Serialize>(db: &mut Session, table: &str, options: &str, rows: &[Row]) -> Result<()> {
    let part = |rows: &[Row]| {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        Ok(writer.into_inner()?)
    };
    let sql = format!("COPY {SCHEMA}.{table} FROM STDIN (FORMAT csv{options})");
    let copied = db.copy_in(&sql, rows.chunks(1000).map(part));
    copied.with_context(|| format!("cannot write {SCHEMA}.{table}"))?;
    // Or the next plan is made for an empty table.
    db.run(&format!("ANALYZE {SCHEMA}.{table}"))
}

pub fn lock(db: &mut Session) -> Result<()> {
    db.run("SELECT attendrix_timetable.lock()")
}

pub fn load(db: &mut Session, now: Instant) -> Result<College> {
    let mut college = College::default();
    for part in PARTS {
        let json =
            db.value("SELECT attendrix_timetable.load($1, $2)", &[part, &now.to_rfc3339()])?;
        college.read(part, &json.unwrap_or_default()).map_err(Error::msg)?;
    }
    Ok(college)
}

pub fn save(db: &mut Session, changes: &Changes) -> Result<()> {
    let saved = db.value("SELECT attendrix_timetable.save($1)", &[&changes.json()]);
    saved.map(drop).with_context(|| format!("cannot write {SCHEMA}"))
}
