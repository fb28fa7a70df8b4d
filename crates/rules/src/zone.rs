//! Time zones, and what a local time means when summer time skips or repeats it.

use std::fmt;

use chrono::{NaiveDateTime, Offset, TimeDelta};
use chrono_tz::Tz;

use crate::Instant;

pub const HINT: &str = "Use an IANA region name such as Asia/Kolkata, or UTC. Abbreviations and offsets are ambiguous.";

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("time zone \"{0}\" is not a region name")]
pub struct BadZone(pub String);

/// Reads a region name, or `UTC`, in any letter case.
pub fn parse(name: &str) -> Result<Zone, BadZone> {
    // The database also names abbreviations (EST) and offsets with a flipped sign (Etc/GMT+5).
    let is_region = |name: &str| match name.split_once('/') {
        Some(("Etc", rest)) => rest == "UTC",
        Some(_) => true,
        None => {
            name == "UTC" || (name.contains(char::is_lowercase) && !name.starts_with("Factory"))
        }
    };
    Tz::from_str_insensitive(name.trim())
        .ok()
        .filter(|zone| is_region(zone.name()))
        .map(Zone::from)
        .ok_or_else(|| BadZone(crate::text::cut(name, 100)))
}

/// How many seconds a region's clocks are ahead of UTC at an instant, if these rules know it.
pub type Rules = fn(Tz, Instant) -> Option<i32>;

/// A region, and the rules that its clocks follow. Governments change those faster than a library
/// is rebuilt, so chrono-tz supplies the names, and its own rules only where there are no others.
#[derive(Clone, Copy, Debug)]
pub struct Zone {
    region: Tz,
    rules: Rules,
}

/// A process has one set of rules.
impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.region == other.region
    }
}

impl From<Tz> for Zone {
    fn from(region: Tz) -> Self {
        Self { region, ..Self::UTC }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl Zone {
    pub const UTC: Self = Self { region: Tz::UTC, rules: |_, _| None };

    pub fn following(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// The zone that a student has named, under the same rules, or else this one.
    pub fn unless_named(self, name: Option<&str>) -> Self {
        name.and_then(|name| parse(name).ok()).map_or(self, |named| named.following(self.rules))
    }

    pub fn name(self) -> &'static str {
        self.region.name()
    }

    /// What its clocks show.
    pub fn local(self, at: Instant) -> NaiveDateTime {
        at.naive_utc() + self.offset(at)
    }

    /// The instant at which its clocks first show `local` or later: a repeated time means its first
    /// occurrence, and a skipped time the moment the clocks jump.
    pub fn instant(self, local: NaiveDateTime) -> Instant {
        self.occurrences(local).next().unwrap_or_else(|| {
            let [mut after, mut before] = self.readings(local).map(|at| at.timestamp());
            let second = |number| Instant::from_timestamp(number, 0).unwrap_or_default();
            while after - before > 1 {
                let middle = before.midpoint(after);
                *(if self.local(second(middle)) < local { &mut before } else { &mut after }) =
                    middle;
            }
            second(after)
        })
    }

    /// The instants at which its clocks show `local`, in order. One may be given twice.
    pub fn occurrences(self, local: NaiveDateTime) -> impl Iterator<Item = Instant> {
        self.readings(local).into_iter().filter(move |at| self.local(*at) == local)
    }

    /// What `local` means by the offsets of the day before and of the day after. Like Postgres, this
    /// takes it that clocks do not change twice in two days.
    fn readings(self, local: NaiveDateTime) -> [Instant; 2] {
        let as_utc = local.and_utc();
        [-1, 1].map(|days| as_utc - self.offset(as_utc + TimeDelta::days(days)))
    }

    fn offset(self, at: Instant) -> TimeDelta {
        let built_in = || at.with_timezone(&self.region).offset().fix().local_minus_utc();
        TimeDelta::seconds((self.rules)(self.region, at).unwrap_or_else(built_in).into())
    }
}
