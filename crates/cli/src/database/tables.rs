//! Loading the college from `attendrix_timetable`, and writing what differs.

use std::collections::HashMap;
use std::hash::Hash;

use anyhow::{Context, Result, ensure};
use attendrix_import::{Class, College, Course, Holiday, Person, Seat};
use attendrix_rules::Instant;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::Session;

pub const SCHEMA: &str = "attendrix_timetable";
/// Of `sql/tables.sql`.
const FORMAT: &str = "0.3.0";

/// A row of one of the tables, with its columns in their order.
trait Row: DeserializeOwned + PartialEq + Serialize {
    const TABLE: &str;
    const KEY: &str = "id";
    /// Those that are text though empty.
    const NEVER_NULL: &str;
    fn key(&self) -> impl Eq + Hash;
}

macro_rules! rows_with_ids {
    ($($row:ty: $table:literal, $never_null:literal;)+) => {$(
        impl Row for $row {
            const TABLE: &str = $table;
            const NEVER_NULL: &str = $never_null;
            fn key(&self) -> impl Eq + Hash {
                &self.id
            }
        }
    )+};
}

rows_with_ids! {
    Person: "people", "name";
    Course: "courses", "name";
    Class: "classes", "course_id";
    Holiday: "holidays", "name";
}

impl Row for Seat {
    const TABLE: &str = "seats";
    const KEY: &str = "person_id, course_id, lab_group";
    const NEVER_NULL: &str = "lab_group";
    fn key(&self) -> impl Eq + Hash {
        Seat::key(self)
    }
}

/// Keeps other imports out until this transaction ends, also before the tables exist.
pub fn take_turn(db: &mut Session) -> Result<()> {
    let key = Uuid::as_u64_pair(&attendrix_import::id(SCHEMA)).0.cast_signed();
    db.run(&format!("SELECT pg_advisory_xact_lock({key})"))
}

pub fn create(db: &mut Session, college: &College) -> Result<bool> {
    db.run(include_str!("../../sql/tables.sql"))?;
    let first = "INSERT INTO attendrix_timetable.college (format, memory) VALUES ($1, '{}')";
    db.value(first, &[FORMAT])?;
    let has_rows = save(db, &College::default(), college)?;
    db.run(include_str!("../../sql/keys.sql"))?;
    Ok(has_rows)
}

/// Readers go on. An edit by hand waits, or it would be written over.
pub fn lock(db: &mut Session) -> Result<()> {
    let tables = [Person::TABLE, Course::TABLE, Class::TABLE, Seat::TABLE, Holiday::TABLE];
    let tables = tables.map(|table| format!("{SCHEMA}.{table}")).join(", ");
    db.run(&format!("LOCK {tables} IN SHARE ROW EXCLUSIVE MODE"))
}

pub fn load(db: &mut Session, now: Instant) -> Result<College> {
    let format = db.value("SELECT format FROM attendrix_timetable.college", &[])?;
    let format = format.context("attendrix_timetable.college has lost its row")?;
    ensure!(format == FORMAT, "the tables are of attendrix {format}; update this program");
    let memory = db.value("SELECT memory FROM attendrix_timetable.college", &[])?;
    let coming = format!("starts_at > '{}' OR as_imported IS NOT NULL", now.to_rfc3339());
    Ok(College {
        memory: serde_json::from_str(&memory.unwrap_or_default())?,
        people: select(db, "true")?,
        courses: select(db, "true")?,
        classes: select(db, &coming)?,
        seats: select(db, "true")?,
        holidays: select(db, "true")?,
    })
}

/// A list over a table's columns, of which `each` is the SQL for one.
fn columns<T: Row>(db: &mut Session, each: &str) -> Result<String> {
    let query = format!(
        "SELECT string_agg({each}, ', ' ORDER BY attnum) FROM pg_attribute
         WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
    );
    Ok(db.value(&query, &[&format!("{SCHEMA}.{}", T::TABLE)])?.unwrap_or_default())
}

fn select<T: Row>(db: &mut Session, condition: &str) -> Result<Vec<T>> {
    // Spelt as serde reads them.
    let list = columns::<T>(
        db,
        "format(CASE atttypid WHEN 'boolean'::regtype THEN '%I::text'
                              WHEN 'timestamptz'::regtype THEN '%I || '':00''' ELSE '%I' END, attname)",
    )?;
    let (table, key) = (T::TABLE, T::KEY);
    let query = format!("SELECT {list} FROM {SCHEMA}.{table} WHERE {condition} ORDER BY {key}");
    let text = db.copy_out(&format!("COPY ({query}) TO STDOUT (FORMAT csv)"))?;
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&text[..]);
    let rows: Result<_, _> = reader.deserialize().collect();
    rows.with_context(|| format!("cannot read {SCHEMA}.{table}"))
}

/// Returns whether anything differed.
pub fn save(db: &mut Session, before: &College, after: &College) -> Result<bool> {
    db.run("SET LOCAL attendrix_timetable.importing = on")?;
    let differed = [
        write(db, &before.people, &after.people)?,
        write(db, &before.courses, &after.courses)?,
        write(db, &before.classes, &after.classes)?,
        write(db, &before.seats, &after.seats)?,
        write(db, &before.holidays, &after.holidays)?,
    ];
    if before.memory != after.memory {
        let memory = serde_json::to_string(&after.memory)?;
        db.value("UPDATE attendrix_timetable.college SET memory = $1", &[&memory])?;
    }
    Ok(differed.contains(&true))
}

fn write<T: Row>(db: &mut Session, before: &[T], after: &[T]) -> Result<bool> {
    let mut old: HashMap<_, _> = before.iter().map(|row| (row.key(), row)).collect();
    let (mut added, mut changed) = (Vec::new(), Vec::new());
    for row in after {
        match old.remove(&row.key()) {
            None => added.push(row),
            Some(stored) if stored != row => changed.push(row),
            Some(_) => {}
        }
    }
    let gone: Vec<_> = old.into_values().collect();
    let table = format!("{SCHEMA}.{}", T::TABLE);
    let same = T::KEY.split(", ").map(|column| format!("stored.{column} = given.{column}"));
    let same = same.collect::<Vec<_>>().join(" AND ");
    let through_copy = |db: &mut Session, rows: &[&T], statement: String| {
        db.run(&format!("CREATE TEMP TABLE given (LIKE {table})"))?;
        copy(db, "given", rows)?;
        db.run(&format!("ANALYZE given; {statement} WHERE {same}; DROP TABLE given"))
    };
    if !gone.is_empty() {
        through_copy(db, &gone, format!("DELETE FROM {table} AS stored USING given"))?;
    }
    if !changed.is_empty() {
        let each = columns::<T>(db, "format('%1$I = given.%1$I', attname)")?;
        through_copy(db, &changed, format!("UPDATE {table} AS stored SET {each} FROM given"))?;
    }
    if !added.is_empty() {
        copy(db, &table, &added)?;
    }
    // Or the next plan is made for an empty table.
    if added.len() > before.len() {
        db.run(&format!("ANALYZE {table}"))?;
    }
    Ok(added.len() + changed.len() + gone.len() > 0)
}

fn copy<T: Row>(db: &mut Session, table: &str, rows: &[&T]) -> Result<()> {
    let part = |rows: &[&T]| {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.serialize(row))?;
        Ok(writer.into_inner()?)
    };
    let sql = format!("COPY {table} FROM STDIN (FORMAT csv, FORCE_NOT_NULL ({}))", T::NEVER_NULL);
    db.copy_in(&sql, rows.chunks(1000).map(part))
}
