//! The background workers. They share one loop; a feature supplies only "plan", "call" and "settle".

pub mod claim;
mod feature;
pub mod intake;
pub mod jobs;
pub mod launcher;
pub mod mail_turns;
mod planner;
mod pool;
pub mod process;
pub mod run;
pub mod shared;
pub mod status;
mod store;
pub mod transaction;
mod turn;

pub use feature::{CallResult, Done, Feature, Request, WorkerKind};
pub use turn::Turn;
