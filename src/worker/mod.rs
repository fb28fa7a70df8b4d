//! The background workers. They share one loop; a feature supplies only "plan", "call" and "settle".

pub mod claims;
mod feature;
pub mod launcher;
mod planner;
mod pool;
mod process;
mod run;
pub mod shared;
mod status;
mod store;
pub mod transaction;
mod turn;

pub use feature::{Done, Feature, Job, Kind, Report};
pub use turn::Turn;
