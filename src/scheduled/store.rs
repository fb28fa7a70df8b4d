//! The job worker's statements. `sql/code/scheduled/` is their other half.

use attendrix_report::Report;
use attendrix_rules::apod::Picture;
use attendrix_rules::mail::MailFacts;
use attendrix_rules::retry::Retry;
use chrono::NaiveDate;
use pgrx::{PgSqlErrorCode, Spi};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::Args;
use super::generator::SqlGenerator;
use crate::datum::JsonbText;
use crate::db::{self, Json};
use crate::error::{Error, Result};
use crate::jsonb::{Cost, Jsonb};
use crate::worker::intake::{Message, Refusal};
use crate::worker::jobs::Job;

/// Replaces each message with its job.
pub(super) fn queue_jobs(messages: &[Message<Args>]) -> Result<Vec<Refusal>> {
    for Message { msg_id, body, .. } in messages {
        db::run(
            "SELECT attendrix_impl.queue_scheduled_job(body => $2)
             FROM attendrix_impl.take_messages('scheduled_job_queue', ARRAY[$1])",
            &[msg_id, &Json(body)],
        )?;
    }
    Ok(Vec::new())
}

/// Whether summaries are made by a service, and not by a SQL function.
pub fn has_service() -> Result<bool> {
    db::query("SELECT to_json(count(url) > 0) FROM attendrix.summary_generator", &[])
}

/// What the worker is to do with a run that it has claimed.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "next")]
pub enum Next {
    /// The run is done or cancelled.
    Nothing,
    Wait {
        reason: String,
    },
    GiveUp {
        reason: String,
    },
    CallFunction {
        generator: SqlGenerator,
        request: Value,
    },
    CallService {
        url: String,
        idempotency_key: Uuid,
        request: Value,
    },
}

pub fn begin_summary(job: &Job) -> Result<Next> {
    db::query(
        "SELECT attendrix_impl.begin_summary(claim => $1, run => $2)",
        &[&job.claim, &Json(&job.args)],
    )
}

/// Keeps the run lock until the transaction ends. False if it is lost.
pub fn pin_run_lock(job: &Job) -> Result<bool> {
    db::query(
        "SELECT to_json(attendrix_impl.pin_run_lock(claim => $1, run => $2))",
        &[&job.claim, &Json(&job.args)],
    )
}

/// What a team's function returns, as text; none if that is over `most_bytes`. Its name must be
/// qualified and quoted.
pub fn call_generator(
    function: &str,
    request: &Value,
    most_bytes: usize,
) -> Result<Option<String>> {
    let statement = format!("SELECT {function}($1)");
    Spi::connect_mut(|client| {
        let row =
            client.update(&statement, None, &[JsonbText(request.to_string()).into()])?.first();
        let is_jsonb = row.column_type_oid(1)?.value() == pgrx::pg_sys::JSONBOID;
        let returned = if is_jsonb { row.get_one::<Jsonb>()? } else { None };
        Ok(returned.map_or(Some("null".into()), |value| value.text_within(most_bytes, Cost::TREE)))
    })
    .map_err(|error: pgrx::spi::Error| Error::new(PgSqlErrorCode::ERRCODE_INTERNAL_ERROR, error))
}

pub fn finish_summary(job: &Job, returned: &Value) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.finish_summary(run => $1, returned => $2)",
        &[&Json(&job.args), &Json(returned)],
    )
}

pub fn note_summary_failure(job: &Job, retry: &Retry) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.note_summary_failure(
             run => $1, attempts => $2, reason => $3, delay_seconds => $4)",
        &[&Json(&job.args), &retry.history.attempts, &retry.reason, &retry.delay],
    )
}

#[derive(Deserialize)]
pub struct MailContents {
    pub id: Uuid,
    pub address: String,
    pub subject: String,
    pub opening: String,
    pub report_url: String,
    pub unsubscribe_url: String,
    pub report: Report,
}

/// None if the mail has an outcome already.
pub fn mail_facts(job: &Job) -> Result<Option<MailFacts>> {
    db::query(
        "SELECT attendrix_impl.mail_facts(($1 ->> 'user_id')::uuid, $1 ->> 'period_key')",
        &[&Json(&job.args)],
    )
}

pub fn mail_contents(job: &Job) -> Result<MailContents> {
    db::query(
        "SELECT attendrix_impl.mail_contents(($1 ->> 'user_id')::uuid, $1 ->> 'period_key')",
        &[&Json(&job.args)],
    )
}

#[derive(Deserialize)]
pub struct SignInLink {
    pub address: String,
    pub url: String,
}

pub fn sign_in_link(job: &Job) -> Result<Option<SignInLink>> {
    db::query("SELECT attendrix_impl.sign_in_mail($1::uuid)", &[&job.subject])
}

pub fn note_mail(job: &Job, outcome: &str, reason: &str, attempts: Option<u32>) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.note_mail(
             ($1 ->> 'user_id')::uuid, $1 ->> 'period_key', result => $2, cause => $3,
             failures => $4)",
        &[&Json(&job.args), &outcome, &reason, &attempts],
    )
}

/// The newest day that the app has a picture for, of those that NASA can have published.
pub fn newest_picture(today: NaiveDate) -> Result<Option<NaiveDate>> {
    db::query(
        "SELECT to_json(max(apod_date)) FROM attendrix_app.pictures
         WHERE apod_date BETWEEN '1995-06-16' AND $1::date",
        &[&today.to_string()],
    )
}

pub fn store_pictures(pictures: &[Picture], refusals: &[String]) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.store_pictures(pictures => $1, refusals => $2)",
        &[&Json(pictures), &refusals],
    )
}
