//! Lets a story happen at one hour of the day, whenever the test runs.

use chrono::{Timelike, Utc};

/// One zone for each three hours round the world.
const ZONES: [&str; 8] = [
    "Pacific/Honolulu",
    "America/Phoenix",
    "America/La_Paz",
    "Atlantic/Cape_Verde",
    "Africa/Johannesburg",
    "Asia/Karachi",
    "Asia/Singapore",
    "Pacific/Noumea",
];

/// A zone whose clocks now show this hour or one of the next two.
pub fn zone_where_it_is(hour: u32) -> chrono_tz::Tz {
    let mut zones = ZONES.iter().map(|name| name.parse().unwrap());
    zones.find(|zone| (hour..hour + 3).contains(&Utc::now().with_timezone(zone).hour())).unwrap()
}
