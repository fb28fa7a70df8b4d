//! Claimed work, and what all workers do with it in the same way. `sql/claims.sql` is its other half.

use attendrix_rules::Instant;
use attendrix_rules::retry::{Circumstances, History, Setback, Verdict};
use chrono::Utc;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::Kind;
use crate::error::{Blame, Error, Result};
use crate::{db, settings};

/// Names a piece of work and our claim on it. A result counts only while the claim stands.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ticket {
    /// None for a push call, which has left the queue.
    pub msg_id: Option<i64>,
    /// Nil for a message that is read and finished in one transaction.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Uuid::is_nil")]
    pub claim: Uuid,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    pub history: History,
    #[serde(default, skip_serializing)]
    pub expires_at: Option<Instant>,
}

/// Anyone may send a message with any headers, and one with bad ones must not spoil its batch.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Deserialize::deserialize(from)?).unwrap_or_default())
}

/// A queue message as `attendrix_impl.envelope` hands it over.
#[derive(Debug, Deserialize)]
pub struct Message {
    #[serde(flatten)]
    pub ticket: Ticket,
    /// None if it is too large to read.
    body: Option<String>,
}

impl Message {
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Setback> {
        self.body
            .as_deref()
            .ok_or_else(|| "the message is too large: the limit is 16 MB".to_owned())
            .and_then(parse)
            .map_err(Setback::Fatal)
    }
}

impl From<&Error> for Setback {
    fn from(error: &Error) -> Self {
        match error.blame() {
            Blame::Work => Self::Failed(error.to_string()),
            Blame::Contention | Blame::Surroundings => Self::wait(error.to_string()),
        }
    }
}

/// What becomes of a piece of work after a setback.
#[derive(Serialize)]
pub struct Ruling {
    #[serde(flatten)]
    ticket: Ticket,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Nothing was or could have been done, so a retry by hand starts afresh.
    fatal: bool,
}

impl Ruling {
    pub fn new(ticket: &Ticket, setback: &Setback, provider_worked_at: Option<Instant>) -> Self {
        let at = Circumstances {
            now: Utc::now(),
            provider_worked_at,
            expires_at: ticket.expires_at,
            jitter: fastrand::f64(),
        };
        let verdict = settings::retry_policy().judge(setback, ticket.history, at);
        Self { ticket: ticket.clone(), verdict, fatal: matches!(setback, Setback::Fatal(_)) }
    }
}

/// Reschedules work or makes it a dead letter, inside the caller's transaction.
pub fn set_back(kind: Kind, rulings: &[Ruling]) -> Result<()> {
    if rulings.is_empty() {
        return Ok(());
    }
    db::run(
        "SELECT attendrix_impl.set_back($1 ->> 'queue', $1 -> 'rulings')",
        json!({"queue": kind.queue(), "rulings": rulings}),
    )
}

pub(super) fn renew(kind: Kind, tickets: &[&Ticket]) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.renew_claims($1 ->> 'queue', $1 -> 'tickets')",
        json!({"queue": kind.queue(), "tickets": tickets}),
    )
}

/// Frees every claim but `kept`. Those left by a crash are marked as suspects.
pub(super) fn release(kind: Kind, kept: &[&Ticket], crashed: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.release_claims($1 ->> 'queue', $1 -> 'kept', ($1 -> 'crashed')::boolean)",
        json!({"queue": kind.queue(), "kept": kept, "crashed": crashed}),
    )
}

/// When the next suspect is due, if there is one.
pub(super) fn next_suspect(kind: Kind) -> Result<Option<Instant>> {
    db::query("SELECT pg_catalog.to_json(attendrix_impl.next_suspect($1 ->> 0))", [kind.queue()])
}
