//! All that an import stores. Each struct is a row of a table of `attendrix_timetable`, with its
//! fields in the order of that table's columns.

use attendrix_rules::{Instant, zone};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::sources::Source;
use crate::table::Table;
use crate::term::{Calendar, Term};
use crate::{Kind, Mapping, Problem, Request, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct College {
    pub memory: Memory,
    pub people: Vec<Person>,
    pub courses: Vec<Course>,
    pub classes: Vec<Class>,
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
    /// With a comma and a space between them.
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
    pub id: Text,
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

/// What a later import may leave out.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Memory {
    pub zone: Option<String>,
    pub(crate) current: Season,
    /// Terms beside the current one that are not over. An import leaves their days alone.
    pub(crate) others: Vec<Season>,
    pub(crate) periods: Vec<Table>,
    pub(crate) mappings: Vec<Mapping>,
    pub(crate) has_enrolments: bool,
    /// Also those whose classes have gone. Were their seats to go too, the students would seem to
    /// have left the course, and would not be told.
    pub(crate) audiences: Vec<Audience>,
}

/// A term and its timetable.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Season {
    pub term: Option<Term>,
    pub week_one: Option<NaiveDate>,
    pub timetable: Vec<Source>,
}

impl Memory {
    /// Takes in the request's zone, term and columns.
    pub(crate) fn take_in(&mut self, request: &Request, now: Instant) -> Result<Calendar, Problem> {
        let known = self.zone.as_deref().and_then(|name| zone::parse(name).ok());
        let zone = request.zone.or(known).ok_or_else(|| {
            Problem::new(
                "in which time zone is the college? Say so as in --time-zone Europe/London",
            )
        })?;
        self.zone = Some(zone.name().to_owned());
        let today = zone.local(now).date();
        if let Some(term) = request.term.filter(|term| Some(*term) != self.current.term) {
            self.turn_to(term, today);
        }
        self.current.week_one = request.week_one.or(self.current.week_one);
        let is_given = |kind| request.files.iter().any(|file| file.kind == kind);
        if self.current.timetable.is_empty() && !is_given(Kind::Timetable) {
            return Err(Problem::new("the first import needs --timetable"));
        }
        self.has_enrolments |= is_given(Kind::Enrolments);
        // A later word on a heading, or on a field, takes the place of an earlier one.
        self.mappings.retain(|old| {
            let replaces = |new: &Mapping| {
                new.kind == old.kind
                    && (new.heading == old.heading
                        || new.field == old.field && new.field != crate::Field::Ignore)
            };
            !request.mappings.iter().any(replaces)
        });
        self.mappings.extend(request.mappings.iter().cloned());
        self.mappings.sort_by_cached_key(|m| (m.kind.is_none(), m.heading.clone()));
        Ok(Calendar { zone, today, term: self.current.term, week_one: self.current.week_one })
    }

    /// A term that overlaps a known one corrects it. Any other is new.
    fn turn_to(&mut self, term: Term, today: NaiveDate) {
        let last = std::mem::take(&mut self.current);
        let timetable = last.timetable.clone();
        self.others.insert(0, last);
        let is_same = |season: &mut Season| season.term.is_none_or(|known| known.overlaps(term));
        let same: Vec<_> = self.others.extract_if(.., is_same).collect();
        let known = same.into_iter().next().unwrap_or(Season { timetable, ..Season::default() });
        self.current = Season { term: Some(term), ..known };
        self.others.retain(|season| season.term.is_some_and(|term| term.last >= today));
    }

    pub(crate) fn other_terms(&self) -> impl Iterator<Item = Term> {
        self.others.iter().filter_map(|season| season.term)
    }
}
