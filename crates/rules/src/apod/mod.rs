//! NASA's Astronomy Picture of the Day: which days to ask for, and what to keep of an entry.

mod entry;
mod html;

use std::ops::RangeInclusive;

use chrono::{Days, NaiveDate, TimeDelta};
use chrono_tz::America::New_York;
pub use entry::{Media, Picture, read};

use crate::Instant;

/// The most entries that the current API gives in one reply.
pub const DAYS_PER_REQUEST: u64 = 25;
/// NASA edits entries after publishing them.
const DAYS_REREAD: u64 = 7;
const MOST_DAYS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Current,
    Legacy,
}

/// The newest day that should have an entry. Entries appear at 00:05 in New York.
pub fn today(now: Instant) -> NaiveDate {
    (now - TimeDelta::minutes(5)).with_timezone(&New_York).date_naive()
}

/// The last week and the days missed since `newest_stored`, one range for each request.
pub fn days_to_fetch(
    today: NaiveDate,
    newest_stored: Option<NaiveDate>,
) -> Vec<RangeInclusive<NaiveDate>> {
    let missed = newest_stored.map_or(0, |newest| (today - newest).num_days().max(0) as u64);
    let days = missed.clamp(DAYS_REREAD, MOST_DAYS);
    let ago = |back| today - Days::new(back);
    (0..days)
        .step_by(DAYS_PER_REQUEST as usize)
        .map(|back| ago((back + DAYS_PER_REQUEST).min(days) - 1)..=ago(back))
        .collect()
}

#[cfg(test)]
mod tests;
