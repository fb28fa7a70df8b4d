//! Calls a team's SQL function with the rights of the role that registered it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::store;
use crate::error::Result;
use crate::role;

const MAX_RESULT_BYTES: usize = 16 * 1024;
/// A larger result is not even measured.
const MAX_READ_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
pub struct SqlGenerator {
    /// Qualified and quoted.
    function: String,
    role: String,
}

impl SqlGenerator {
    /// What the function returned. Must be called inside a worker's transaction.
    pub fn call(&self, request: &Value) -> Result<Value> {
        let returned = role::restricted_to(role::named(&self.role)?, || {
            store::call_generator(&self.function, request, MAX_READ_BYTES)
        })?;
        Ok(match returned {
            None => json!({"omitted_bytes": MAX_READ_BYTES}),
            Some(text) if text.len() > MAX_RESULT_BYTES => json!({"omitted_bytes": text.len()}),
            Some(text) => serde_json::from_str(&text).unwrap_or_default(),
        })
    }
}
