//! Students hear what changed in the timetable, however the edit was typed.

mod accidents;
mod bursts;
mod news;
mod reloads;
mod review;
mod styles;
mod support;
mod tasks;
