//! Which zone a calendar's TZID means.

use std::collections::{BTreeSet, HashMap};

use attendrix_rules::Instant;
use attendrix_rules::zone::{self, Zone};
use chrono::TimeDelta;
use windows_timezones::WindowsTimezone;

pub struct Zones {
    pub college: Zone,
    /// The calendar's own, for times that name none.
    pub calendar: Option<Zone>,
    /// The offsets of each zone that the calendar defines, as in +0100.
    pub defined: HashMap<String, BTreeSet<String>>,
}

/// By its IANA or Windows name. Some programs put a path before the first.
pub fn named(name: &str) -> Option<Zone> {
    let name = name.trim().trim_matches('"');
    let tails = name.match_indices('/').take(8).map(|(at, _)| &name[at + 1..]);
    let windows = name.parse().ok().map(WindowsTimezone::tzdb_id);
    let is_utc = ["GMT", "Z", "Etc/GMT"].contains(&name).then_some("UTC");
    [name].into_iter().chain(windows).chain(is_utc).chain(tails).find_map(|n| zone::parse(n).ok())
}

impl Zones {
    /// Outlook makes up names. Such a zone is the college's if it has the same offsets about `near`.
    pub fn find(&self, name: &str, near: Instant) -> Option<Zone> {
        named(name).or_else(|| {
            let offset = |quarter: i64| {
                let at = near + TimeDelta::days(91 * quarter);
                let minutes = (self.college.local(at) - at.naive_utc()).num_minutes();
                let sign = if minutes < 0 { '-' } else { '+' };
                format!("{sign}{:02}{:02}", minutes.abs() / 60, minutes.abs() % 60)
            };
            let offsets = self.defined.get(name.trim_matches('"'))?;
            (*offsets == (0..4).map(offset).collect()).then_some(self.college)
        })
    }
}
