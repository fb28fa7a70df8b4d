//! The run's own record of each class through time, and random changes to it.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use postgres::Client;
use uuid::Uuid;

use super::campus::{Campus, Hearers};

/// Half of all changes go to one of the last few classes, whose pushes may still be on their way.
const RECENT: usize = 3;

/// A class is known by the end of its id, which it keeps when a reload gives it a new one.
pub const KEY: &str = "right(class_id::text, 12)";

pub fn key_of(id: &str) -> &str {
    id.get(24..).unwrap_or_default()
}

/// When and where a class takes place; none if it does not.
pub type Plan = Option<(DateTime<Utc>, String)>;

pub struct Class<'a> {
    pub hearers: &'a Hearers,
    /// Each plan that a student may be told, with the time before which they may not.
    pub history: Vec<(SystemTime, Plan)>,
    course: String,
    /// As an SQL literal.
    group: String,
    first_start: DateTime<Utc>,
    is_extra: bool,
}

impl Class<'_> {
    pub fn plan(&self) -> &Plan {
        &self.history[self.history.len() - 1].1
    }
}

#[derive(Clone)]
pub struct Change {
    pub key: String,
    pub plan: Plan,
    /// One statement, with `{table}` for the table that it is made in.
    statement: String,
}

impl Change {
    fn update(key: &str, plan: Plan) -> Self {
        let assignments = match &plan {
            None => "is_cancelled = true".to_owned(),
            Some((start, room)) => format!(
                "is_cancelled = false, venue = '{room}', scheduled_start = '{start}',
                 scheduled_end = '{start}'::timestamptz + (scheduled_end - scheduled_start)"
            ),
        };
        let statement = format!("UPDATE {{table}} SET {assignments} WHERE {KEY} = '{key}'");
        Self { key: key.to_owned(), plan, statement }
    }

    pub fn sql(&self, table: &str) -> String {
        self.statement.replace("{table}", table)
    }
}

pub struct Timetable<'a> {
    pub classes: BTreeMap<String, Class<'a>>,
    rng: Rng,
    /// The classes that may be changed.
    present: Vec<String>,
    recent: Vec<String>,
    deletions_left: usize,
    last_starts: HashMap<String, DateTime<Utc>>,
    rooms: u32,
}

impl<'a> Timetable<'a> {
    pub fn read(db: &mut Client, campus: &'a Campus, rng: Rng) -> Result<Self> {
        let (mut classes, mut last_starts) = (BTreeMap::new(), HashMap::new());
        let query = "SELECT class_id, course_id, quote_nullable(lab_group), scheduled_start,
                            coalesce(venue, '')
                     FROM classes ORDER BY scheduled_start";
        for row in db.query(query, &[])? {
            let (id, course, first_start): (Uuid, String, _) = (row.get(0), row.get(1), row.get(3));
            last_starts.insert(course.clone(), first_start);
            if let Some(hearers) = campus.classes.get(&id) {
                let history = vec![(SystemTime::UNIX_EPOCH, Some((first_start, row.get(4))))];
                let group = row.get(2);
                let class = Class { hearers, history, course, group, first_start, is_extra: false };
                classes.insert(key_of(&id.to_string()).to_owned(), class);
            }
        }
        let (present, deletions_left) = (classes.keys().cloned().collect(), classes.len() / 5);
        let recent = Vec::new();
        Ok(Self { classes, rng, present, recent, deletions_left, last_starts, rooms: 0 })
    }

    /// Students may hear of these from now on. To be called just before they are committed.
    pub fn record(&mut self, changes: &[Change]) {
        for change in changes {
            self.record_plan(&change.key, change.plan.clone());
        }
    }

    pub fn record_plan(&mut self, key: &str, plan: Plan) {
        if let Some(class) = self.classes.get_mut(key) {
            class.history.push((SystemTime::now(), plan));
        }
    }

    /// Changes to at most this many classes, none of which is `busy`. They must all be made.
    pub fn changes(&mut self, most: usize, busy: &[Change]) -> Vec<Change> {
        let mut changes: Vec<Change> = Vec::new();
        for _ in 0..self.rng.usize(1..=most) {
            let key = self.pick(|key| busy.iter().chain(&changes).all(|other| other.key != key));
            changes.push(match self.rng.u32(0..100) {
                0..10 => self.add_beside(&key),
                // A new extra class would rightly be taken for a deleted one that has moved.
                10..14 if self.deletions_left > 0 && !self.classes[&key].is_extra => {
                    self.delete(key)
                }
                _ => self.alter(&key),
            });
        }
        changes
    }

    /// A change to a class that is on, and the change that takes it back.
    pub fn detour(&mut self, busy: &[Change]) -> Option<[Change; 2]> {
        let key = self.pick(|key| busy.iter().all(|other| other.key != key));
        let plan = self.classes[&key].plan().clone()?;
        Some([self.alter(&key), Change::update(&key, Some(plan))])
    }

    fn pick(&mut self, is_free: impl Fn(&str) -> bool) -> String {
        loop {
            let again = self.rng.bool() && !self.recent.is_empty();
            let among = if again { &self.recent } else { &self.present };
            let key = among[self.rng.usize(..among.len())].clone();
            if is_free(&key) {
                self.recent.insert(0, key.clone());
                self.recent.truncate(RECENT);
                return key;
            }
        }
    }

    /// Cancels, restores or moves. A class stays on its day, by which it is known under a new id.
    fn alter(&mut self, key: &str) -> Change {
        let class = &self.classes[key];
        if class.plan().is_some() && self.rng.bool() {
            return Change::update(key, None);
        }
        let start = class.first_start + TimeDelta::minutes(5 * self.rng.i64(0..6));
        Change::update(key, Some((start, self.new_room())))
    }

    fn delete(&mut self, key: String) -> Change {
        self.deletions_left -= 1;
        self.present.retain(|other| *other != key);
        self.recent.retain(|other| *other != key);
        let statement = format!("DELETE FROM {{table}} WHERE {KEY} = '{key}'");
        Change { key, plan: None, statement }
    }

    /// An extra class for the same students, on a day of its own.
    fn add_beside(&mut self, model: &str) -> Change {
        let (id, room) = (Uuid::from_u128(self.rng.u128(..)).to_string(), self.new_room());
        let Class { hearers, course, group, first_start, .. } = &self.classes[model];
        let start = self.last_starts.entry(course.clone()).or_insert(*first_start);
        *start += TimeDelta::days(1);
        let (key, start) = (key_of(&id).to_owned(), *start);
        let statement = format!(
            "INSERT INTO {{table}} (class_id, batch_id, semester_id, course_id, lab_group, venue,
                                    is_extra_class, scheduled_start, scheduled_end)
             SELECT '{id}', batch_id, semester_id, '{course}', {group}, '{room}',
                    true, '{start}', '{start}'::timestamptz + '1 hour'
             FROM batches LIMIT 1"
        );
        let class = Class {
            hearers,
            history: vec![(SystemTime::UNIX_EPOCH, None)],
            course: course.clone(),
            group: group.clone(),
            first_start: start,
            is_extra: true,
        };
        self.classes.insert(key.clone(), class);
        self.present.push(key.clone());
        self.recent.insert(0, key.clone());
        Change { key, plan: Some((start, room)), statement }
    }

    fn new_room(&mut self) -> String {
        self.rooms += 1;
        format!("Hall {}", self.rooms)
    }
}
