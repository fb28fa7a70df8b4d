//! Claiming, running and finishing jobs, whatever their kind. `sql/code/queue/jobs.sql` is the other
//! half, and `src/jobs.rs` lists the kinds.

use std::time::Duration;

use attendrix_rules::retry::{Failure, History};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::claim::{Claim, FailedWork, Work};
use super::{Feature, Turn, store, transaction};
use crate::error::{Blame, Error, Result};
use crate::jobs::JobKind;

/// So that a flood of writes leaves turns to the worker's other work.
const WRITES_IN_A_TURN: usize = 30;

/// A row of `attendrix_impl.job` that is claimed.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub id: i64,
    pub kind: JobKind,
    pub subject: String,
    pub args: Value,
    pub claim: Uuid,
    history: History,
}

impl Job {
    pub fn to_claim(&self) -> Claim {
        let (id, history) = (self.claim, self.history);
        Claim { work: Work::Job(self.clone()), id, history, expires_at: None }
    }

    /// Keeps the claim until the transaction ends. False if it is lost.
    pub fn lock(&self) -> Result<bool> {
        store::lock_job(self)
    }

    /// Deletes the job, with its leases and run locks.
    pub fn finish(&self) -> Result<()> {
        store::finish_job(self)
    }

    /// For a worker that has a loop of its own.
    pub fn fail(&self, failure: &Failure) -> Result<()> {
        store::fail_job(self, &FailedWork::new(&self.to_claim(), failure, None)).map(drop)
    }
}

/// What an error in a write to the app means. A missing right is the write's own fault here, as a
/// constraint is.
pub fn failure_of_write(sqlstate: &[u8], reason: String) -> Failure {
    match Blame::of(sqlstate) == Blame::Work || sqlstate.starts_with(b"42") {
        true => Failure::Retryable(reason),
        false => Failure::wait(reason),
    }
}

/// Frees and claims up to `room` jobs, for a worker that has none in flight between its turns.
pub fn reclaim(kind: JobKind, room: usize) -> Result<Vec<Job>> {
    store::release_jobs(&[kind], &[], false)?;
    store::claim_jobs(kind, room, &[], false)
}

impl<F: Feature> Turn<F> {
    pub fn is_due(&self, kind: JobKind) -> bool {
        self.due_jobs.contains(&kind)
    }

    pub fn jobs_in_flight(&self, kind: JobKind) -> impl Iterator<Item = &Job> {
        self.in_flight()
            .filter_map(|request| request.claim.job())
            .filter(move |job| job.kind == kind)
    }

    /// Claims up to `room` due jobs, in a transaction of its own. The caller must finish each,
    /// submit it or fail it.
    pub fn claim_jobs(&mut self, kind: JobKind, room: usize) -> Result<Vec<Job>> {
        let room = room.min(self.room_despite_breaker());
        if room == 0 || !self.is_due(kind) {
            return Ok(Vec::new());
        }
        let busy: Vec<&str> = self.jobs_in_flight(kind).map(|job| job.subject.as_str()).collect();
        let jobs = transaction::run("claiming jobs", || {
            // If a suspect brings the server down, the next start must know that it was running.
            if self.suspects_only() {
                transaction::commit_durably();
            }
            store::claim_jobs(kind, room, &busy, self.suspects_only())
        })?;
        if !jobs.is_empty() {
            self.wake_in(Duration::ZERO);
        }
        Ok(jobs)
    }

    pub(super) fn run_writes(&mut self) -> Result<()> {
        JobKind::writes()
            .try_for_each(|kind| self.run_jobs(kind, WRITES_IN_A_TURN, store::run_write))
    }

    /// Runs up to `room` due jobs that need only SQL, each in a transaction of its own.
    pub fn run_jobs(
        &mut self,
        kind: JobKind,
        room: usize,
        run: impl Fn(&Job) -> Result<()>,
    ) -> Result<()> {
        let failure = |error: Error| match kind.is_write() {
            true => failure_of_write(&error.sqlstate(), error.to_string()),
            false => Failure::from(&error),
        };
        for job in self.claim_jobs(kind, room)? {
            // The job's own statements come last, since they may lock rows of the app's.
            let body = || if job.lock()? { job.finish().and_then(|()| run(&job)) } else { Ok(()) };
            if let Err(error) = transaction::run(kind.name(), body) {
                self.fail(&[(job.to_claim(), failure(error))])?;
            }
        }
        Ok(())
    }
}

impl Claim {
    pub fn job(&self) -> Option<&Job> {
        if let Work::Job(job) = &self.work { Some(job) } else { None }
    }
}
