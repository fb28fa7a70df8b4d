//! What a feature gives the shared loop.

use std::sync::Arc;
use std::time::Duration;

use attendrix_clients::CallError;
use attendrix_clients::channels::{Attempt, Receipt};
use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;

use super::Turn;
use super::claim::{Claim, FailedWork, OwnClaims};
use super::jobs::Job;
use crate::error::Result;
use crate::timetable::Patience;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkerKind {
    Calendar,
    Notify,
    /// Operators know it as `job`.
    Scheduled,
    /// Runs only on a companion. It has no PGMQ queue, and a loop of its own.
    Source,
}

impl WorkerKind {
    pub const ALL: [Self; 4] = [Self::Calendar, Self::Notify, Self::Scheduled, Self::Source];

    pub fn name(self) -> &'static str {
        ["calendar", "notify", "job", "source"][self as usize]
    }

    pub fn queue(self) -> &'static str {
        ["gcal_sync_queue", "notification_queue", "scheduled_job_queue", "source"][self as usize]
    }
}

pub trait Feature: OwnClaims + Default + 'static {
    const KIND: WorkerKind;
    /// Its statements only ever look rows up; see `planner.rs`.
    const PLANS_BY_KEY: bool;
    /// How long its work waits for what is being published.
    const WAITS_FOR_PUBLISHING: Patience;
    /// Each has a breaker of its own.
    const PROVIDERS: &'static [&'static str];
    /// All that a thread needs to make a call.
    type Call: Send + Sync;
    /// What a call brings back to be stored.
    type Answer: Send;

    /// Calls to one provider that may run at once.
    fn threads() -> usize;

    /// Claims work in transactions of its own, and hands it to [`Turn::submit`] once committed.
    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()>;

    /// Runs on a pool thread, so it must not touch Postgres, not even its settings.
    fn call(call: &Self::Call) -> CallResult<Self::Answer>;

    /// Whether the call is made even while its provider's breaker is open.
    fn ignores_breaker(_call: &Self::Call) -> bool {
        false
    }

    /// Stores the answers whose claims stand, inside a transaction of the loop's.
    /// It may be run again for the same
    /// calls if that transaction fails. The loop itself then reschedules those with a failure.
    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()>;

    /// What else it means that a job is to be retried or, with no delay, was given up.
    fn after_failure(_job: &Job, _failed: &FailedWork) -> Result<()> {
        Ok(())
    }
}

/// A call that waits for a thread, or is being made.
pub struct Request<F: Feature> {
    pub claim: Claim,
    pub provider: &'static str,
    /// Goes ahead of requests that wait for a thread.
    pub urgent: bool,
    pub call: F::Call,
}

/// How a call went.
pub struct CallResult<T> {
    pub answer: Option<T>,
    /// Why the work is not finished.
    pub failure: Option<Failure>,
    /// Part of it was done, so earlier failures are forgiven.
    pub progressed: bool,
    pub health: Health,
}

impl<T> CallResult<T> {
    pub fn done(answer: T) -> Self {
        Self { answer: Some(answer), failure: None, progressed: true, health: Health::Up }
    }

    pub fn failed(failure: Failure, health: Health) -> Self {
        Self { answer: None, failure: Some(failure), progressed: false, health }
    }

    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> CallResult<U> {
        CallResult {
            answer: self.answer.map(wrap),
            failure: self.failure,
            progressed: self.progressed,
            health: self.health,
        }
    }
}

impl From<Attempt> for CallResult<Receipt> {
    fn from(Attempt { receipt, failure, health }: Attempt) -> Self {
        let progressed = receipt.as_ref().is_some_and(|it| !it.reached_devices.is_empty());
        Self { answer: receipt, failure, progressed, health }
    }
}

impl<T> From<Result<T, CallError>> for CallResult<T> {
    fn from(result: Result<T, CallError>) -> Self {
        result.map_or_else(|error| Self::failed(error.failure(), error.health()), Self::done)
    }
}

pub struct Done<F: Feature> {
    pub request: Arc<Request<F>>,
    pub result: CallResult<F::Answer>,
    pub took: Duration,
}
