//! Quiet hours.

use chrono::{NaiveTime, TimeDelta};
use serde::Deserialize;

use crate::Instant;
use crate::zone::Zone;

/// What quiet hours do to a type of push.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Bypass,
    Drop,
    Hold,
}

/// A daily window of local time: start included, end excluded. It may wrap midnight, and equal
/// ends make it empty.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: NaiveTime,
    pub end: NaiveTime,
}

impl Window {
    /// From times since midnight. Postgres's `time` also has a 24:00, which is the next midnight.
    pub fn new(start: TimeDelta, end: TimeDelta) -> Self {
        let all_day = end - start == TimeDelta::days(1);
        let end = if all_day { end - TimeDelta::nanoseconds(1) } else { end };
        Self { start: NaiveTime::MIN + start, end: NaiveTime::MIN + end }
    }

    /// When the quiet that covers `at` ends; none if `at` is not quiet.
    pub fn quiet_until(self, at: Instant, zone: Zone) -> Option<Instant> {
        let local = zone.local(at);
        let (started, ended) = (local.time() >= self.start, local.time() >= self.end);
        let quiet = if self.start <= self.end { started && !ended } else { started || !ended };
        if !quiet {
            return None;
        }
        let day = if ended { local.date().succ_opt()? } else { local.date() };
        let end = day.and_time(self.end);
        // In the second pass through a repeated hour, the end's first occurrence is already past.
        Some(zone.instant(end)).filter(|first| *first > at).or_else(|| zone.occurrences(end).last())
    }
}
