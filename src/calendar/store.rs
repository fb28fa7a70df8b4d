//! The calendar worker's statements. `sql/code/calendar/` is their other half.

use attendrix_rules::Instant;
use attendrix_rules::calendar::BATCH_SIZE;
use attendrix_rules::message::Audience;
use serde::Deserialize;
use uuid::Uuid;

use super::grants::{Connect, Grant, Revocation};
use super::pass::{Pass, PassAnswer};
use crate::db::{self, Json};
use crate::error::Result;
use crate::worker::intake::{Message, Refusal};
use crate::worker::jobs::Job;

/// Replaces each message with a sync for each of its students.
pub fn queue_syncs(messages: &[Message<Audience>]) -> Result<Vec<Refusal>> {
    db::run("SELECT attendrix_impl.split_calendar_messages(messages => $1)", &[&Json(messages)])?;
    Ok(Vec::new())
}

pub fn coming_cutover() -> Result<Option<Instant>> {
    db::query("SELECT to_json(at) FROM attendrix_impl.cutover WHERE at > now()", &[])
}

/// What became of a student's sync.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "plan")]
pub enum Plan {
    /// There is no call to make now, and the job is finished or waits.
    Nothing,
    /// Someone else is syncing the student.
    LeaseHeld,
    Pass(Box<Pass>),
}

pub fn plan_pass(job: &Job) -> Result<Plan> {
    if !job.lock()? {
        return Ok(Plan::Nothing);
    }
    db::query(
        "SELECT attendrix_impl.plan_pass(job_id => $1, batch_size => $2)",
        &[&job.id, &BATCH_SIZE],
    )
}

pub fn settle_pass(job: &Job, pass: &Pass, answer: &PassAnswer, has_failed: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.settle_pass(
             job_id => $1, grant_id => $2, rest_at => $3,
             outcome => jsonb_populate_record(NULL::attendrix_impl.pass_answer, $4),
             has_failed => $5)",
        &[&job.id, &pass.grant_id, &pass.rest_at, &Json(answer), &has_failed],
    )
}

pub fn note_sync_given_up(job: &Job) -> Result<()> {
    db::run("SELECT attendrix_impl.note_sync_given_up(student => $1::uuid)", &[&job.subject])
}

pub fn plan_connect(job: &Job) -> Result<Option<Connect>> {
    db::query("SELECT attendrix_impl.plan_connect(attempt_id => $1::uuid)", &[&job.subject])
}

pub fn accept_grant(job: &Job, student: Uuid, grant: &Grant) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.accept_grant(
             attempt_id => $1::uuid, student => $2, email => $3, subject => $4, sealed_token => $5)",
        &[&job.subject, &student, &grant.email, &grant.subject, &grant.sealed_token],
    )
}

pub fn fail_consent(job: &Job, fault: &str) -> Result<()> {
    db::run(
        "SELECT to_json(attendrix_impl.end_consent(attempt_id => $1::uuid, fault => $2))",
        &[&job.subject, &fault],
    )
}

pub fn plan_revocation(job: &Job) -> Result<Option<Revocation>> {
    db::query("SELECT attendrix_impl.plan_revocation(revocation_id => $1::uuid)", &[&job.subject])
}

pub fn end_revocation(job: &Job) -> Result<()> {
    db::run("DELETE FROM attendrix_impl.revocation WHERE id = $1::uuid", &[&job.subject])
}

pub fn erase_students() -> Result<()> {
    db::run("SELECT attendrix_impl.erase_overdue_students()", &[])
}
