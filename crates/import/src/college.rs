//! All that an import stores. Each struct is a row of a table of `attendrix_timetable`, whose
//! `load()` relies on the order of the fields of [`Class`] and [`Seat`].

use attendrix_rules::Instant;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Text;
use crate::memory::Memory;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct College {
    pub memory: Memory,
    pub people: Vec<Person>,
    pub courses: Vec<Course>,
    pub classes: Vec<Class>,
    /// In the order of their keys.
    pub seats: Vec<Seat>,
    pub holidays: Vec<Holiday>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Student,
    Teacher,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Person {
    pub id: Uuid,
    /// The id in the college's sheets.
    pub number: Option<String>,
    pub name: String,
    pub email: Option<String>,
    pub role: Role,
    /// As last listed, with a comma and a space between them. Each term has its own on its roll.
    pub groups: Option<String>,
    pub has_left: bool,
}

impl Person {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|groups| groups.split(", "))
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Course {
    /// Its code, and in any term but the first that term's suffix.
    pub id: Text,
    pub code: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Class {
    pub id: Uuid,
    pub course_id: Text,
    /// The label of its [`Audience`].
    pub lab_group: Option<Text>,
    pub starts_at: Instant,
    pub ends_at: Instant,
    pub room: Option<Text>,
    pub title: Option<Text>,
    pub teacher_id: Option<Uuid>,
    pub teacher_name: Option<Text>,
    pub link: Option<Text>,
    pub note: Option<Text>,
    pub is_cancelled: bool,
    pub reason: Option<Text>,
    /// False for a class that was added by hand.
    pub is_imported: bool,
    /// Of one that was edited by hand: the JSON of the row as the sheet has it.
    pub as_imported: Option<Text>,
}

impl Class {
    pub(crate) fn is_coming(&self, now: Instant) -> bool {
        self.starts_at > now && !self.is_cancelled
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Seat {
    pub person_id: Uuid,
    pub course_id: Text,
    /// Empty for none.
    pub lab_group: Text,
    pub is_teacher: bool,
    /// It is a row of the enrolments, and does not only follow from those or from groups.
    pub is_listed: bool,
}

impl Seat {
    pub fn key(&self) -> (Uuid, &str, &str) {
        (self.person_id, &self.course_id, &self.lab_group)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Holiday {
    pub id: Uuid,
    pub name: Text,
    pub first_day: NaiveDate,
    pub last_day: NaiveDate,
}

/// Whom some classes of a course are for. The extension knows one group and one teacher for each
/// class, so a class of several is given a group of its own, in which each of them has a seat.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Audience {
    pub course_id: Text,
    pub label: Text,
    /// None means everyone in the course.
    pub groups: Vec<Text>,
    /// The sheet says "all", so if no group has the course, it is for every student.
    pub is_for_all: bool,
    /// Those after the first.
    pub teachers: Vec<Uuid>,
}
