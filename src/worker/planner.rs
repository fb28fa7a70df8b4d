//! Plans that look rows up by key, whatever the statistics say.
//!
//! The queues, the log, the calls and the leases swing between empty and huge faster than they are
//! analysed. A plan made for an empty table would scan a full one, or compare each of its rows with
//! each row of a batch. The settings below leave the planner only index scans and nested loops, and
//! the workers' statements on those tables are written so that one such plan remains:
//!
//! - A batch is joined with `log.user_id = ANY (ARRAY[batch.user_id])` on the index's first column.
//!   With a plain `=` the planner would also consider reading the whole index, for the order that a
//!   merge join needs, and in a table that it takes for empty that looks cheapest.
//! - A condition is written `(...) IS TRUE` to hide it from an index that must not be used for it.
//! - `ORDER BY ... LIMIT` picks an index, and stands in for `min()`, which may read all of one.
//!
//! `tests/worker/plans.rs` checks the result.

use std::ffi::CStr;

use super::process;

const SETTINGS: [(&CStr, &str); 7] = [
    (c"plan_cache_mode", "force_generic_plan"),
    (c"enable_seqscan", "off"),
    (c"enable_bitmapscan", "off"),
    (c"enable_indexonlyscan", "off"),
    (c"enable_hashjoin", "off"),
    (c"enable_mergejoin", "off"),
    (c"max_parallel_workers_per_gather", "0"),
];

/// Holds for this process alone.
pub fn plan_by_key() {
    for (name, value) in SETTINGS {
        process::set(name, value);
    }
}
