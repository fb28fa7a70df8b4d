//! What to write to a student's calendar, and what Google's answers mean.

pub mod ledger;
pub mod quota;
pub mod refusals;
#[cfg(test)]
mod tests;

use data_encoding::BASE32HEX_NOPAD;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Instant;

/// Calls in one batch request.
pub const BATCH_SIZE: usize = 50;

/// The id of a student's event for a class. Google allows only `a-v` and `0-9`, which rules out
/// the `x` of "attendrix".
pub fn event_id(user_id: &str, class_id: &str) -> String {
    let digest = BASE32HEX_NOPAD.encode(&Sha256::digest(format!("{user_id}:{class_id}")));
    format!("attendri{}", digest[..40].to_ascii_lowercase())
}

/// An event as the timetable wants it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Event {
    pub title: String,
    pub location: Option<String>,
    pub description: Option<String>,
    pub starts_at: Instant,
    pub ends_at: Instant,
    /// The instants are then midnight UTC of the first day and of the day after the last.
    pub all_day: bool,
    /// A cancelled class that `attendrix.keep_cancelled` keeps.
    pub is_cancelled: bool,
}
