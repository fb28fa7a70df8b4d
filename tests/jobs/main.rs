//! Scheduled jobs: summaries and the picture of the day.

mod attendance;
mod support;
