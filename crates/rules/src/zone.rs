//! Time zones, and what a local time means when summer time skips or repeats it.

use chrono::{NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;

use crate::Instant;

pub const HINT: &str = "Use an IANA region name such as Asia/Kolkata, or UTC. Abbreviations and offsets are ambiguous.";

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("time zone \"{0}\" is not a region name")]
pub struct BadZone(pub String);

/// Reads a region name, or `UTC`, in any letter case.
pub fn parse(name: &str) -> Result<Tz, BadZone> {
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
        .ok_or_else(|| BadZone(crate::text::cut(name, 100)))
}

/// The instant at which clocks in `zone` first show `local` or later: a repeated time means its
/// first occurrence, and a skipped time the moment the clocks jump.
pub fn instant(local: NaiveDateTime, zone: Tz) -> Instant {
    zone.from_local_datetime(&local)
        .earliest()
        .or_else(|| chrono_tz::GapInfo::new(&local, &zone).and_then(|gap| gap.end))
        .map_or_else(|| (local + TimeDelta::days(1)).and_utc(), |at| at.to_utc())
}
