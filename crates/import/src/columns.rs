//! Which column is which, by its heading.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::plain;

/// What a file is for.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Timetable,
    People,
    Enrolments,
    Holidays,
    Periods,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Activity,
    Cancelled,
    Course,
    Date,
    Day,
    Duration,
    Email,
    End,
    FirstName,
    From,
    Group,
    Id,
    /// For a column that is not to be read.
    Ignore,
    LastName,
    Link,
    Name,
    Note,
    Period,
    Role,
    Room,
    /// A part of a group, as A is of class 10.
    Section,
    Start,
    Status,
    Teacher,
    To,
    Type,
    Weeks,
}

const COURSE: &str = "course code, module code, subject code, unit code, paper code, course id, \
    module id, subject id, course number, course no, code, course, module, subject, unit, paper, \
    courses, modules, subjects, course name, module name, subject name, course title, module title";
const GROUP: &str = "groups, group, student groups, student group, students sets, student sets, \
    student set, group name, group code, group id, lab group, seminar group, tutorial group, \
    batch, batches, cohort, class group, set, class, classes, form, \
    students, year group";
const START: &str = "start time, scheduled start time, starts at, begin time, time from, \
    from time, start, starts, begin, begins, starting time, start date time, time, times, \
    timing, timings, time slot, from";
const END: &str = "end time, scheduled end time, ends at, finish time, time to, to time, end, \
    ends, finish, finishes, ending time, end date time, stop, until, till, to";
const PERIOD: &str = "period, periods, period no, period number, hour, slot, lesson number, lesson";
const ID: &str = "id, student id, student number, student no, person id, roll no, roll number, \
    roll, registration number, registration no, reg no, register number, matriculation number, \
    matric no, admission number, admission no, enrolment number, enrolment no, enrollment number, \
    enrollment no, id number, id no, user id, staff id, employee id, username, number";
const EMAIL: &str = "email, email address, email id, student email, college email, school email, \
    university email, mail, mail id";

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Timetable, Self::People, Self::Enrolments, Self::Holidays, Self::Periods];

    /// Each field takes the first of its headings that an earlier field has not taken.
    fn headings(self) -> &'static [(Field, &'static [&'static str])] {
        use Field::*;
        match self {
            Self::Timetable => &[
                (Course, &[COURSE, "class, class name, lesson, name, title, summary, activity"]),
                (
                    Name,
                    &["course name, module name, subject name, course title, module title, \
                    unit name, subject title, course, module, subject, name, title"],
                ),
                (Date, &["date, class date, session date, scheduled date, dates, day date"]),
                (
                    Day,
                    &["day, days, weekday, weekdays, day of week, day of the week, \
                    scheduled days, scheduled day, meeting days"],
                ),
                (Start, &[START]),
                (End, &[END]),
                (
                    Duration,
                    &["duration, length, minutes, mins, hours, duration minutes, \
                    duration mins, duration min, duration hours, duration hrs"],
                ),
                (Period, &[PERIOD]),
                (
                    Weeks,
                    &["weeks, week, teaching weeks, teaching week pattern, week pattern, wks, \
                    wk, week numbers, week nos, week no, scheduled weeks, term weeks"],
                ),
                (
                    From,
                    &["start date, first date, from date, date from, begin date, valid from, \
                    first day, from"],
                ),
                (To, &["end date, last date, to date, date to, valid to, last day, until, to"]),
                (Group, &[GROUP]),
                (Section, &["section, sections, division"]),
                (
                    Type,
                    &["type, activity type name, activity type, class type, session type, \
                    lesson type, event type, activity tags, kind, component, activity, session"],
                ),
                (
                    Room,
                    &["room, rooms, allocated location name, venue, location, locations, \
                    classroom, room no, room number, room name, room id, hall, place, where"],
                ),
                (
                    Teacher,
                    &["teacher, teachers, allocated staff name, lecturer, lecturers, \
                    instructor, instructors, tutor, tutors, staff, professor, teacher name, \
                    lecturer name, instructor name, staff name, faculty name, taught by, \
                    teacher email, teacher id, staff id, faculty"],
                ),
                (Link, &["link, url, meeting link, online link, meeting url, zoom link"]),
                (Note, &["note, notes, comments, comment, remarks, remark, reason, description"]),
                (Cancelled, &["cancelled, canceled, is cancelled"]),
                (Status, &["status"]),
                (Activity, &["activity id"]),
            ],
            Self::People => &[
                (Id, &[ID]),
                (Name, &["full name, name, student name, display name, student, person"]),
                (FirstName, &["first name, given name, forename, forenames, first, name"]),
                (LastName, &["last name, surname, family name, last"]),
                (Email, &[EMAIL]),
                (Role, &["role, user type, person type"]),
                (Group, &[GROUP]),
                (Section, &["section, sections, division"]),
            ],
            Self::Enrolments => &[
                (Id, &[ID, "student, person"]),
                (Email, &[EMAIL]),
                (Course, &[COURSE, "class"]),
                (Group, &[GROUP]),
                (Section, &["section, sections, division"]),
            ],
            Self::Holidays => &[
                (
                    Name,
                    &["name, holiday, holiday name, title, occasion, event, description, \
                    reason, festival"],
                ),
                (Date, &["date, dates, holiday date"]),
                (
                    From,
                    &["from, start, start date, first day, from date, date from, begins, starts"],
                ),
                (To, &["to, end, end date, last day, to date, date to, until, ends"]),
            ],
            Self::Periods => &[
                (Period, &[PERIOD, "name, number, no, id"]),
                (Day, &["day, days, weekday"]),
                (Start, &[START]),
                (End, &[END]),
                (Duration, &["duration, length, minutes"]),
            ],
        }
    }

    pub(crate) fn has(self, field: Field) -> bool {
        field == Field::Ignore || self.headings().iter().any(|(known, _)| *known == field)
    }

    /// The first need that these fields leave unmet, as the fields that would each meet it.
    pub(crate) fn lack(self, has: impl Fn(Field) -> bool) -> Option<&'static [Field]> {
        use Field::*;
        let needs: &[&[Field]] = match self {
            // A start may hold the date, and the end too.
            Self::Timetable => &[&[Course], &[Start, Period, Date]],
            Self::People => &[&[Name, FirstName, LastName], &[Email]],
            Self::Enrolments => &[&[Id, Email], &[Course]],
            Self::Holidays => &[&[Date, From]],
            Self::Periods => &[&[Period], &[Start]],
        };
        needs.iter().copied().find(|any| !any.iter().copied().any(&has))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// A heading as it is compared: its letters and digits, without a remark in brackets.
pub fn key(heading: &str) -> String {
    let remark = heading.find(['(', '[']).filter(|at| *at > 0);
    whole_key(&heading[..remark.unwrap_or(heading.len())])
}

fn whole_key(heading: &str) -> String {
    plain(heading).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The user's word on a column: `room=Where`, or for one kind of file `people.group=Form`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Mapping {
    pub kind: Option<Kind>,
    pub field: Field,
    pub heading: String,
}

impl Mapping {
    pub(crate) fn is_for(&self, kind: Kind, heading: &str) -> bool {
        self.kind.is_none_or(|only| only == kind)
            && kind.has(self.field)
            && whole_key(heading) == whole_key(&self.heading)
    }

    /// Either way round, since it is easy to forget which.
    fn between(field: &str, heading: &str) -> Option<Self> {
        fn named<T: serde::de::DeserializeOwned>(word: &str) -> Option<T> {
            serde_json::from_value(word.trim().to_lowercase().replace([' ', '-'], "_").into()).ok()
        }
        let (kind, field) = match field.split_once('.') {
            Some((kind, field)) => (Some(named(kind)?), field),
            None => (None, field),
        };
        let field = named(field).or_else(|| named(field.trim().strip_suffix('s')?))?;
        let heading = heading.trim().to_owned();
        (!heading.is_empty()).then_some(Self { kind, field, heading })
    }
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let either = |(a, b)| Self::between(a, b).or_else(|| Self::between(b, a));
        text.split_once('=').and_then(either).ok_or_else(|| {
            let mut fields: Vec<_> = (Kind::ALL.iter().flat_map(|kind| kind.headings()))
                .map(|(field, _)| field.to_string())
                .collect();
            fields.sort();
            fields.dedup();
            format!("expected FIELD=HEADING, where FIELD is ignore or one of {}", fields.join(", "))
        })
    }
}

/// The field of each heading, if any. Columns under the very same heading share a field.
pub fn place(kind: Kind, headings: &[&str], mappings: &[Mapping]) -> Vec<Option<Field>> {
    let mapped = |heading: &&str| Some(mappings.iter().find(|m| m.is_for(kind, heading))?.field);
    let mut fields: Vec<_> = headings.iter().map(mapped).collect();
    let keys: Vec<_> = headings.iter().map(|heading| key(heading)).collect();
    for (field, names) in kind.headings() {
        let is_free = |at: &usize| fields[*at].is_none();
        let named = |name: &str| {
            let letters = name.bytes().filter(|byte| *byte != b' ');
            (0..keys.len()).filter(is_free).find(|at| keys[*at].bytes().eq(letters.clone()))
        };
        let mut names = names.iter().flat_map(|names| names.split(", "));
        if (kind, *field) == (Kind::People, Field::Group) {
            // A person has a year group and a lab group, and is in both.
            let all: Vec<_> = names.filter_map(named).collect();
            all.into_iter().for_each(|at| fields[at] = Some(*field));
        } else if let Some(first) =
            names.find_map(named).filter(|_| !fields.contains(&Some(*field)))
        {
            let same = (0..keys.len()).filter(|at| keys[*at] == keys[first]);
            let same = same.filter(|at| whole_key(headings[*at]) == whole_key(headings[first]));
            same.for_each(|at| fields[at] = Some(*field));
        }
    }
    fields
}

/// As a spreadsheet names the column with this index.
pub fn letter(index: usize) -> String {
    let before = if index < 26 { String::new() } else { letter(index / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (index % 26) as u8))
}
