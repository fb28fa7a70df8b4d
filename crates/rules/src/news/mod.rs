//! News of the timetable: a pure function of the agenda that a student last knew, and the true one.
//!
//! `input` makes the two agendas from what SQL fetched, `classes` and `coursework` compare them,
//! `compose` makes one push of the differences, and `patterns` and `vars` put that into words.

pub mod classes;
mod compose;
mod coursework;
pub mod input;
mod patterns;
#[cfg(test)]
mod tests;
mod vars;

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::TimeDelta;
pub use compose::{ChangeList, Telling, Worded, word};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Instant;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Class,
    Task,
    Exam,
    AcademicEvent,
}

/// Whether, when, where and for whom an item took place at one time: `attendrix_impl.version()`.
/// It is stored only as part of one student's news, and so without its audience.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default)]
pub struct Version {
    pub item_id: Uuid,
    /// The id of its row in the app, which is only a hint for pairing.
    pub app_id: Uuid,
    pub kind: Kind,
    /// A class's course id, a task's course code, or empty for an academic event.
    pub course: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub course_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub course_name: Option<String>,
    /// Of a task or an academic event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub starts_at: Option<Instant>,
    pub ends_at: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub venue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher_name: Option<String>,
    /// A queue message said that it has moved or is new, but not what was there before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_vague: bool,
    /// A queue message said that students knew it to be off.
    #[serde(skip_serializing)]
    pub is_heard: bool,
    #[serde(skip_serializing)]
    pub is_on: bool,
    #[serde(skip_serializing)]
    pub lab_group: Option<String>,
    #[serde(skip_serializing)]
    pub batch_ids: Option<Vec<String>>,
    /// The students who sit an exam elsewhere than at its venue.
    #[serde(skip_serializing)]
    pub halls: BTreeMap<Uuid, String>,
}

impl Version {
    /// News of it is of no use after this. A task may have no date.
    fn matters_until(&self) -> Option<Instant> {
        match self.kind {
            Kind::Class | Kind::AcademicEvent => self.ends_at,
            Kind::Task | Kind::Exam => self.starts_at,
        }
    }

    fn is_ahead(&self, now: Instant) -> bool {
        self.matters_until().is_none_or(|until| until > now)
    }

    fn room(&self) -> String {
        fold(self.venue.as_deref())
    }

    fn length(&self) -> Option<TimeDelta> {
        Some(self.ends_at? - self.starts_at?)
    }

    /// False unless both teachers are known.
    fn has_another_teacher(&self, other: &Self) -> bool {
        match (self.teacher_id.zip(other.teacher_id), &self.teacher_name, &other.teacher_name) {
            (Some((one, other)), ..) => one != other,
            (None, Some(one), Some(other)) => fold(Some(one)) != fold(Some(other)),
            _ => false,
        }
    }
}

/// A text without its letter case and spaces.
fn fold(text: Option<&str>) -> String {
    let letters = text.unwrap_or_default().chars().filter(|letter| !letter.is_whitespace());
    letters.flat_map(char::to_lowercase).collect()
}

/// The values of `notification_changes.change`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Cancelled,
    Moved,
    Added,
    /// It is on, and the student had heard that it was off.
    Restored,
}

/// What a student must forget, what they must expect, or both.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Change<'a> {
    pub verb: Verb,
    pub old: Option<Cow<'a, Version>>,
    pub new: Option<Cow<'a, Version>>,
}

impl Change<'_> {
    /// The version whose course, time and place the change is worded by.
    pub fn subject(&self) -> &Version {
        self.new.as_deref().or(self.old.as_deref()).expect("a change has a side")
    }

    fn sides(&self) -> impl Iterator<Item = &Version> {
        self.old.as_deref().into_iter().chain(self.new.as_deref())
    }

    fn into_owned(self) -> Change<'static> {
        let own = |side: Option<Cow<'_, Version>>| side.map(|side| Cow::Owned(side.into_owned()));
        Change { verb: self.verb, old: own(self.old), new: own(self.new) }
    }
}

/// A change, with what only the whole agendas can say about it.
#[derive(Clone, Debug)]
pub struct Difference<'a> {
    pub change: Change<'a>,
    /// False if all that caused it was published in silence.
    pub is_announced: bool,
    /// For a cancellation, the course's next class, and the class that has taken its slot.
    pub next: Option<&'a Version>,
    pub replaced_by: Option<&'a Version>,
    /// The old class's number among the course's classes, and among those of its weekly slot. For a
    /// gain the second is its week. A pattern has no gap in one of them.
    pub place_in_course: i32,
    pub place_in_slot: i32,
    /// For a move, the new class's number in its own slot, less `place_in_slot`. It is the same
    /// throughout a pattern, which so steps over no class of the new slot either.
    pub slot_offset: i32,
    /// A move has taken away the last class of a weekly slot that has earlier ones.
    pub ends_slot: bool,
    /// A class that the student loses still takes place, for others.
    pub is_reassigned: bool,
}

impl<'a> Difference<'a> {
    /// For a cancellation, the class of its course that still begins at the same time.
    fn twin(&self) -> Option<&'a Version> {
        self.next.filter(|next| next.starts_at == self.change.subject().starts_at)
    }

    /// For a cancellation, the class to go to at that time.
    fn instead(&self) -> Option<&'a Version> {
        self.twin().or(self.replaced_by)
    }

    fn new(change: Change<'a>, is_announced: bool) -> Self {
        Self {
            change,
            is_announced,
            next: None,
            replaced_by: None,
            place_in_course: 0,
            place_in_slot: 0,
            slot_offset: 0,
            ends_slot: false,
            is_reassigned: false,
        }
    }
}

/// Something that a student has heard is off. They may hold hundreds, so it is kept small.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Off {
    /// A class's `app_id`, and otherwise the `item_id`.
    pub id: Uuid,
    pub course: String,
    pub name: Option<String>,
    pub starts_at: Option<Instant>,
    pub until: Option<Instant>,
    /// It only went to another time, and was the last of its weekly slot. A gain in that slot up to
    /// then continues nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_moved: bool,
}

impl Off {
    pub fn of(version: &Version) -> Self {
        Self {
            id: if version.kind == Kind::Class { version.app_id } else { version.item_id },
            course: version.course.clone(),
            name: version.course_name.clone().filter(|_| version.kind == Kind::Class),
            starts_at: version.starts_at,
            until: version.matters_until(),
            has_moved: false,
        }
    }

    /// Whether this version is the thing that was off.
    fn is(&self, version: &Version) -> bool {
        if version.kind != Kind::Class {
            return self.id == version.item_id;
        }
        let is_same = self.id == version.app_id || self.starts_at == version.starts_at;
        is_same && !self.has_moved && self.is_of(version)
    }

    fn is_of(&self, class: &Version) -> bool {
        self.name.is_some()
            && (self.course == class.course
                || fold(self.name.as_deref()) == fold(class.course_name.as_deref()))
    }
}
