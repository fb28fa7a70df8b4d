//! Students hear what changed in the timetable, however the edit was typed.

mod accidents;
mod believer;
mod bursts;
mod news;
mod reloads;
mod review;
mod support;
mod tasks;
