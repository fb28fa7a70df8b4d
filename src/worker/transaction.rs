//! A worker's transactions: limited in time, rolled back on any error, and split up to find which
//! piece of work caused one.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use pgrx::{PgTryBuilder, pg_sys};

use super::process;
use crate::error::{Blame, Error, Result};
use crate::settings;

/// From `utils/timeout.h`, which pgrx does not bind.
const STATEMENT_TIMEOUT: c_int = 3;
unsafe extern "C" {
    fn enable_timeout_after(id: c_int, delay_ms: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
}

thread_local! {
    static DURABLE: Cell<bool> = const { Cell::new(false) };
}

/// Makes the running transaction wait until its commit is safe, as it must before anything is sent
/// on the strength of it. Other commits do not wait: if one is lost, its work is redone.
pub fn commit_durably() {
    DURABLE.set(true);
}

/// Runs `body` in a transaction; `what` shows in `pg_stat_activity`.
pub fn run<T>(what: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    run_within(settings::STATEMENT_TIMEOUT.get(), what, body)
}

/// Runs `body` in the transaction that is open, or else in one of its own.
pub fn ensure<T>(limit: Duration, what: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: reads a flag of this process.
    if unsafe { pg_sys::IsTransactionState() } { body() } else { run_within(limit, what, body) }
}

/// The same as [`run`], with a time limit of its own.
pub fn run_within<T>(limit: Duration, what: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    process::set_cancellable(true);
    let result = match process::stopping() {
        true => Err(stopping()),
        false => run_regardless(limit, what, body),
    };
    process::set_cancellable(false);
    // The stop may have cut short the wait for a standby, so not even a commit can be trusted.
    if process::stopping() { Err(stopping()) } else { result }
}

fn stopping() -> Error {
    Error::not_ready("the worker is stopping")
}

/// Runs even when the worker is stopping.
pub(super) fn run_regardless<T>(
    limit: Duration,
    what: &str,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    DURABLE.set(false);
    // SAFETY: this is the main thread, and no transaction is open. The timeout's handler was
    // registered on connecting. The snapshot is popped before the commit, or by the abort below.
    let attempt = AssertUnwindSafe(|| unsafe {
        pg_sys::SetCurrentStatementStartTimestamp();
        process::report_activity(true, what);
        pg_sys::StartTransactionCommand();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        // Postgres arms `statement_timeout` only for statements from a client.
        enable_timeout_after(STATEMENT_TIMEOUT, limit.as_millis().min(i32::MAX as u128) as c_int);
        let value = body()?;
        disable_timeout(STATEMENT_TIMEOUT, false);
        pg_sys::PopActiveSnapshot();
        choose_durability();
        pg_sys::CommitTransactionCommand();
        Ok(value)
    });
    let result = PgTryBuilder::new(attempt).catch_others(|caught| Err(caught.into())).execute();
    if result.is_err() {
        // SAFETY: what Postgres itself does after an error; it also closes open subtransactions.
        unsafe {
            disable_timeout(STATEMENT_TIMEOUT, false);
            pg_sys::QueryCancelPending = 0;
            pg_sys::InterruptHoldoffCount += 1;
            pg_sys::AbortOutOfAnyTransaction();
            pg_sys::InterruptHoldoffCount -= 1;
        }
    }
    result
}

fn choose_durability() {
    // SAFETY: reads a setting, and sets it for the open transaction only.
    unsafe {
        let off =
            pg_sys::synchronous_commit == pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF as c_int;
        // A stronger level of the DBA's choosing stays as it is.
        if DURABLE.get() == off {
            pg_sys::set_config_option(
                c"synchronous_commit".as_ptr(),
                if off { c"on" } else { c"off" }.as_ptr(),
                pg_sys::GucContext::PGC_USERSET,
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_LOCAL,
                true,
                0,
                false,
            );
        }
    }
}

/// Tries all `items` together, and after an error each half apart. Returns the items that fail
/// alone, by index; an error that is nobody's in particular ends the search.
pub fn isolate<T>(
    items: &[T],
    mut attempt: impl FnMut(&[T]) -> Result<()>,
) -> Result<Vec<(usize, Error)>> {
    let mut failed = Vec::new();
    let mut ranges = vec![(0, items.len())];
    while let Some((start, end)) = ranges.pop().filter(|(start, end)| start < end) {
        match attempt(&items[start..end]) {
            Ok(()) => {}
            Err(error) if error.blame() == Blame::Surroundings => return Err(error),
            // A lock that stops several items in a row is on a table, and would stop each in turn.
            Err(error) if error.blame() == Blame::Contention && failed.len() >= 2 => {
                return Err(error);
            }
            Err(error) if end - start == 1 => failed.push((start, error)),
            Err(_) => ranges.extend([(start.midpoint(end), end), (start, start.midpoint(end))]),
        }
    }
    Ok(failed)
}
