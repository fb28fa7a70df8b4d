//! The loop's statements. `sql/code/queue/claims.sql` is their other half.

use attendrix_rules::Instant;
use serde::Deserialize;
use uuid::Uuid;

use super::Kind;
use super::claims::{Ruling, Ticket};
use crate::db::{self, Json};
use crate::error::Result;

#[derive(Deserialize)]
pub struct Installation {
    /// Changes if the extension is dropped and created again.
    pub oid: u32,
    pub version: String,
    pub has_rights: bool,
}

pub fn installation() -> Result<Option<Installation>> {
    db::query(
        "SELECT json_build_object(
             'oid', oid::bigint,
             'version', extversion,
             'has_rights', has_schema_privilege('attendrix_impl', 'USAGE'))
         FROM pg_extension WHERE extname = 'attendrix'",
        &[],
    )
}

/// Whether this session is read-only by a setting of its database or role that is no longer there.
pub fn is_needlessly_read_only() -> Result<bool> {
    db::query(
        "SELECT to_json(CASE WHEN current_setting('default_transaction_read_only')::boolean
             THEN coalesce(
                 (SELECT NOT split_part(entry, '=', 2)::boolean
                  FROM pg_db_role_setting, unnest(setconfig) AS entry
                  WHERE starts_with(entry, 'default_transaction_read_only=')
                    AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
                    AND setdatabase
                        IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
                  ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
                 (SELECT source IN ('global', 'database', 'user', 'database user')
                  FROM pg_settings WHERE name = 'default_transaction_read_only'))
             ELSE false END)",
        &[],
    )
}

/// Why the worker may take no new work.
pub fn obstacle(kind: Kind) -> Result<Option<String>> {
    db::query("SELECT to_json(attendrix_impl.obstacle(queue => $1))", &[&kind.queue()])
}

pub fn renew_claim(kind: Kind, ticket: &Ticket) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.renew_claim(queue => $1, msg_id => $2, claim => $3)",
        &[&kind.queue(), &ticket.msg_id, &ticket.claim],
    )
}

/// Reschedules a message or makes it a dead letter. False if the claim was lost.
pub fn set_back_message(kind: Kind, ruling: &Ruling) -> Result<bool> {
    let Ruling { ticket, verdict, suspect, .. } = ruling;
    db::query(
        "SELECT to_json(attendrix_impl.set_back_message(
             queue => $1, msg_id => $2, claim => $3, history => $4, reason => $5,
             delay_seconds => $6, suspect => $7))",
        &[
            &kind.queue(),
            &ticket.msg_id,
            &Some(ticket.claim).filter(|claim| !claim.is_nil()),
            &Json(verdict.history),
            &verdict.reason,
            &verdict.delay,
            suspect,
        ],
    )
}

pub fn stray_suspects(kind: Kind, kept: &[Uuid]) -> Result<Vec<Ticket>> {
    db::query(
        "SELECT attendrix_impl.stray_suspects(queue => $1, kept => $2)",
        &[&kind.queue(), &kept],
    )
}

pub fn release_claims(kind: Kind, kept: &[Uuid], crashed: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.release_claims(queue => $1, kept => $2, crashed => $3)",
        &[&kind.queue(), &kept, &crashed],
    )
}

pub fn next_suspect(kind: Kind) -> Result<Option<Instant>> {
    db::query("SELECT to_json(attendrix_impl.next_suspect(queue => $1))", &[&kind.queue()])
}
