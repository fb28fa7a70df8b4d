//! The statements of the push side. `sql/code/push/` is their other half.

use std::collections::HashMap;

use attendrix_rules::Instant;
use attendrix_rules::message::PushMessage;
use attendrix_rules::news::input::NewsInput;
use attendrix_rules::news::{ChangeList, Telling};
use attendrix_rules::push::batch::{Call, SetAside};
use attendrix_rules::push::decide::{Candidate, Withheld};
use attendrix_rules::push::quiet::Policy;
use attendrix_rules::push::{Catalogue, CatalogueRows, Text};
use attendrix_rules::retry::History;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::db::{self, Json};
use crate::error::Result;
use crate::worker::claim::{Claim, FailedWork};
use crate::worker::intake::{Message, Refusal};
use crate::worker::jobs::Job;

// Types and wording. Any role may run these two, so they read public views alone.

/// The types and templates in force; all, or those of one type.
pub fn catalogue(only: Option<&str>) -> Result<Catalogue> {
    let rows: CatalogueRows = db::query(
        "SELECT pg_catalog.json_build_object(
             'types', ARRAY(
                 SELECT kind FROM attendrix.active_notification_types AS kind
                 WHERE notification_type = COALESCE($1, notification_type)),
             'templates', ARRAY(
                 SELECT wording FROM attendrix.active_notification_templates AS wording
                 WHERE notification_type = COALESCE($1, notification_type)
                 ORDER BY variant))",
        &[&only],
    )?;
    Ok(rows.into())
}

pub fn quiet_hours_policy(notification_type: Option<&str>) -> Result<Option<Policy>> {
    db::query(
        "SELECT pg_catalog.to_json(quiet_hours) FROM attendrix.active_notification_types
         WHERE notification_type = $1",
        &[&notification_type],
    )
}

// From the queue to the log.

pub fn log_messages(messages: &[Message<PushMessage>]) -> Result<Vec<Refusal>> {
    db::query("SELECT attendrix_impl.log_push_messages($1)", &[&Json(messages)])
}

// News of the timetable.

pub fn log_news() -> Result<()> {
    db::run("SELECT attendrix_impl.log_news()", &[])
}

/// A preview goes up to the latest change, and the worker only as far as it has logged.
pub fn news_input(students: &[Uuid], is_preview: bool) -> Result<NewsInput> {
    let parts = db::rows(
        "SELECT * FROM attendrix_impl.news_input(students => $1, is_preview => $2)",
        &[&students, &is_preview],
    )?;
    Ok(NewsInput::of(parts))
}

/// Those of these lists that are not stored yet.
pub fn new_change_lists(ids: &[Uuid]) -> Result<Vec<Uuid>> {
    db::query("SELECT attendrix_impl.new_change_lists(ids => $1)", &[&ids])
}

pub fn record_news(tellings: &[Telling], lists: &[&ChangeList]) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.record_news(tellings => $1, lists => $2)",
        &[&Json(tellings), &Json(lists)],
    )
}

// Announcements.

pub fn send_announcement(job: &Job) -> Result<()> {
    db::run("SELECT attendrix_impl.send_announcement($1::bigint)", &[&job.subject])
}

// From the log to a call.

/// When each kind of work is next due.
#[derive(Deserialize)]
pub struct Outlook {
    pub urgent: Option<Instant>,
    pub retry: Option<Instant>,
    pub bulk: Option<Instant>,
    /// Changes have been published whose students have no log rows yet.
    pub has_news: bool,
    pub catalogue_version: String,
}

pub fn outlook() -> Result<Outlook> {
    db::query("SELECT attendrix_impl.push_outlook()", &[])
}

#[derive(Deserialize)]
pub struct RecentPush {
    pub user_id: Uuid,
    pub at: Instant,
}

/// Oldest first.
pub fn recent_pushes(window: TimeDelta) -> Result<Vec<RecentPush>> {
    db::query(
        "SELECT attendrix_impl.recent_pushes(window_seconds => $1)",
        &[&window.as_seconds_f64()],
    )
}

pub fn due_pushes(urgent: bool, most: usize) -> Result<Vec<Candidate>> {
    db::query("SELECT attendrix_impl.due_pushes(is_urgent => $1, most => $2)", &[&urgent, &most])
}

/// None, unless a call for each due push would take too long at `pace` calls a second.
pub fn backlogged_reminders(
    urgent: bool,
    pace: f64,
    subjects: usize,
    most: usize,
) -> Result<Vec<Candidate>> {
    db::query(
        "SELECT attendrix_impl.backlogged_reminders(
             is_urgent => $1, pace => $2, subjects => $3, most => $4)",
        &[&urgent, &pace, &subjects, &most],
    )
}

/// A due log row, with nothing looked up for it.
#[derive(Deserialize, Serialize)]
pub struct DueKey {
    pub user_id: Uuid,
    pub dedup_key: String,
    pub attempts: u32,
}

pub fn due_keys(urgent: bool, most: usize) -> Result<Vec<DueKey>> {
    db::query("SELECT attendrix_impl.due_push_keys(is_urgent => $1, most => $2)", &[&urgent, &most])
}

pub fn named_pushes(keys: &[DueKey]) -> Result<Vec<Candidate>> {
    db::query("SELECT attendrix_impl.named_pushes(keys => $1)", &[&Json(keys)])
}

pub fn set_aside(decisions: &[SetAside]) -> Result<()> {
    db::run("SELECT attendrix_impl.set_aside_pushes(decisions => $1)", &[&Json(decisions)])
}

pub fn release_from_quiet_hours() -> Result<()> {
    db::run("SELECT attendrix_impl.release_from_quiet_hours()", &[])
}

pub fn freeze(calls: &[Call]) -> Result<()> {
    db::run("SELECT attendrix_impl.freeze_pushes(calls => $1)", &[&Json(calls)])
}

pub fn with_secrets(texts: &[&mut Text]) -> Result<Vec<Text>> {
    db::query("SELECT attendrix_impl.with_secrets(words => $1)", &[&Json(texts)])
}

/// What OneSignal said to a call.
#[derive(Serialize)]
pub struct Answer<'a> {
    pub idempotency_key: Uuid,
    /// None if no recipient has a device.
    pub onesignal_id: Option<&'a str>,
    pub unsubscribed: &'a [Uuid],
    pub errors: Option<&'a str>,
}

pub fn settle(answers: &[Answer<'_>]) -> Result<()> {
    db::run("SELECT attendrix_impl.settle_pushes(answers => $1)", &[&Json(answers)])
}

// Claims on calls.

pub fn renew_calls(keys: &[Uuid]) -> Result<()> {
    db::run("SELECT attendrix_impl.renew_push_calls(keys => $1)", &[&keys])
}

pub fn stray_suspects(kept: &[Uuid]) -> Result<Vec<Claim>> {
    db::query("SELECT attendrix_impl.stray_push_suspects(kept => $1)", &[&kept])
}

pub fn release_calls(kept: &[Uuid], crashed: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.release_push_calls(kept => $1, crashed => $2)",
        &[&kept, &crashed],
    )
}

pub fn next_suspect() -> Result<Option<Instant>> {
    db::query("SELECT to_json(attendrix_impl.next_push_suspect())", &[])
}

#[derive(Deserialize)]
pub struct Claimed {
    pub call: Call,
    pub history: History,
    /// When it was last counted against its recipients' caps.
    pub counted_at: Instant,
}

pub fn claim_retries(
    room: usize,
    most_recipients: usize,
    busy: &[Uuid],
    suspects_only: bool,
    at: Instant,
) -> Result<Vec<Claimed>> {
    db::query(
        "SELECT attendrix_impl.claim_push_retries(
             room => $1, most_recipients => $2, busy => $3, suspects_only => $4, at => $5)",
        &[&room, &most_recipients, &busy, &suspects_only, &at],
    )
}

// Failures.

pub fn fail_calls(failed_work: &[&FailedWork]) -> Result<()> {
    db::run("SELECT attendrix_impl.fail_push_calls($1)", &[&Json(failed_work)])
}

/// What becomes of a log row that could not be decided.
#[derive(Serialize)]
pub struct FailedRow<'a> {
    pub user_id: Uuid,
    pub dedup_key: &'a str,
    pub attempts: u32,
    pub reason: String,
    /// Seconds until the next try; none makes a dead letter.
    pub delay: Option<f64>,
}

pub fn fail_log_rows(failed_work: &[FailedRow<'_>]) -> Result<()> {
    db::run("SELECT attendrix_impl.fail_log_rows($1)", &[&Json(failed_work)])
}

/// By idempotency key, of which there must be at least one.
pub fn call_recipients(keys: &[Uuid]) -> Result<HashMap<Uuid, Vec<Candidate>>> {
    db::query("SELECT attendrix_impl.call_recipients(keys => $1)", &[&keys])
}

/// A call that no recipient should get now.
#[derive(Serialize)]
pub struct Withdrawal {
    pub idempotency_key: Uuid,
    #[serde(flatten)]
    pub why: Withheld,
}

pub fn withdraw(withdrawals: &[Withdrawal]) -> Result<()> {
    db::run("SELECT attendrix_impl.withdraw_pushes(withdrawals => $1)", &[&Json(withdrawals)])
}

pub fn leave_out(idempotency_key: Uuid, recipients: &[SetAside]) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.leave_out_recipients(call_key => $1, recipients => $2)",
        &[&idempotency_key, &Json(recipients)],
    )
}
