//! The rules of attendrix, free of Postgres and the network. Rules that need the time take it as
//! an argument.

pub mod apod;
pub mod attendance;
pub mod breaker;
pub mod calendar;
pub mod endpoint;
pub mod enrolment;
pub mod identity;
pub mod mail;
pub mod message;
pub mod news;
pub mod pacing;
pub mod push;
pub mod retry;
pub mod seal;
pub mod secrets;
pub mod source;
pub mod summary;
pub mod text;
pub mod zone;

/// A point in time, as Postgres's `timestamptz` holds it.
pub type Instant = chrono::DateTime<chrono::Utc>;
