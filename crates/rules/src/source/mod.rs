//! How a companion keeps its mirrors equal to the source's tables: what to ask next, which buckets
//! differ, and how to pace. `docs/architecture.md` has the method.
//!
//! A *look* is one statement at the source. A *glance* is the look that counts tables and brings
//! the rows written since an earlier one. A *pass* is the looks whose findings are applied together.

mod address;
mod comparison;
mod follower;
mod pace;
mod pass;
mod probe;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use address::lacks_sslmode;
pub use comparison::{Bound, Depth, Digests, DigestsQuestion, RowsQuestion};
pub use follower::{Follower, Group, Next, Report};
pub use pass::{Answer, Applied, Apply, Glance, Pass, Step, Tally};
pub use probe::Probe;
use serde::Deserialize;
pub use table::ReadError;

/// The tables to mirror, as the last survey of the source found them.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Plan {
    /// A glance that finds another value must wait for a new survey.
    pub catalogue: String,
    pub tables: Vec<Shape>,
    /// By table: a `pg_snapshot` whose rows the mirror has, if its signature is still the same.
    pub since: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Shape {
    pub name: String,
    /// Changes with whatever could change the table's contents without writing a row.
    pub signature: String,
    /// No news depends on it.
    pub is_slow: bool,
    /// It cannot be read as planned, until someone fixes it.
    pub is_stopped: bool,
    /// Its mirror is new, or must take another shape.
    pub needs_copy: bool,
    /// Its rows say which transaction wrote them, which those of a view do not.
    pub has_xmin: bool,
    pub is_keyed: bool,
    /// Its key sorts alike on any server, so a range of it can be read through its index.
    pub is_ordered: bool,
    /// In all of its partitions, and in the longest. Zero if it cannot be read by pages.
    pub pages: u64,
    pub longest: u64,
}

/// What a look cost the source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// By the source's clock, so without the network's delay.
    pub time: Duration,
    pub bytes: usize,
}
