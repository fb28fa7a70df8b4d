//! A timetable as it was read, whatever from.

use std::collections::BTreeSet;

use attendrix_rules::Instant;

use crate::limits;
use crate::problem::{Problem, some_of};
use crate::text::plain;

/// What a row or an event says, but for when. Empty text is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lesson {
    /// Which of the schedule's files, and where in it.
    pub file: usize,
    pub row: u32,
    pub course: String,
    pub name: String,
    pub groups: Vec<String>,
    pub title: String,
    pub room: String,
    pub teachers: String,
    pub link: String,
    pub note: String,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Meeting {
    pub lesson: usize,
    pub starts_at: Instant,
    pub ends_at: Instant,
    /// It comes of a weekly slot or a rule, and so gives way to a holiday.
    pub recurs: bool,
}

#[derive(Default)]
pub struct Schedule {
    pub files: Vec<String>,
    pub lessons: Vec<Lesson>,
    pub meetings: Vec<Meeting>,
    /// The lessons that the files list, without those that were derived from them.
    pub listed: usize,
    /// Lessons that were left out as [`is_break`].
    pub breaks: usize,
}

impl Schedule {
    pub fn add_file(&mut self, name: String) -> usize {
        self.files.push(name);
        self.files.len() - 1
    }

    pub fn add_lesson(&mut self, lesson: Lesson) -> usize {
        self.listed += 1;
        self.lessons.push(lesson);
        self.lessons.len() - 1
    }

    pub fn add(&mut self, meeting: Meeting) -> Result<(), Problem> {
        if self.meetings.len() == limits::CLASSES {
            return Err(Self::too_many());
        }
        self.meetings.push(meeting);
        Ok(())
    }

    pub fn too_many() -> Problem {
        Problem::new(format!("the timetable has over {} classes, the limit", limits::CLASSES))
    }

    /// What is so of some lessons, if of any.
    pub fn note_on(&self, lessons: BTreeSet<usize>, what: &str) -> Option<String> {
        let rows: Vec<_> = lessons.into_iter().map(|lesson| self.place_of(lesson)).collect();
        (!rows.is_empty()).then(|| format!("{}: {what}", some_of(&rows, 5)))
    }

    pub fn place_of(&self, lesson: usize) -> String {
        let Lesson { file, row, .. } = &self.lessons[lesson];
        match self.files.len() {
            1 => format!("row {row}"),
            _ => format!("{} row {row}", self.files[*file]),
        }
    }
}

/// Schedulers and offices list breaks among the lessons, and nobody wants a reminder of one.
pub fn is_break(course: &str) -> bool {
    const BREAKS: &str = "lunch, lunch break, lunchbreak, lunch time, lunchtime, break, tea break, \
        short break, coffee break, recess, interval, free, free period, almuerzo, recreo, intervalo, \
        almoco, pause, pausa, mittagspause, pauza";
    course.len() <= 16 && {
        let course = plain(course);
        BREAKS.split(", ").any(|name| name == course)
    }
}

/// A name without the "Cancelled:" that Outlook and offices put before it, and whether it had one.
pub fn without_cancellation(name: &str) -> (&str, bool) {
    let is_mark =
        |word: &str| ["cancelled", "canceled"].iter().any(|m| word.trim().eq_ignore_ascii_case(m));
    match name.split_once([':', '-']).filter(|(word, _)| is_mark(word)) {
        Some((_, rest)) => (rest.trim(), true),
        None if is_mark(name) => ("", true),
        None => (name, false),
    }
}
