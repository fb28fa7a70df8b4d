//! News of the timetable: a pure function of what a student was told and what is true now.

pub mod burst;
mod compose;
#[cfg(test)]
mod tests;
mod vars;

use std::collections::HashMap;

pub use compose::{Telling, word};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Instant;
use crate::push::decide::Facts;

/// Whether, when, where and for whom an item takes place.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Stance {
    pub is_on: bool,
    /// It is for the student, by the seats that they hold now.
    #[serde(skip_serializing)]
    pub is_mine: bool,
    /// A push has said that it is off.
    pub is_heard: bool,
    /// It was at another time or place, and nobody knows which.
    pub is_vague: bool,
    pub starts_at: Option<Instant>,
    pub ends_at: Option<Instant>,
    /// The venue without its letter case and spaces.
    pub place: String,
    pub venue: Option<String>,
    pub course_id: Option<String>,
    pub lab_group: Option<String>,
    pub course_code: Option<String>,
    pub course_name: Option<String>,
    pub batch_ids: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Class,
    Task,
    Exam,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Item {
    pub item_id: Uuid,
    /// Its id in the app.
    pub app_id: Uuid,
    pub kind: Kind,
    pub is_extra: bool,
    pub title: Option<String>,
    pub task_type: Option<String>,
    pub reason: Option<String>,
    pub now: Stance,
    /// What the student takes it to be; none if they never knew of it. After a push that may or may
    /// not have arrived there are several, the latest first.
    pub told: Vec<Option<Stance>>,
}

/// All that one student's news is made from.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Dossier {
    /// The numbers of the change that they know, and of the latest.
    pub since: i64,
    pub through: i64,
    pub items: Vec<Item>,
    /// The keys of earlier pushes whose news is among the items.
    pub doubts: Vec<String>,
    /// One of those may yet arrive, and must not arrive last.
    pub is_under_way: bool,
    /// The types that the student's switches stop, and why.
    pub switches: HashMap<String, Facts>,
    pub first_changed_at: Instant,
    pub changed_at: Instant,
    pub burst: Option<burst::Burst>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum News<'a> {
    /// What they expected will not take place, or not for them.
    Off(&'a Stance),
    /// What they heard was off is on.
    Back,
    Moved(&'a Stance),
    Added,
}

impl Stance {
    fn stands(&self) -> bool {
        self.is_on && self.is_mine
    }

    fn is_ahead(&self, now: Instant) -> bool {
        self.starts_at.is_none_or(|start| start > now)
    }

    fn differs_from(&self, other: &Self) -> bool {
        self.is_vague
            || (self.starts_at, self.ends_at, &self.place)
                != (other.starts_at, other.ends_at, &other.place)
    }
}

impl Item {
    /// What the student must hear, whichever of their possible beliefs they hold.
    pub fn news(&self, now: Instant) -> Option<News<'_>> {
        self.told.iter().find_map(|told| self.news_for(told.as_ref(), now))
    }

    fn news_for<'a>(&self, told: Option<&'a Stance>, now: Instant) -> Option<News<'a>> {
        let truth = &self.now;
        let happens = truth.stands() && truth.is_ahead(now);
        match told {
            Some(told) if told.stands() => {
                let was_expected = told.is_ahead(now);
                // A deadline that is brought forward into the past is still a deadline.
                let is_overdue = was_expected && truth.stands() && self.kind != Kind::Class;
                if happens || is_overdue {
                    told.differs_from(truth).then_some(News::Moved(told))
                } else {
                    was_expected.then_some(News::Off(told))
                }
            }
            _ if !happens => None,
            Some(told) if told.is_heard && !told.is_on => Some(News::Back),
            Some(told) if !told.is_mine => Some(News::Added),
            _ => (self.is_extra || self.kind != Kind::Class).then_some(News::Added),
        }
    }
}
