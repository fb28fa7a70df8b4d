//! The days over which a weekly timetable repeats.

use std::fmt;
use std::str::FromStr;

use attendrix_rules::Instant;
use attendrix_rules::zone::Zone;
use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta, Weekday};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::values::dates::{DateOrder, Dates};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Term {
    pub first: NaiveDate,
    pub last: NaiveDate,
}

impl Term {
    pub fn has(self, day: NaiveDate) -> bool {
        (self.first..=self.last).contains(&day)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub(crate) fn between(first: NaiveDate, last: NaiveDate) -> Result<Self, String> {
        match (last - first).num_days() {
            ..0 => Err(format!("expected a day that is not before the first, {first}")),
            0..limits::TERM_DAYS => Ok(Self { first, last }),
            _ => Err(format!("expected at most {} days from {first}", limits::TERM_DAYS)),
        }
    }
}

impl FromStr for Term {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = |text: &str| {
            let day = text.trim().parse::<NaiveDate>().ok();
            day.filter(|day| (2000..2100).contains(&day.year()))
        };
        let days = text.split_once("..").and_then(|(first, last)| day(first).zip(day(last)));
        let (first, last) = days.ok_or("expected its days as in 2027-01-04..2027-04-23")?;
        Self::between(first, last)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} to {}", self.first, self.last)
    }
}

/// What a sheet's days, weeks and times are read against.
#[derive(Clone, Copy)]
pub struct Calendar {
    pub zone: Zone,
    pub today: NaiveDate,
    pub term: Option<Term>,
    pub week_one: Option<NaiveDate>,
}

impl Calendar {
    pub fn dates(self, order: Option<DateOrder>) -> Dates {
        let middle = self.term.map(|term| term.first + (term.last - term.first) / 2);
        Dates { order, near: middle.unwrap_or(self.today), has_term: middle.is_some() }
    }

    /// Weeks begin on Monday, unless the first begins at a weekend.
    pub fn week_of(self, day: NaiveDate) -> i64 {
        let first = self.week_one.or(self.term.map(|term| term.first)).unwrap_or(day);
        let begins = match first.weekday() {
            Weekday::Sat | Weekday::Sun => first,
            _ => first.week(Weekday::Mon).first_day(),
        };
        (day - begins).num_days().div_euclid(7) + 1
    }

    pub fn last_week(self) -> u32 {
        self.term.map_or(0, |term| self.week_of(term.last).max(0) as u32)
    }

    pub fn instant(self, day: NaiveDate, minutes: u32) -> Instant {
        self.zone.instant(day.and_time(NaiveTime::MIN) + TimeDelta::minutes(minutes.into()))
    }

    pub fn day_of(self, at: Instant) -> NaiveDate {
        self.zone.local(at).date()
    }
}
