//! Work that a worker has taken up, and what becomes of it after a failure.

use attendrix_rules::Instant;
use attendrix_rules::retry::{Circumstances, Failure, History, Retry};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::jobs::Job;
use super::{Feature, store};
use crate::error::{Blame, Error, Result};
use crate::settings;

/// A result counts only while its claim stands.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Claim {
    #[serde(skip)]
    pub work: Work,
    /// Nil for work that is taken up and finished in one transaction.
    #[serde(rename = "claim")]
    pub id: Uuid,
    #[serde(skip_serializing)]
    pub history: History,
    #[serde(skip_serializing)]
    pub expires_at: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub enum Work {
    Job(Job),
    /// Of the worker's queue, by its id.
    Message(i64),
    /// Kept by the feature, in a table of its own.
    #[default]
    Own,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        match error.blame() {
            Blame::Work => Self::Retryable(error.to_string()),
            Blame::Contention | Blame::Surroundings => Self::wait(error.to_string()),
        }
    }
}

/// Work that did not finish, with what the retry rule makes of that.
#[derive(Serialize)]
pub struct FailedWork {
    #[serde(flatten)]
    pub claim: Claim,
    #[serde(flatten)]
    pub retry: Retry,
    /// Nothing was or could have been done, so a retry by hand starts afresh.
    pub fatal: bool,
    /// Its next try must run alone.
    pub suspect: bool,
}

impl FailedWork {
    pub fn new(claim: &Claim, failure: &Failure, provider_worked_at: Option<Instant>) -> Self {
        let at = Circumstances {
            now: Utc::now(),
            provider_worked_at,
            expires_at: claim.expires_at,
            jitter: fastrand::f64(),
        };
        let retry = settings::retry_policy().decide(failure, claim.history, at);
        let fatal = matches!(failure, Failure::Fatal(_));
        Self { claim: claim.clone(), retry, fatal, suspect: false }
    }

    /// A crash counts as a failed attempt only for work that ran alone.
    pub(super) fn of_crash(claim: &Claim) -> Self {
        let why = "the worker or the server crashed while this work ran alone";
        Self { suspect: true, ..Self::new(claim, &Failure::Retryable(why.into()), None) }
    }
}

/// Schedules the retries, or makes dead letters, inside the caller's transaction.
pub(super) fn fail<F: Feature>(failed: &[FailedWork]) -> Result<()> {
    let mut own = Vec::new();
    for failed in failed {
        match &failed.claim.work {
            Work::Job(job) if store::fail_job(job, failed)? => F::after_failure(job, failed)?,
            Work::Job(_) => {}
            Work::Message(msg_id) => store::fail_message(F::KIND, *msg_id, failed)?,
            Work::Own => own.push(failed),
        }
    }
    if own.is_empty() { Ok(()) } else { F::fail(&own) }
}

/// What a feature does for claims on [`Work::Own`]. Jobs need none of it. All run inside the
/// caller's transaction.
pub trait OwnClaims {
    /// Keeps work that is still running from being claimed again.
    fn renew(_claims: &[Uuid]) -> Result<()> {
        Ok(())
    }

    fn fail(_failed: &[&FailedWork]) -> Result<()> {
        Ok(())
    }

    /// The suspects that are claimed, but not by one of `kept`.
    fn stray_suspects(_kept: &[Uuid]) -> Result<Vec<Claim>> {
        Ok(Vec::new())
    }

    /// Frees every claim but `kept`. Those left by a crash are marked as suspects.
    fn release(_kept: &[Uuid], _crashed: bool) -> Result<()> {
        Ok(())
    }

    /// When the next suspect is due, if there is one.
    fn next_suspect() -> Result<Option<Instant>> {
        Ok(None)
    }
}
