//! The loop's statements. `sql/code/queue/` is their other half.

use attendrix_rules::Instant;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::WorkerKind;
use super::claim::FailedWork;
use super::jobs::Job;
use crate::db::{self, Json};
use crate::error::Result;
use crate::jobs::JobKind;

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

/// Why the worker may take no new work, and whether this is a companion.
pub fn blocker(kind: WorkerKind) -> Result<(Option<String>, bool)> {
    db::query(
        "SELECT json_build_array(attendrix_impl.blocker(queue => $1), attendrix_impl.is_following())",
        &[&kind.queue()],
    )
}

#[derive(Deserialize)]
pub struct Unparsed {
    pub msg_id: i64,
    /// None if it is too large to read.
    pub body: Option<String>,
    pub history: Value,
}

#[derive(Deserialize)]
pub struct Read {
    pub messages: Vec<Unparsed>,
    pub more: bool,
    /// When the next delayed message is due.
    pub next_at: Option<Instant>,
}

pub fn read_messages(kind: WorkerKind, most: usize) -> Result<Read> {
    db::query(
        "SELECT attendrix_impl.read_messages(queue => $1, most => $2)",
        &[&kind.queue(), &most],
    )
}

pub fn fail_message(kind: WorkerKind, msg_id: i64, failed: &FailedWork) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.fail_message(
             $1, $2, jsonb_populate_record(NULL::attendrix_impl.retry, $3))",
        &[&kind.queue(), &msg_id, &Json(failed)],
    )
}

fn names(kinds: &[JobKind]) -> Vec<&'static str> {
    kinds.iter().map(|kind| kind.name()).collect()
}

#[derive(Deserialize)]
pub struct DueJobs {
    pub kinds: Vec<JobKind>,
    pub next_at: Option<Instant>,
}

pub fn due_jobs(kinds: &[JobKind]) -> Result<DueJobs> {
    db::query("SELECT attendrix_impl.due_jobs(kinds => $1)", &[&names(kinds)])
}

pub fn claim_jobs(
    kind: JobKind,
    room: usize,
    busy: &[&str],
    suspects_only: bool,
) -> Result<Vec<Job>> {
    db::rows(
        "SELECT to_json(attendrix_impl.claim_jobs(
             of_kind => $1, room => $2, busy => $3, suspects_only => $4))",
        &[&kind.name(), &room, &busy, &suspects_only],
    )
}

pub fn lock_job(job: &Job) -> Result<bool> {
    db::query("SELECT to_json(attendrix_impl.lock_job($1, $2))", &[&job.id, &job.claim])
}

pub fn renew_job(job: &Job) -> Result<()> {
    db::run("SELECT attendrix_impl.renew_job($1, $2)", &[&job.id, &job.claim])
}

pub fn run_write(job: &Job) -> Result<()> {
    db::run("SELECT attendrix_impl.run_write($1, $2)", &[&job.kind.name(), &Json(&job.args)])
}

pub fn finish_job(job: &Job) -> Result<()> {
    db::run("SELECT attendrix_impl.finish_job($1, $2)", &[&job.id, &job.claim])
}

/// False if the claim was lost.
pub fn fail_job(job: &Job, failed: &FailedWork) -> Result<bool> {
    db::query(
        "SELECT to_json(attendrix_impl.fail_job(
             $1, $2, jsonb_populate_record(NULL::attendrix_impl.retry, $3)))",
        &[&job.id, &job.claim, &Json(failed)],
    )
}

pub fn release_jobs(kinds: &[JobKind], kept: &[Uuid], crashed: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.release_jobs(kinds => $1, kept => $2, crashed => $3)",
        &[&names(kinds), &kept, &crashed],
    )
}

/// The jobs that were running alone when the last worker ended.
pub fn stray_suspects(kinds: &[JobKind], kept: &[Uuid]) -> Result<Vec<Job>> {
    db::rows(
        "SELECT to_json(job) FROM attendrix_impl.job
         WHERE kind = ANY ($1) AND is_suspect AND claim IS NOT NULL AND claim <> ALL ($2)",
        &[&names(kinds), &kept],
    )
}

pub fn next_suspect(kinds: &[JobKind]) -> Result<Option<Instant>> {
    db::query(
        "SELECT to_json(min(due_at)) FROM attendrix_impl.job WHERE kind = ANY ($1) AND is_suspect",
        &[&names(kinds)],
    )
}
