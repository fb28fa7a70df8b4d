//! Students hear what changed in the timetable, however the edit was typed.

mod accidents;
mod believer;
mod details;
mod door;
mod events;
mod news;
mod recipe;
mod reloads;
mod replacements;
mod review;
mod seats;
mod support;
mod tasks;
mod term;
mod words;
