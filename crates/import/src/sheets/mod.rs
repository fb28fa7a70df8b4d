//! What the rows of each kind of sheet mean.

pub mod enrolments;
pub mod holidays;
pub mod people;
pub mod periods;
pub mod timetable;
mod when;
