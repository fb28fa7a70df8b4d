//! The classes as the office has them now, and random changes to them.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use postgres::Client;
use uuid::Uuid;

use super::campus::Campus;

/// Half of all changes go to one of the last few classes, whose pushes may still be on their way.
const RECENT: usize = 3;

/// A class is known by the end of its id, which it keeps when a reload gives it a new one.
pub const KEY: &str = "right(class_id::text, 12)";

fn key_of(id: &str) -> &str {
    id.get(24..).unwrap_or_default()
}

/// When and where a class takes place; none if it does not.
type Plan = Option<(DateTime<Utc>, String)>;

#[derive(Clone)]
struct Class {
    plan: Plan,
    course: String,
    /// As an SQL literal.
    group: String,
    first_start: DateTime<Utc>,
    length: TimeDelta,
}

#[derive(Clone)]
pub struct Change {
    pub key: String,
    plan: Plan,
    /// One statement, with `{table}` for the table that it is made in.
    statement: String,
}

impl Change {
    fn update(key: &str, plan: Plan, flag_extra: bool) -> Self {
        let assignments = match &plan {
            None => "is_cancelled = true".to_owned(),
            Some((start, room)) => format!(
                "is_cancelled = false, venue = '{room}', scheduled_start = '{start}',
                 is_extra_class = is_extra_class OR {flag_extra},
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

pub struct Timetable {
    classes: BTreeMap<String, Class>,
    rng: Rng,
    /// The classes that may be changed.
    present: Vec<String>,
    recent: Vec<String>,
    deletions_left: usize,
    last_starts: HashMap<String, DateTime<Utc>>,
    rooms: u32,
}

impl Timetable {
    pub fn read(db: &mut Client, campus: &Campus, rng: Rng) -> Result<Self> {
        let (mut classes, mut last_starts) = (BTreeMap::new(), HashMap::new());
        let query = "SELECT class_id, course_id, quote_nullable(lab_group), scheduled_start,
                            coalesce(venue, ''), scheduled_end
                     FROM classes ORDER BY scheduled_start";
        for row in db.query(query, &[])? {
            let (id, course, first_start): (Uuid, String, _) = (row.get(0), row.get(1), row.get(3));
            last_starts.insert(course.clone(), first_start);
            if campus.classes.contains(&id) {
                let (plan, group) = (Some((first_start, row.get(4))), row.get(2));
                let length = row.get::<_, DateTime<Utc>>(5) - first_start;
                let class = Class { plan, course, group, first_start, length };
                classes.insert(key_of(&id.to_string()).to_owned(), class);
            }
        }
        let (present, deletions_left) = (classes.keys().cloned().collect(), classes.len() / 5);
        let recent = Vec::new();
        Ok(Self { classes, rng, present, recent, deletions_left, last_starts, rooms: 0 })
    }

    /// These have been made.
    pub fn note(&mut self, changes: &[Change]) {
        for change in changes {
            if let Some(class) = self.classes.get_mut(&change.key) {
                class.plan.clone_from(&change.plan);
            }
        }
    }

    /// Changes to at most this many classes, none of which is `busy`. They must all be made.
    pub fn changes(&mut self, most: usize, busy: &[Change]) -> Vec<Change> {
        let mut changes: Vec<Change> = Vec::new();
        for _ in 0..self.rng.usize(1..=most) {
            let key = self.pick(|key| busy.iter().chain(&changes).all(|other| other.key != key));
            changes.push(match self.rng.u32(0..100) {
                0..10 => self.add_beside(&key),
                10..14 if self.deletions_left > 0 => {
                    self.deletions_left -= 1;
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
        let plan = self.classes[&key].plan.clone()?;
        let away = self.alter(&key);
        let flag_extra = away.plan.is_none() && self.ends_slot(&self.classes[&key], plan.0);
        Some([away, Change::update(&key, Some(plan), flag_extra)])
    }

    /// The end of a class that is on, and another row in its place: in another room, or in the same
    /// room on a later day. Both must be made.
    pub fn replacement(&mut self, on_another_day: bool) -> Option<[Change; 2]> {
        let key = self.pick(|_| true);
        let old = self.classes[&key].clone();
        let (start, room) = old.plan.clone()?;
        let (start, room) = match on_another_day {
            true => (start + TimeDelta::days(self.rng.i64(1..=3)), room),
            false => (start, self.new_room()),
        };
        // Two rows that are alike, or that form one stretch, are one class to a student.
        let code = old.course.split('_').next();
        let of_course =
            self.classes.values().filter(|class| class.course.split('_').next() == code);
        let mut plans = of_course.filter_map(|class| class.plan.as_ref());
        if plans.any(|(at, place)| *place == room && (*at - start).num_hours().abs() < 12) {
            return None;
        }
        let flag_extra = self.ends_slot(&old, start);
        let gain = self.insert(Class { first_start: start, ..old }, room, flag_extra);
        let loss =
            if self.rng.bool() { self.delete(key) } else { Change::update(&key, None, false) };
        Some([loss, gain])
    }

    /// Whether the class would be the last of a weekly slot. Unless it is flagged extra, that is
    /// rightly kept from a student who never heard that a class of the course was off.
    fn ends_slot(&self, class: &Class, start: DateTime<Utc>) -> bool {
        let week = TimeDelta::weeks(1).num_seconds();
        let (mut has_earlier, mut has_later) = (false, false);
        for other in self.classes.values().filter(|other| other.course == class.course) {
            if let Some((at, _)) = other.plan
                && (at - start).num_seconds() % week == 0
            {
                has_earlier |= at < start;
                has_later |= at > start && other.group == class.group;
            }
        }
        has_earlier && !has_later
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

    /// Cancels, restores or moves.
    fn alter(&mut self, key: &str) -> Change {
        let class = &self.classes[key];
        if class.plan.is_some() && self.rng.bool() {
            return Change::update(key, None, false);
        }
        let start = class.first_start + TimeDelta::minutes(5 * self.rng.i64(0..6));
        let flag_extra = class.plan.is_none() && self.ends_slot(class, start);
        Change::update(key, Some((start, self.new_room())), flag_extra)
    }

    fn delete(&mut self, key: String) -> Change {
        self.present.retain(|other| *other != key);
        self.recent.retain(|other| *other != key);
        let statement = format!("DELETE FROM {{table}} WHERE {KEY} = '{key}'");
        Change { key, plan: None, statement }
    }

    /// An extra class for the same students, on a day of its own.
    fn add_beside(&mut self, model: &str) -> Change {
        let (model, room) = (self.classes[model].clone(), self.new_room());
        let last = self.last_starts.entry(model.course.clone()).or_insert(model.first_start);
        *last += TimeDelta::days(1);
        let class = Class { first_start: *last, ..model };
        self.insert(class, room, true)
    }

    fn insert(&mut self, class: Class, room: String, is_extra: bool) -> Change {
        let id = Uuid::from_u128(self.rng.u128(..)).to_string();
        let (key, start) = (key_of(&id).to_owned(), class.first_start);
        let (course, group, end) = (&class.course, &class.group, start + class.length);
        let statement = format!(
            "INSERT INTO {{table}} (class_id, batch_id, semester_id, course_id, lab_group, venue,
                                    is_extra_class, scheduled_start, scheduled_end)
             SELECT '{id}', batch_id, semester_id, '{course}', {group}, '{room}',
                    {is_extra}, '{start}', '{end}'
             FROM batches LIMIT 1"
        );
        self.classes.insert(key.clone(), Class { plan: None, ..class });
        self.present.push(key.clone());
        self.recent.insert(0, key.clone());
        Change { key, plan: Some((start, room)), statement }
    }

    fn new_room(&mut self) -> String {
        self.rooms += 1;
        format!("Hall {}", self.rooms)
    }
}
