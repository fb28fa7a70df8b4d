//! The classes that differ, with those of one weekly pattern as one change.

use std::collections::HashMap;

use chrono::{Datelike, NaiveDate};
use serde::Serialize;

use crate::Text;
use crate::college::{Class, College};
use crate::memory::split_id;
use crate::merge::{Outcome, groups_of};
use crate::term::Calendar;
use crate::text::fold;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Lost,
    /// To another time or room.
    Moved,
    Edited,
    Added,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub change: Verb,
    pub course: Text,
    #[serde(rename = "type")]
    pub title: Option<Text>,
    pub group: Option<Text>,
    /// Such as "Mon 09:00-10:00, Room 1".
    pub was: Option<String>,
    pub now: Option<String>,
    /// Why it is lost, or what is edited.
    pub detail: Option<String>,
    pub classes: usize,
    pub first_day: NaiveDate,
    pub last_day: NaiveDate,
    /// Of a single class that moves, its new day.
    pub new_day: Option<NaiveDate>,
}

pub fn slot(class: &Class, calendar: Calendar) -> String {
    let [start, end] = [class.starts_at, class.ends_at].map(|at| calendar.zone.local(at));
    let room = class.room.as_ref().map(|room| format!(", {room}")).unwrap_or_default();
    format!("{}-{}{room}", start.format("%a %H:%M"), end.format("%H:%M"))
}

fn groups(class: &Class) -> Option<Text> {
    class.lab_group.as_deref().map(|label| groups_of(label).into())
}

/// What differs between two classes at the same time and place.
fn edits(was: &Class, now: &Class) -> Vec<String> {
    let fields = |class: &Class| {
        let Class { course_id, teacher_name, title, link, note, room, .. } = class.clone();
        [Some(split_id(&course_id).0.into()), groups(class), teacher_name, title, link, note, room]
    };
    let shown =
        |text: Option<Text>| attendrix_rules::text::cut(text.as_deref().unwrap_or("none"), 60);
    let names = ["course", "group", "teacher", "type", "link", "note", "room"];
    let each = names.into_iter().zip(fields(was).into_iter().zip(fields(now)));
    let differing = each.filter(|(_, (was, now))| was != now);
    differing.map(|(name, (was, now))| format!("{name} {} -> {}", shown(was), shown(now))).collect()
}

pub fn list(before: &College, after: &College, outcome: &Outcome) -> Vec<Change> {
    let calendar = outcome.calendar;
    let names: HashMap<_, _> = after.courses.iter().map(|c| (&c.id, &c.name)).collect();
    // A first import has a hundred thousand steps, and few patterns.
    let pattern = |class: &Class| {
        let start = calendar.zone.local(class.starts_at);
        (start.weekday(), start.time(), class.ends_at - class.starts_at, class.room.clone())
    };
    let mut changes = HashMap::new();
    for step in &outcome.steps {
        let latest = step.becomes.map(|at| &after.classes[at]);
        let was = step.was.map(|at| &before.classes[at]).filter(|class| !class.is_cancelled);
        let now = latest.filter(|class| !class.is_cancelled);
        let place =
            |class: &Class| (class.starts_at, class.ends_at, class.room.as_deref().map(fold));
        let (change, class, detail) = match (was, now) {
            (None, None) => continue,
            (None, Some(now)) => (Verb::Added, now, None),
            (Some(was), None) => {
                (Verb::Lost, was, latest.and_then(|off| Some(off.reason.as_ref()?.to_string())))
            }
            (Some(was), Some(now)) if place(was) != place(now) => (Verb::Moved, was, None),
            (Some(was), Some(now)) => match edits(was, now) {
                edits if edits.is_empty() => continue,
                edits => (Verb::Edited, was, Some(edits.join("; "))),
            },
        };
        let day = calendar.day_of(class.starts_at);
        let key = (change, &class.course_id, &class.lab_group, was.map(pattern), now.map(pattern));
        let entry = changes.entry((key, &class.title, detail.clone())).or_insert_with(|| Change {
            change,
            course: (*names.get(&class.course_id).unwrap_or(&&class.course_id)).clone(),
            title: class.title.clone(),
            group: groups(class),
            was: was.map(|class| slot(class, calendar)),
            now: now.map(|class| slot(class, calendar)),
            detail,
            classes: 0,
            first_day: day,
            last_day: day,
            new_day: now.map(|now| calendar.day_of(now.starts_at)).filter(|new| *new != day),
        });
        entry.classes += 1;
        entry.new_day.take_if(|_| entry.classes > 1);
        (entry.first_day, entry.last_day) = (entry.first_day.min(day), entry.last_day.max(day));
    }
    let order = |c: &Change| {
        (
            c.change,
            c.first_day,
            c.course.clone(),
            c.group.clone(),
            c.was.clone(),
            c.now.clone(),
            c.detail.clone(),
        )
    };
    let mut ordered: Vec<_> = changes.into_values().collect();
    ordered.sort_by_cached_key(order);
    ordered
}
