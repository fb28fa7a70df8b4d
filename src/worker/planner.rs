//! Plans that look rows up by key, whatever the statistics say.
//!
//! Queues swing between empty and huge faster than they are analysed. A plan made for an empty
//! table would scan a full one, or compare each of its rows with each row of a batch.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::OnceLock;

use pgrx::{pg_guard, pg_sys};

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

/// The tables that are empty most of the time, or until the first burst of work.
const SWINGING: [&CStr; 5] = [
    c"q_notification_queue",
    c"q_gcal_sync_queue",
    c"notification_log",
    c"push_call",
    c"gcal_user_sync_leases",
];

/// What each is taken to hold at least. Its indexes are given a page for every row, so that reading
/// a whole one never looks cheaper than a lookup for each row of a batch.
const LEAST_ROWS: u32 = 1_000_000;

static EARLIER_HOOK: OnceLock<pg_sys::get_relation_info_hook_type> = OnceLock::new();

/// Holds for this process alone.
pub fn plan_by_key() {
    for (name, value) in SETTINGS {
        process::set(name, value);
    }
    EARLIER_HOOK.get_or_init(|| {
        // SAFETY: only the main thread plans, and this is it.
        unsafe { (&raw mut pg_sys::get_relation_info_hook).replace(Some(assume_full)) }
    });
}

#[pg_guard]
unsafe extern "C-unwind" fn assume_full(
    root: *mut pg_sys::PlannerInfo,
    table: pg_sys::Oid,
    inherited: bool,
    rel: *mut pg_sys::RelOptInfo,
) {
    // SAFETY: the planner passes a table that it has locked and its own description of it, whose
    // index list holds `IndexOptInfo`s. Postgres's errors come back through `pg_guard_ffi_boundary`.
    unsafe {
        if let Some(Some(earlier)) = EARLIER_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| earlier(root, table, inherited, rel));
        }
        let name = pg_sys::get_rel_name(table);
        if name.is_null() || !SWINGING.contains(&CStr::from_ptr(name)) {
            return;
        }
        let rel = &mut *rel;
        rel.tuples = rel.tuples.max(LEAST_ROWS.into());
        let indexes = rel.indexlist.as_ref().map_or(0, |list| list.length);
        for n in 0..indexes {
            let index = &mut *pg_sys::list_nth(rel.indexlist, n).cast::<pg_sys::IndexOptInfo>();
            index.tuples = index.tuples.max(LEAST_ROWS.into());
            index.pages = index.pages.max(LEAST_ROWS);
        }
    }
}
