//! The library, from a file's bytes to the college that it would store.

mod again;
mod calendars;
mod forms;
mod limits;
mod readers;
mod refusals;
mod sheets;
mod support;
