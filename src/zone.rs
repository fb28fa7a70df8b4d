//! Time zones by the server's own rules, so that a local time is what `AT TIME ZONE` gives.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CString;

use attendrix_rules::Instant;
use attendrix_rules::zone::{self, BadZone, Zone};
use chrono_tz::Tz;
use pgrx::pg_sys;

/// Its times may be worked out on the main thread only.
pub fn parse(name: &str) -> Result<Zone, BadZone> {
    Ok(zone::parse(name)?.following(servers_offset))
}

thread_local! {
    /// The region last asked for. Postgres keeps a zone's rules for as long as the process lives.
    static LAST: Cell<Option<(Tz, *mut pg_sys::pg_tz)>> = const { Cell::new(None) };
}

fn servers_offset(region: Tz, at: Instant) -> Option<i32> {
    // SAFETY: pgrx refuses a call from another thread. Each function gives null or a pointer to
    // memory that Postgres keeps, and the second's is read before it can be called again.
    unsafe {
        let zone = match LAST.get() {
            Some((last, zone)) if last == region => zone,
            _ => pg_sys::pg_tzset(CString::new(region.name()).ok()?.as_ptr()),
        };
        LAST.set(Some((region, zone)));
        if zone.is_null() {
            return None;
        }
        pg_sys::pg_localtime(&at.timestamp(), zone).as_ref()?.tm_gmtoff.try_into().ok()
    }
}
