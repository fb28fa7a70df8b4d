//! The calendar worker: it brings each student's Google Calendar in line with the timetable, one
//! pass at a time, and runs the jobs of connecting, disconnecting and erasing.

mod functions;
mod grants;
mod pass;
mod store;

use std::collections::HashMap;
use std::sync::Arc;

use attendrix_clients::google::Google;
use attendrix_clients::google::oauth::AccessToken;
use attendrix_rules::calendar::refusals::Refusals;
use attendrix_rules::calendar::{BATCH_SIZE, quota};
use attendrix_rules::message::Audience;
use attendrix_rules::pacing::Pacer;
use attendrix_rules::retry::Failure;
use attendrix_rules::seal::Keyring;
use attendrix_rules::secrets::Secret;
use uuid::Uuid;

use self::grants::{Connect, Grant, Revocation};
use self::pass::{Pass, PassAnswer};
use self::store::Plan;
use crate::error::Result;
use crate::jobs::JobKind;
use crate::settings;
use crate::timetable::Patience;
use crate::worker::claim::{FailedWork, OwnClaims};
use crate::worker::jobs::Job;
use crate::worker::{CallResult, Done, Feature, Request, Turn, WorkerKind, transaction};

const PROVIDER: &str = "google";
/// Threads that syncs never use, so that a student who is connecting does not wait behind them.
const GRANT_THREADS: usize = 4;

#[derive(Default)]
pub struct Calendars {
    /// By grant. They are never stored.
    access_tokens: HashMap<Uuid, AccessToken>,
    refusals: Refusals,
    pacer: Pacer,
    /// Quota units used beyond those that were planned.
    unplanned_units: usize,
}

/// What every call to Google needs.
pub struct Client {
    google: Google,
    keyring: Keyring,
}

pub enum CalendarCall {
    Pass(Pass),
    Connect(Connect),
    /// With its token, opened.
    Revoke(Revocation, Secret),
}

pub enum CalendarAnswer {
    Pass(Box<PassAnswer>),
    Granted(Grant),
    /// With this code for the student's landing page.
    NotGranted(&'static str),
    Revoked,
}

impl OwnClaims for Calendars {}

impl Feature for Calendars {
    const KIND: WorkerKind = WorkerKind::Calendar;
    const PLANS_BY_KEY: bool = true;
    const WAITS_FOR_PUBLISHING: Patience = Patience::None;
    const PROVIDERS: &'static [&'static str] = &[PROVIDER];
    type Call = (Arc<Client>, CalendarCall);
    type Answer = CalendarAnswer;

    fn threads() -> usize {
        settings::CALENDAR_CONCURRENCY.get() + GRANT_THREADS
    }

    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        turn.take_messages(Audience::parse, store::queue_syncs)?;
        turn.run_jobs(JobKind::EraseStudents, 1, |_| store::erase_students())?;
        let http = turn.http()?;
        let client = Arc::new(Client {
            google: turn.credentials.google(http)?,
            keyring: turn.credentials.keyring()?,
        });
        grants::start(turn, &client)?;
        if turn.is_due(JobKind::SyncCalendar) {
            self.start_passes(turn, &client)?;
        }
        Ok(())
    }

    fn call((client, call): &Self::Call) -> CallResult<CalendarAnswer> {
        match call {
            CalendarCall::Pass(pass) => pass.run(client).map(Box::new).map(CalendarAnswer::Pass),
            CalendarCall::Connect(connect) => connect.run(client),
            CalendarCall::Revoke(revocation, token) => revocation.run(client, token),
        }
    }

    fn ignores_breaker((_, call): &Self::Call) -> bool {
        !matches!(call, CalendarCall::Pass(_))
    }

    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()> {
        for Done { request, result, .. } in done {
            let (Some(job), Some(answer)) = (request.claim.job(), &result.answer) else { continue };
            match (&request.call.1, answer) {
                (CalendarCall::Pass(pass), CalendarAnswer::Pass(answer)) => {
                    self.remember(pass, answer);
                    store::settle_pass(job, pass, answer, result.failure.is_some())?;
                    continue;
                }
                (CalendarCall::Connect(connect), CalendarAnswer::Granted(grant)) => {
                    store::accept_grant(job, connect.user_id, grant)?
                }
                (_, CalendarAnswer::NotGranted(error)) => store::fail_consent(job, error)?,
                _ => store::end_revocation(job)?,
            }
            // A code works only once.
            transaction::commit_durably();
            job.finish()?;
        }
        Ok(())
    }

    fn after_failure(job: &Job, failed: &FailedWork) -> Result<()> {
        match (job.kind, failed.retry.delay) {
            (JobKind::SyncCalendar, None) => store::note_sync_given_up(job),
            _ => Ok(()),
        }
    }
}

impl Calendars {
    fn start_passes(&mut self, turn: &mut Turn<Self>, client: &Arc<Client>) -> Result<()> {
        let busy = turn.jobs_in_flight(JobKind::SyncCalendar).count();
        let room = (settings::CALENDAR_CONCURRENCY.get().saturating_sub(busy))
            .min(settings::CALENDAR_READ_SIZE.get())
            .min(turn.room(PROVIDER))
            .min(self.affordable(turn));
        if room == 0 {
            return Ok(());
        }
        // No calendar is written before the cut-over.
        if let Some(at) = transaction::run("looking for a cut-over", store::coming_cutover)? {
            turn.wake_at(Some(at));
            return Ok(());
        }
        let syncs = turn.claim_jobs(JobKind::SyncCalendar, room)?;
        let mut failures = Vec::new();
        let failed = transaction::isolate(&syncs, |part| {
            let plans = transaction::run("comparing calendars with the timetable", || {
                let plans = part.iter().map(store::plan_pass).collect::<Result<Vec<_>>>()?;
                // The ledger must know of every event that Google may come to hold.
                if plans.iter().any(|plan| matches!(plan, Plan::Pass(_))) {
                    transaction::commit_durably();
                }
                Ok(plans)
            })?;
            for (job, plan) in part.iter().zip(plans) {
                match plan {
                    Plan::Nothing => {}
                    Plan::LeaseHeld => {
                        let why = "another worker holds the student's lease";
                        failures.push((job.to_claim(), Failure::wait(why)));
                    }
                    Plan::Pass(mut pass) => {
                        let access_token = self.access_tokens.get(&pass.grant_id).cloned();
                        pass.prepare(access_token, self.refusals.blame(pass.grant_id))?;
                        self.pacer.spend(pass.units());
                        let call = (Arc::clone(client), CalendarCall::Pass(*pass));
                        turn.submit([Request {
                            claim: job.to_claim(),
                            provider: PROVIDER,
                            urgent: false,
                            call,
                        }]);
                    }
                }
            }
            Ok(())
        })?;
        failures
            .extend(failed.iter().map(|(index, error)| (syncs[*index].to_claim(), error.into())));
        turn.fail(&failures)
    }

    /// How many passes the project's quota has room for, were each a full batch.
    fn affordable(&mut self, turn: &mut Turn<Self>) -> usize {
        let (steady, burst) = quota::project_pace(settings::GOOGLE_QUOTA.get());
        self.pacer.set(steady, burst);
        self.pacer.spend(std::mem::take(&mut self.unplanned_units));
        let passes = self.pacer.available() / BATCH_SIZE;
        if passes == 0 {
            turn.wake_in(self.pacer.time_until(BATCH_SIZE));
        }
        passes
    }

    fn remember(&mut self, pass: &Pass, answer: &PassAnswer) {
        self.unplanned_units += answer.units.saturating_sub(pass.units());
        if let Some(asked_at) = answer.token_asked_at {
            self.refusals.note_token(pass.grant_id, asked_at);
        }
        if answer.token_refused {
            self.refusals.note_refusal(pass.grant_id, chrono::Utc::now());
        }
        // Tidying only when the map is about to grow keeps its cost constant per token.
        if self.access_tokens.len() == self.access_tokens.capacity() {
            self.access_tokens.retain(|_, kept| kept.good_until > std::time::Instant::now());
        }
        match &answer.access_token {
            Some(token) => self.access_tokens.insert(pass.grant_id, token.clone()),
            None => self.access_tokens.remove(&pass.grant_id),
        };
        // A calendar's id cannot be looked up again, nor a replaced token.
        if answer.calendar_id.is_some() || answer.refresh_token.is_some() {
            transaction::commit_durably();
        }
    }
}
