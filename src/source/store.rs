//! The source worker's statements. `sql/code/source/` is their other half.

use serde::Deserialize;
use serde_json::Value;

use crate::db::{self, Json};
use crate::error::Result;

/// One round trip to the source.
#[derive(Deserialize)]
pub struct Exchange {
    pub conninfo: String,
    pub statements: String,
    /// What SQL needs to make sense of the reply.
    pub context: Value,
}

pub fn is_following() -> Result<bool> {
    db::query("SELECT to_json(attendrix_impl.is_following())", &[])
}

/// True if more calls wait.
pub fn relay_calls() -> Result<bool> {
    db::query("SELECT to_json(attendrix_impl.relay_calls())", &[])
}

/// `None` while there is nothing to say or ask.
pub fn begin_exchange() -> Result<Option<Exchange>> {
    db::query("SELECT attendrix_impl.begin_exchange()", &[])
}

pub fn end_exchange(exchange: &Exchange, reply: &Option<String>) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.end_exchange(context => $1, reply => $2::jsonb)",
        &[&Json(&exchange.context), reply],
    )
}

pub fn tend_copy() -> Result<()> {
    db::run("SELECT attendrix_impl.tend_copy()", &[])
}
