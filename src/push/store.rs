//! The statements of the push side. `sql/code/push/` is their other half.

use std::collections::HashMap;

use attendrix_clients::channels::Receipt;
use attendrix_report::NewsFacts;
use attendrix_rules::Instant;
use attendrix_rules::message::PushMessage;
use attendrix_rules::news::input::NewsInput;
use attendrix_rules::news::{ChangeList, Telling};
use attendrix_rules::push::batch::{Call, SetAside};
use attendrix_rules::push::decide::{Candidate, Content, Withheld};
use attendrix_rules::push::quiet::Policy;
use attendrix_rules::push::route::{Addresses, ChannelKind};
use attendrix_rules::push::{Catalogue, CatalogueRows};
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
    /// Of each channel that has frozen calls which are not claimed.
    pub waiting: Option<HashMap<ChannelKind, Instant>>,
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

/// `busy` are the calls whose rows are still due; see `marks.rs`.
pub fn due_pushes(urgent: bool, most: usize, busy: &[&Call]) -> Result<Vec<Candidate>> {
    let users: Vec<Uuid> = busy.iter().flat_map(|call| &call.user_ids).copied().collect();
    let keys: Vec<&str> = busy.iter().flat_map(|call| &call.dedup_keys).map(|key| &**key).collect();
    db::records(
        "SELECT * FROM attendrix_impl.candidates(
             attendrix_impl.due_pushes(is_urgent => $1, most => $2, busy_users => $3, busy_keys => $4),
             clock_timestamp())",
        &[&urgent, &most, &users, &keys],
    )
}

/// None, unless a call for each due push would take too long at `pace` calls a second.
pub fn backlogged_reminders(
    urgent: bool,
    pace: f64,
    subjects: usize,
    most: usize,
) -> Result<Vec<Candidate>> {
    db::records(
        "SELECT * FROM attendrix_impl.candidates(
             attendrix_impl.backlogged_reminders(
                 is_urgent => $1, pace => $2, subjects => $3, most => $4),
             clock_timestamp())",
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
    db::records(
        "SELECT * FROM attendrix_impl.candidates(attendrix_impl.named_pushes($1), clock_timestamp())",
        &[&Json(keys)],
    )
}

pub fn set_aside(decisions: &[SetAside]) -> Result<()> {
    db::run("SELECT attendrix_impl.set_aside_pushes(decisions => $1)", &[&Json(decisions)])
}

pub fn expire_waiting_calls() -> Result<()> {
    db::run("SELECT attendrix_impl.expire_waiting_calls()", &[])
}

pub fn release_from_quiet_hours() -> Result<()> {
    db::run("SELECT attendrix_impl.release_from_quiet_hours()", &[])
}

pub fn addresses(students: &[Uuid], in_use: &[ChannelKind]) -> Result<HashMap<Uuid, Addresses>> {
    let names: Vec<_> = in_use.iter().map(|kind| kind.name()).collect();
    db::query("SELECT attendrix_impl.addresses(students => $1, in_use => $2)", &[&students, &names])
}

pub fn has_email_addresses() -> Result<bool> {
    db::query("SELECT to_json(attendrix_impl.has_email_addresses())", &[])
}

pub fn freeze(calls: &[Call], is_claimed: bool, is_marked: bool) -> Result<()> {
    db::run(
        "SELECT attendrix_impl.freeze_pushes(calls => $1, is_claimed => $2, marks_now => $3)",
        &[&Json(calls), &is_claimed, &is_marked],
    )
}

pub fn mark_calls(keys: &[Uuid]) -> Result<()> {
    db::run("SELECT attendrix_impl.mark_calls(keys => $1)", &[&keys])
}

pub fn log_unreachable(calls: &[Call]) -> Result<()> {
    db::run("SELECT attendrix_impl.log_unreachable(calls => $1)", &[&Json(calls)])
}

pub fn with_secrets(contents: &[&mut Content]) -> Result<Vec<Content>> {
    db::query("SELECT attendrix_impl.with_secrets(words => $1)", &[&Json(contents)])
}

pub fn news_mail(student: Uuid, dedup_key: &str) -> Result<NewsFacts> {
    db::query("SELECT attendrix_impl.news_mail(student => $1, key => $2)", &[&student, &dedup_key])
}

// From an answer to the log.

#[derive(Serialize)]
pub struct Answer<'a> {
    pub idempotency_key: Uuid,
    #[serde(flatten)]
    pub receipt: &'a Receipt,
}

/// Each call comes after the key of the one whose place it takes.
pub fn pass_on(onward: &[(Uuid, Call)]) -> Result<()> {
    db::run("SELECT attendrix_impl.pass_on_pushes(onward => $1)", &[&Json(onward)])
}

pub fn remove_dead_devices(call: Uuid, devices: &[i64]) -> Result<()> {
    db::run("SELECT attendrix_impl.remove_dead_devices($1, $2)", &[&call, &devices])
}

pub fn note_refusals(refusals: &HashMap<i64, Option<String>>) -> Result<()> {
    db::run("SELECT attendrix_impl.note_refusals($1)", &[&Json(refusals)])
}

pub fn note_reached_devices(call: Uuid, devices: &[i64], remark: Option<&str>) -> Result<()> {
    db::run("SELECT attendrix_impl.note_reached_devices($1, $2, $3)", &[&call, &devices, &remark])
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

/// Which calls to claim.
pub struct Wanted {
    pub channel: ChannelKind,
    pub room: usize,
    pub most_recipients: usize,
    pub busy: Vec<Uuid>,
    pub suspects_only: bool,
    /// Otherwise urgent ones come first.
    pub by_age: bool,
}

pub fn claim_calls(wanted: &Wanted, at: Instant) -> Result<Vec<Claimed>> {
    let Wanted { channel, room, most_recipients, busy, suspects_only, by_age } = wanted;
    db::query(
        "SELECT attendrix_impl.claim_push_calls(
             of_channel => $1, room => $2, most_recipients => $3, busy => $4, suspects_only => $5,
             by_age => $6, at => $7)",
        &[&channel.name(), room, most_recipients, busy, suspects_only, by_age, &at],
    )
}

pub fn clear_suspects(channel: ChannelKind) -> Result<()> {
    db::run("SELECT attendrix_impl.clear_push_suspects($1)", &[&channel.name()])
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
