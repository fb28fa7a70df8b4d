//! Scheduled jobs: summaries and the picture of the day.

mod attendance;
mod cron;
mod exactly_once;
mod generator_rights;
mod picture;
mod schedule;
mod service;
mod support;
