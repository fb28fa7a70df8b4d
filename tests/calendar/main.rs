//! Calendar sync, as students see it in Google Calendar.

mod support;

mod batches;
mod cut_over;
mod deleted_calendar;
mod event_ids;
mod key_rotation;
mod kinds;
mod limits;
mod pacing;
mod published_specs;
mod random_run;
mod repair;
mod semester;
mod status;
mod sweep;
mod timetable_changes;
mod token_refusals;
mod tokens;
