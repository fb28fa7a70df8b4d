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

/// A row of one of the tables, which may have further columns of the user's own.
trait Row: DeserializeOwned + PartialEq + Serialize {
    const TABLE: &str;
    const KEY: &str = "id";
    /// In the order of its fields.
    const COLUMNS: &str;
    /// Of COPY.
    const OPTIONS: &str = "FORMAT csv";
    fn key(&self) -> impl Eq + Hash;
}

macro_rules! rows_with_ids {
    ($($row:ty: $table:literal, $columns:literal;)+) => {$(
        impl Row for $row {
            const TABLE: &str = $table;
            const COLUMNS: &str = $columns;
            fn key(&self) -> impl Eq + Hash {
                &self.id
            }
        }
    )+};
}

rows_with_ids! {
    Person: "people", "id, number, name, email, role, groups, has_left";
    Course: "courses", "id, code, name";
    Class: "classes", "id, course_id, lab_group, starts_at, ends_at, room, title, teacher_id, \
        teacher_name, link, note, is_cancelled, reason, is_imported, as_imported";
    Holiday: "holidays", "id, name, first_day, last_day";
}

impl Row for Seat {
    const TABLE: &str = "seats";
    const KEY: &str = "person_id, course_id, lab_group";
    const COLUMNS: &str = "person_id, course_id, lab_group, is_teacher, is_listed";
    const OPTIONS: &str = "FORMAT csv, FORCE_NOT_NULL (lab_group)";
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

/// A list over a table's columns.
fn columns<T: Row>(each: impl Fn(&str) -> String) -> String {
    T::COLUMNS.split(", ").map(each).collect::<Vec<_>>().join(", ")
}

fn select<T: Row>(db: &mut Session, condition: &str) -> Result<Vec<T>> {
    // Spelt as serde reads them.
    let list = columns::<T>(|name| match name {
        _ if name.ends_with("_at") => format!("{name} || ':00'"),
        _ => format!("{name}::text AS {name}_text"),
    });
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
        db.run(&format!("CREATE TEMP TABLE given AS SELECT {} FROM {table} LIMIT 0", T::COLUMNS))?;
        copy(db, "given", rows)?;
        db.run(&format!("ANALYZE given; {statement} WHERE {same}; DROP TABLE given"))
    };
    if !gone.is_empty() {
        through_copy(db, &gone, format!("DELETE FROM {table} AS stored USING given"))?;
    }
    if !changed.is_empty() {
        let each = columns::<T>(|name| format!("{name} = given.{name}"));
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
    let sql = format!("COPY {table} ({}) FROM STDIN ({})", T::COLUMNS, T::OPTIONS);
    db.copy_in(&sql, rows.chunks(1000).map(part)).with_context(|| format!("cannot write {table}"))
}
