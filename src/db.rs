//! Calls from Rust into SQL. Each is one prepared statement that takes a JSON value and gives one.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString};

use pgrx::{IntoDatum, PgSqlErrorCode, pg_sys};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::datum::JsonbText;
use crate::error::{Error, Result};

thread_local! {
    static PLANS: RefCell<HashMap<&'static str, pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// Runs `sql` with `argument` as the jsonb `$1`, and reads its one value as JSON. No row, NULL and
/// void all read as JSON's null. It takes a transaction id only if the statement writes.
pub fn query<T: DeserializeOwned>(sql: &'static str, argument: impl Serialize) -> Result<T> {
    let internal = |error: &dyn std::fmt::Display| {
        Error::new(PgSqlErrorCode::ERRCODE_INTERNAL_ERROR, format!("{sql}: {error}"))
    };
    let json = JsonbText(serde_json::to_string(&argument).map_err(|error| internal(&error))?);
    let text = CString::new(sql).map_err(|error| internal(&error))?;
    // SAFETY: this is the main thread, inside a transaction. The datum, the result and its text
    // belong to the SPI connection, and are last used before it is finished; if Postgres raises
    // an error first, the transaction's abort closes it. A kept plan lives as long as the process.
    unsafe {
        pg_sys::SPI_connect();
        let plan = PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| {
            let plan = pg_sys::SPI_prepare(text.as_ptr(), 1, [pg_sys::JSONBOID].as_mut_ptr());
            pg_sys::SPI_keepplan(plan);
            PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
            plan
        });
        let datum = json.into_datum().expect("JSON text holds no NUL");
        pg_sys::SPI_execute_plan(plan, [datum].as_mut_ptr(), std::ptr::null(), false, 0);
        let table = pg_sys::SPI_tuptable;
        let value = match table.is_null() || pg_sys::SPI_processed == 0 {
            true => std::ptr::null_mut(),
            false => pg_sys::SPI_getvalue(*(*table).vals, (*table).tupdesc, 1),
        };
        let bytes = if value.is_null() { &[] } else { CStr::from_ptr(value).to_bytes() };
        let result = serde_json::from_slice(if bytes.is_empty() { b"null" } else { bytes });
        pg_sys::SPI_finish();
        result.map_err(|error| internal(&error))
    }
}

/// The same for a statement that is run for its effect.
pub fn run(sql: &'static str, argument: impl Serialize) -> Result<()> {
    query::<serde::de::IgnoredAny>(sql, argument).map(drop)
}
