//! Time zones by the server's own rules, so that a local time is what `AT TIME ZONE` gives.
#![allow(unsafe_code)]

use std::ffi::CString;

use attendrix_rules::Instant;
use attendrix_rules::zone::{self, BadZone, Zone};
use chrono_tz::Tz;
use pgrx::pg_sys;

/// Its times may be worked out on the main thread only.
pub fn parse(name: &str) -> Result<Zone, BadZone> {
    Ok(zone::parse(name)?.following(servers_offset))
}

fn servers_offset(region: Tz, at: Instant) -> Option<i32> {
    let name = CString::new(region.name()).ok()?;
    // SAFETY: pgrx refuses a call from another thread. Each function gives null or a pointer to
    // memory that Postgres keeps, and the second's is read before it can be called again.
    unsafe {
        let zone = pg_sys::pg_tzset(name.as_ptr());
        if zone.is_null() {
            return None;
        }
        pg_sys::pg_localtime(&at.timestamp(), zone).as_ref()?.tm_gmtoff.try_into().ok()
    }
}
