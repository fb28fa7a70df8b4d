//! Calls a team's SQL function with its own role's rights, as Postgres calls an index expression.
//!
//! This must never be reachable from SQL: its caller chooses the role.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};

use pgrx::pg_sys;
use serde::Deserialize;
use serde_json::{Value, json};

use super::store;
use crate::error::{Error, Result};

const MAX_RESULT_BYTES: usize = 16 * 1024;
/// A larger result is not even measured.
const MAX_READ_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
pub struct SqlGenerator {
    /// Qualified and quoted.
    function: String,
    role: String,
}

impl SqlGenerator {
    /// What the function returned. Must be called inside a worker's transaction.
    pub fn call(&self, request: &Value) -> Result<Value> {
        let returned = restricted_to(&self.role, || {
            store::call_generator(&self.function, request, MAX_READ_BYTES)
        })?;
        Ok(match returned {
            None => json!({"omitted_bytes": MAX_READ_BYTES}),
            Some(text) if text.len() > MAX_RESULT_BYTES => json!({"omitted_bytes": text.len()}),
            Some(text) => serde_json::from_str(&text).unwrap_or_default(),
        })
    }
}

/// Unlike `SET ROLE`, this cannot be undone from inside. It also forbids what would outlive the
/// call and then run as the worker: temporary objects, deferred triggers and changed settings.
fn restricted_to<T>(role: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let role = CString::new(role).map_err(Error::invalid)?;
    let restrictions = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    let (mut worker, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: this is the main thread, inside a transaction. If `body` raises an error, the
    // transaction's abort restores the user, the context and the settings.
    unsafe {
        let role = pg_sys::get_role_oid(role.as_ptr(), false);
        pg_sys::GetUserIdAndSecContext(&mut worker, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | restrictions as c_int);
        let level = pg_sys::NewGUCNestLevel();
        let value = body();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(worker, context);
        value
    }
}
