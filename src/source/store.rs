//! The source worker's statements. `sql/code/source/` and `sql/code/ops/` are their other half.

use std::time::Duration;

use attendrix_rules::source::{
    Applied, Apply, Bound, Digests, DigestsQuestion, Glance, Plan, Report, RowsQuestion,
};
use chrono::Utc;
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use crate::db::{self, Json};
use crate::error::Result;
use crate::jobs::JobKind;
use crate::worker::jobs::Job;

/// Asked of the source at every poll, so in as few bytes as will do.
pub const PROBE: &str = "SELECT pg_current_snapshot()a,pg_is_in_recovery()b";

#[derive(Deserialize)]
pub struct Contact {
    pub follow_id: Uuid,
    pub conninfo: String,
    pub is_copying: bool,
    pub is_disowned: bool,
    pub may_send: bool,
    pub has_old_slots: bool,
    /// A kind of write that the source takes, and that has a job to run.
    pub due_write: Option<JobKind>,
    /// Calls that were made here are still in the outbox.
    pub has_made_calls: bool,
}

#[derive(Deserialize)]
pub struct RefusedWrite {
    /// Of its job.
    pub id: i64,
    pub code: String,
    pub message: String,
}

/// The mirror's side of a slice.
#[derive(Deserialize)]
pub struct Slice {
    pub until: Bound,
    pub mine: Digests,
    /// Asks for the source's side.
    pub query: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Application {
    Made(Applied),
    Refused { culprit: String, why: String },
}

/// Rows for [`stage`].
#[derive(Default)]
pub struct Piece<'a> {
    /// `None` for calls.
    pub mirror: Option<&'a str>,
    pub lines: Vec<String>,
    pub are_later: bool,
    /// The comparison and the slice whose rows they are.
    pub slice: Option<(u32, RowsQuestion)>,
}

pub fn contact() -> Result<Option<Contact>> {
    db::query("SELECT attendrix_impl.contact()", &[])
}

pub fn note_source_error(why: &str) -> Result<()> {
    db::run("SELECT attendrix_impl.note_source_error(why => $1)", &[&why])
}

pub fn survey_query() -> Result<String> {
    db::query("SELECT to_json(attendrix_impl.survey_query(wanted)) FROM attendrix_impl.source", &[])
}

/// From a fresh survey, or else from the last.
pub fn plan(follow_id: Uuid, survey: Option<String>) -> Result<Plan> {
    db::query("SELECT attendrix_impl.plan_mirrors($1, $2::jsonb)", &[&follow_id, &survey])
}

pub fn catalogue() -> Result<String> {
    db::query("SELECT answer -> 'catalogue' FROM attendrix_impl.survey", &[])
}

pub fn has_lease() -> Result<bool> {
    db::query(
        "SELECT to_json(attendrix_impl.may_use(answer -> 'server', 'lease'))
         FROM attendrix_impl.survey",
        &[],
    )
}

pub fn lease_query(lifetime: Duration) -> Result<String> {
    db::query(
        "SELECT to_json(attendrix_impl.lease_query(make_interval(secs => $1)))",
        &[&lifetime.as_secs_f64()],
    )
}

/// With no holder, this server may send.
pub fn note_lease(follow_id: Uuid, holder: Option<&str>, is_renewing: bool) -> Result<()> {
    db::run("SELECT attendrix_impl.note_lease($1, $2, $3)", &[&follow_id, &holder, &is_renewing])
}

pub fn update_statements() -> Result<String> {
    db::query("SELECT to_json(attendrix_impl.update_statements())", &[])
}

pub fn drop_old_slots(follow_id: Uuid) -> Result<()> {
    db::run("SELECT attendrix_impl.drop_old_slots($1)", &[&follow_id])
}

pub fn write_statements(jobs: &[Job]) -> Result<String> {
    let ids: Vec<i64> = jobs.iter().map(|job| job.id).collect();
    db::query("SELECT to_json(attendrix_impl.write_statements($1))", &[&ids])
}

/// The calls, and the statements that delete them at the source.
pub fn calls_to_delete() -> Result<(Vec<Uuid>, String)> {
    db::query("SELECT attendrix_impl.calls_to_delete()", &[])
}

pub fn note_calls_deleted(calls: &[Uuid]) -> Result<()> {
    db::run("SELECT attendrix_impl.note_calls_deleted($1)", &[&calls])
}

pub fn glance_query(glance: &Glance) -> Result<String> {
    db::query("SELECT to_json(attendrix_impl.glance_query($1))", &[&Json(glance)])
}

pub fn rows_query(mirror: &str, question: &RowsQuestion) -> Result<String> {
    db::query("SELECT to_json(attendrix_impl.rows_query($1, $2))", &[&mirror, &Json(question)])
}

pub fn compare_slice(lane: &str, mirror: &str, question: &DigestsQuestion) -> Result<Slice> {
    db::query("SELECT attendrix_impl.compare_slice($1, $2, $3)", &[&lane, &mirror, &Json(question)])
}

pub fn unstage(lane: &str) -> Result<()> {
    db::run("SELECT attendrix_impl.unstage($1)", &[&lane])
}

pub fn outdate_calls(lane: &str) -> Result<()> {
    db::run("SELECT attendrix_impl.outdate_calls($1)", &[&lane])
}

pub fn stage(lane: &str, Piece { mirror, lines, are_later, slice }: Piece) -> Result<()> {
    let (comparison, slice) = slice.map(|(number, slice)| (number, Json(slice))).unzip();
    db::run(
        "SELECT attendrix_impl.stage($1, $2, $3, $4, $5, $6)",
        &[&lane, &mirror, &lines, &are_later, &comparison, &slice],
    )
}

pub fn apply(follow_id: Uuid, lane: &str, pass: &Apply) -> Result<Application> {
    db::query("SELECT attendrix_impl.apply_pass($1, $2, $3)", &[&follow_id, &lane, &Json(pass)])
}

pub fn note_report(follow_id: Uuid, report: &Report) -> Result<()> {
    // The clock is read first, so that no instant comes out later than it was.
    let dated = |at: Option<std::time::Instant>| at.map(|at| Utc::now() - at.elapsed());
    let tables = report.tables.iter().map(|table| {
        json!({
            "name": table.name, "is_slow": table.is_slow, "is_stopped": table.is_stopped,
            "is_current": table.is_current, "fault": table.fault,
            "verified_at": dated(table.verified),
        })
    });
    let report = json!({
        "news_at": dated(report.current[0]), "slow_at": dated(report.current[1]),
        "heard_at": dated(report.heard), "tables": Vec::from_iter(tables),
    });
    db::run("SELECT attendrix_impl.note_report($1, $2)", &[&follow_id, &Json(report)])
}
