//! Pushes reach the right phones, once, in the right words.

mod announcements;
mod attendance;
mod backlogs;
mod bad_students;
mod class_changes;
mod explain;
mod floods;
mod messages;
mod preview;
mod quiet_hours;
mod reminders;
mod replies;
mod retries;
mod semester;
mod summer_time;
mod support;
mod tasks;
mod templates;
mod types;
