//! What each calendar should hold, worked out without the extension, and how Google's differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};
use attendrix_standins::{Event, Standins};
use chrono::{DateTime, SubsecRound, Utc};
use data_encoding::BASE32HEX_NOPAD;
use postgres::Client;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::example::refresh_token;

/// A class as a student sees it in a calendar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub course: String,
    pub venue: Option<String>,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
}

impl Entry {
    /// Google keeps whole seconds.
    fn new(
        course: String,
        venue: Option<String>,
        start: DateTime<Utc>,
        end: DateTime<Utc>,
    ) -> Self {
        let venue = venue.filter(|venue| !venue.is_empty());
        Self { course, venue, start: start.trunc_subsecs(0), end: end.trunc_subsecs(0) }
    }
}

impl From<Event> for Entry {
    fn from(event: Event) -> Self {
        Self::new(event.summary, event.location, event.start, event.end)
    }
}

/// Each student's classes, by class id.
pub type Timetable = HashMap<Uuid, BTreeMap<Uuid, Entry>>;

/// The uncancelled classes that end after `now`. Students who have none are left out.
pub fn timetable(db: &mut Client, students: &[Uuid], now: DateTime<Utc>) -> Result<Timetable> {
    let mut timetable = Timetable::new();
    for row in db.query(include_str!("oracle.sql"), &[&students, &now])? {
        let entry = Entry::new(row.get(2), row.get(3), row.get(4), row.get(5));
        timetable.entry(row.get(0)).or_default().insert(row.get(1), entry);
    }
    Ok(timetable)
}

pub fn students(db: &mut Client) -> Result<Vec<Uuid>> {
    ids(db, "SELECT id FROM public.users WHERE role = 'student' ORDER BY id")
}

/// Who attends a coming, uncancelled class.
pub fn attendees(db: &mut Client, class: Uuid) -> Result<BTreeSet<Uuid>> {
    let everyone = students(db)?;
    let timetable = timetable(db, &everyone, Utc::now())?;
    Ok(timetable.into_iter().filter(|(_, own)| own.contains_key(&class)).map(|t| t.0).collect())
}

/// A second implementation of `attendrix.gcal_event_id`.
pub fn event_id(student: Uuid, item: Uuid) -> String {
    let digest = BASE32HEX_NOPAD.encode(&Sha256::digest(format!("{student}:{item}")));
    format!("attendri{}", digest[..40].to_lowercase())
}

/// One line for each class that is missing or wrong in these students' calendars, and for each
/// event that should not be there. Events that have ended are not compared, since they stay, and
/// neither are those of tasks and academic events that exist.
pub fn differences(db: &mut Client, standins: &Standins, students: &[Uuid]) -> Result<Vec<String>> {
    let first_ids = first_ids(db)?;
    compare(db, &first_ids, standins, students)
}

/// The same for a companion, by its source's tables and not by the mirrors.
pub fn differences_from_source(
    source: &mut Client,
    companion: &mut Client,
    standins: &Standins,
    students: &[Uuid],
) -> Result<Vec<String>> {
    compare(source, &first_ids(companion)?, standins, students)
}

fn compare(
    db: &mut Client,
    first_ids: &HashMap<Uuid, Uuid>,
    standins: &Standins,
    students: &[Uuid],
) -> Result<Vec<String>> {
    let now = Utc::now();
    let mut timetable = timetable(db, students, now)?;
    let other_items = other_items(db)?;
    let event_id = |student, id| event_id(student, *first_ids.get(&id).unwrap_or(&id));
    let mut found = Vec::new();
    for &student in students {
        let classes = timetable.remove(&student).unwrap_or_default();
        let mut wanted: BTreeMap<String, Entry> =
            classes.into_iter().map(|(class, entry)| (event_id(student, class), entry)).collect();
        let others: BTreeSet<_> = other_items.iter().map(|&item| event_id(student, item)).collect();

        for event in standins.google().account(refresh_token(student)).events() {
            let (id, held) = (event.id.clone(), Entry::from(event));
            match wanted.remove(&id) {
                Some(entry) if entry == held => {}
                Some(entry) => found.push(format!("{student} has {held:?} instead of {entry:?}")),
                None if held.end <= now || others.contains(&id) => {}
                None => found.push(format!("{student} should not have {held:?} ({id})")),
            }
        }
        found.extend(wanted.values().map(|entry| format!("{student} lacks {entry:?}")));
    }
    Ok(found)
}

/// Fails on any [difference](differences), and if there is nobody to check.
pub fn check_calendars(db: &mut Client, standins: &Standins, students: &[Uuid]) -> Result<()> {
    ensure!(!students.is_empty(), "there is no calendar to compare with the timetable");
    let found = differences(db, standins, students)?;
    ensure!(
        found.is_empty(),
        "the calendars differ from the timetable in {} places:\n{}",
        found.len(),
        found[..found.len().min(10)].join("\n")
    );
    Ok(())
}

/// The one thing that is asked of the extension: under which id it first knew a reloaded row.
fn first_ids(db: &mut Client) -> Result<HashMap<Uuid, Uuid>> {
    let query = "SELECT app_id, item_id FROM attendrix_impl.published WHERE app_id <> item_id AND NOT is_gone";
    Ok(db.query(query, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect())
}

fn other_items(db: &mut Client) -> Result<Vec<Uuid>> {
    let mut items = Vec::new();
    for (table, key) in [("tasks", "task_id"), ("academic_calendar_events", "event_id")] {
        // An app need not have these tables.
        if db.query_one("SELECT to_regclass('public.' || $1) IS NOT NULL", &[&table])?.get(0) {
            items.extend(ids(db, &format!("SELECT {key} FROM public.{table}"))?);
        }
    }
    Ok(items)
}

fn ids(db: &mut Client, query: &str) -> Result<Vec<Uuid>> {
    Ok(db.query(query, &[])?.iter().map(|row| row.get(0)).collect())
}
