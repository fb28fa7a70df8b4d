//! Quarters and half-years of the calendar year.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};

use crate::Instant;
use crate::text::cut;
use crate::zone::Zone;

/// Keys have four digits for the year.
const YEARS: std::ops::RangeInclusive<i32> = 1000..=9998;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PeriodType {
    HalfYear,
    Quarterly,
}

impl PeriodType {
    pub fn per_year(self) -> i32 {
        match self {
            Self::HalfYear => 2,
            Self::Quarterly => 4,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::HalfYear => "half_year",
            Self::Quarterly => "quarterly",
        }
    }

    fn letter(self) -> char {
        match self {
            Self::HalfYear => 'H',
            Self::Quarterly => 'Q',
        }
    }
}

impl FromStr for PeriodType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let clean = name.trim().to_ascii_lowercase().replace(['-', ' '], "_");
        [Self::HalfYear, Self::Quarterly]
            .into_iter()
            .find(|kind| kind.name() == clean)
            .ok_or_else(|| format!("unknown period type \"{}\"", cut(name, 100)))
    }
}

/// It prints as its key, such as `2026-Q4`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    kind: PeriodType,
    /// Periods of its type since the start of year 0.
    index: i32,
}

impl Period {
    /// The last period that has ended by `at`, on the clocks of `zone`.
    pub fn last_ended(kind: PeriodType, at: Instant, zone: Zone) -> Result<Self, String> {
        if !YEARS.contains(&at.year()) {
            return Err(format!("the year {} is out of range for a summary", at.year()));
        }
        // Going by the bounds, not by the local date, holds even where clocks go back over midnight.
        let index = at.year() * kind.per_year() + at.month0() as i32 * kind.per_year() / 12;
        let mut period = Self { kind, index };
        while period.end(zone) > at {
            period = period.plus(-1);
        }
        Ok(period)
    }

    pub fn named(kind: PeriodType, key: &str) -> Result<Self, String> {
        let clean = key.trim().to_ascii_uppercase();
        let read = || {
            let (year, number) = clean.split_once('-')?;
            let year = year.parse().ok().filter(|year| YEARS.contains(year))?;
            let number: u8 = number.strip_prefix(kind.letter())?.parse().ok()?;
            Some(Self { kind, index: year * kind.per_year() + i32::from(number) - 1 })
        };
        read().filter(|period| period.to_string() == clean).ok_or_else(|| {
            let letter = kind.letter();
            format!("\"{}\" is not a period of this type, such as 2026-{letter}2", cut(key, 100))
        })
    }

    pub fn plus(self, periods: i32) -> Self {
        Self { index: self.index + periods, ..self }
    }

    /// Its first instant.
    pub fn start(self, zone: Zone) -> Instant {
        zone.instant(self.local_start())
    }

    /// The first instant after it.
    pub fn end(self, zone: Zone) -> Instant {
        self.plus(1).start(zone)
    }

    pub(super) fn local_start(self) -> NaiveDateTime {
        let per_year = self.kind.per_year();
        let month = self.index % per_year * 12 / per_year + 1;
        NaiveDate::from_ymd_opt(self.index / per_year, month as u32, 1)
            .expect("the year is near the accepted range")
            .and_time(NaiveTime::MIN)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per_year = self.kind.per_year();
        let (year, number) = (self.index / per_year, self.index % per_year + 1);
        write!(out, "{year:04}-{}{number}", self.kind.letter())
    }
}
