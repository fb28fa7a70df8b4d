//! Which period a summary covers, and when its run is due.

mod period;
mod schedule;

pub use period::{Period, PeriodType};
pub use schedule::{Run, Schedule};

#[cfg(test)]
mod tests;
