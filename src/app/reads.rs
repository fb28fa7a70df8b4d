//! Reads of the app's tables that a migration cannot fool.
//!
//! A table that is rewritten, truncated or made anew looks empty to a snapshot from before that was
//! committed. Such a snapshot is common: a STABLE function takes its own before it waits for the
//! table's lock, and above READ COMMITTED a whole transaction does. So as any statement that reads a
//! view of `attendrix_app` starts, with its locks held, its tables are checked against its snapshot,
//! and it gets a newer one if it needs it. No other statement is touched.
//!
//! On a companion, such a statement fails while the mirrors are being copied.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use pgrx::prelude::*;

use crate::error::{Error, boundary};

static NEXT: OnceLock<pg_sys::ExecutorStart_hook_type> = OnceLock::new();

// Without pgrx's error guard, so that the errors of the app's own statements pass as they are.
unsafe extern "C-unwind" {
    fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);
}

pub fn guard() {
    // SAFETY: this is the main thread, while the library is being loaded.
    unsafe {
        if NEXT.set(pg_sys::ExecutorStart_hook).is_ok() {
            pg_sys::ExecutorStart_hook = Some(start);
        }
    }
}

unsafe extern "C-unwind" fn start(query: *mut pg_sys::QueryDesc, flags: c_int) {
    let next = NEXT.get().copied().flatten().unwrap_or(standard_ExecutorStart);
    // SAFETY: the arguments are Postgres's own. This frame has nothing to drop if an error jumps
    // over it, and the abort pops the snapshot.
    unsafe {
        let renewed = relations(query).any(is_view) && renew_snapshot(query);
        next(query, flags);
        if renewed {
            pop_snapshot();
        }
    }
}

/// The tables and views that a statement reads or writes, all of which it has locked.
unsafe fn relations<'a>(
    query: *mut pg_sys::QueryDesc,
) -> impl Iterator<Item = &'a pg_sys::RangeTblEntry> {
    // SAFETY: a statement that is starting has a plan, whose range table is a list of entries.
    let table = unsafe { (*(*query).plannedstmt).rtable.as_ref() };
    let cells = table.into_iter().flat_map(|list| {
        // SAFETY: a list has as many cells as it says.
        unsafe { std::slice::from_raw_parts(list.elements, list.length as usize) }
    });
    // SAFETY: as above.
    let entries = cells.map(|cell| unsafe { &*cell.ptr_value.cast::<pg_sys::RangeTblEntry>() });
    entries.filter(|entry| entry.relid != pg_sys::InvalidOid)
}

fn is_view(entry: &pg_sys::RangeTblEntry) -> bool {
    entry.relkind as u8 == pg_sys::RELKIND_VIEW
}

/// Whether the statement was given a newer snapshot, which is then the active one.
#[pg_guard]
unsafe extern "C-unwind" fn renew_snapshot(query: *mut pg_sys::QueryDesc) -> bool {
    // SAFETY: the statement has not started. It holds one registration of its snapshot, which it
    // gives up at its end, and that is traded here for one of the new snapshot.
    boundary(|| unsafe {
        let old = (*query).snapshot;
        let mut tables = relations(query).filter(|entry| !is_view(entry));
        if !relations(query).any(|entry| is_view(entry) && is_of_adapter(entry.relid)) {
            return Ok(false);
        }
        if is_copying() {
            return Err(Error::not_ready("the app's tables are being copied from the source")
                .hint("attendrix.source shows how far that is."));
        }
        if old.is_null() || !tables.any(|table| was_altered_since(table.relid, old)) {
            return Ok(false);
        }
        let plan = &*(*query).plannedstmt;
        let only_reads = plan.commandType == pg_sys::CmdType::CMD_SELECT
            && !plan.hasModifyingCTE
            && plan.rowMarks.is_null();
        let keeps_one_snapshot = pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as c_int;
        // Parallel workers would go on with the old one.
        if (keeps_one_snapshot && !only_reads)
            || plan.parallelModeNeeded
            || pg_sys::IsInParallelMode()
        {
            let why = "could not read the app's tables, because one was altered at the same time";
            return Err(Error::new(PgSqlErrorCode::ERRCODE_T_R_SERIALIZATION_FAILURE, why)
                .hint("Try again."));
        }
        let new = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
        (*new).curcid = (*old).curcid;
        (*query).snapshot = new;
        pg_sys::UnregisterSnapshot(old);
        pg_sys::PushActiveSnapshot(new);
        Ok(true)
    })
}

#[pg_guard]
unsafe extern "C-unwind" fn pop_snapshot() {
    // SAFETY: pops what `renew_snapshot` pushed.
    unsafe { pg_sys::PopActiveSnapshot() }
}

fn is_of_adapter(view: pg_sys::Oid) -> bool {
    // SAFETY: a transaction is open, and the name is null or a copy of our own.
    unsafe {
        let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(view));
        if schema.is_null() {
            return false;
        }
        let is_ours = CStr::from_ptr(schema) == c"attendrix_app";
        pg_sys::pfree(schema.cast());
        is_ours
    }
}

/// The sign is in the catalogue, which is up to date once the mirrors' locks are held.
fn is_copying() -> bool {
    // SAFETY: a transaction is open.
    unsafe {
        let schema = pg_sys::get_namespace_oid(c"attendrix_impl".as_ptr(), true);
        pg_sys::get_relname_relid(c"copy_under_way".as_ptr(), schema) != pg_sys::InvalidOid
    }
}

/// Whether a table's row in `pg_class` was written by a transaction that the snapshot cannot see.
unsafe fn was_altered_since(table: pg_sys::Oid, snapshot: pg_sys::Snapshot) -> bool {
    // SAFETY: the cached row is read only until it is released.
    unsafe {
        let row = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as _, table.into());
        if row.is_null() {
            return false;
        }
        let writer = pg_sys::HeapTupleHeaderGetXmin((*row).t_data);
        pg_sys::ReleaseSysCache(row);
        !pg_sys::TransactionIdIsCurrentTransactionId(writer)
            && pg_sys::XidInMVCCSnapshot(writer, snapshot)
    }
}
