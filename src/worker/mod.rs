//! The background workers. They share one loop; a feature supplies only "plan", "call" and "settle".

pub mod claims;
mod feature;
pub mod launcher;
mod planner;
mod pool;
pub mod process;
pub mod run;
pub mod shared;
pub mod status;
mod store;
pub mod transaction;
mod turn;

pub use feature::{Done, Feature, Job, Kind, Report};
pub use turn::Turn;
