//! The loop that all workers share: settle what came back, plan more, wait.

use std::time::{Duration, Instant};

use attendrix_rules::breaker::{Breaker, Gate, Health};
use attendrix_rules::retry::{Failure, History};
use chrono::Utc;
use uuid::Uuid;

use super::claim::{self, FailedWork};
use super::jobs::Job;
use super::store::{self, Installation};
use super::turn::Suspects;
use super::{CallResult, Done, Feature, Turn, WorkerKind, planner, process, shared, transaction};
use crate::credentials::Credentials;
use crate::error::{Blame, Error, Result};
use crate::jobs::JobKind;
use crate::settings;
use crate::timetable::Publisher;

/// Replies that arrive this close together are settled together.
const GATHER: Duration = Duration::from_millis(5);
/// How long a stopping worker waits for replies, and then for each of its last transactions.
const STOP_GRACE: Duration = Duration::from_millis(1000);
const STOP_STATEMENT: Duration = Duration::from_millis(400);
const REREAD_SECRETS: Duration = Duration::from_secs(1);

struct Worker<F: Feature> {
    feature: F,
    turn: Turn<F>,
    publisher: Publisher,
    /// The kinds of job that it runs.
    kinds: Vec<JobKind>,
    /// Back from the pool and not yet stored.
    done: Vec<Done<F>>,
    /// The installation whose old claims have been dealt with.
    recovered: Option<u32>,
    /// A failed turn may have left claims that nothing will settle.
    stray_claims: bool,
    may_have_suspects: bool,
    renewed_at: Instant,
    secrets_read_at: Instant,
}

pub fn run<F: Feature>() -> std::io::Result<()> {
    process::limit_stopping_time()?;
    configure_session(F::PLANS_BY_KEY);
    let mut worker = Worker {
        feature: F::default(),
        turn: Turn::new()?,
        publisher: Publisher::default(),
        kinds: Vec::new(),
        done: Vec::new(),
        recovered: None,
        stray_claims: false,
        may_have_suspects: false,
        renewed_at: Instant::now(),
        secrets_read_at: Instant::now(),
    };
    while !process::stopping() {
        let began = Instant::now();
        let poll = settings::POLL_INTERVAL.get().min(renewal_interval());
        worker.turn.wake_at = Utc::now() + poll;
        let blocker = worker.take_turn().err();
        worker.turn.status.publish(blocker.as_ref(), worker.turn.in_flight.len());
        let timeout = match blocker {
            Some(_) => poll,
            None => (worker.turn.wake_at - Utc::now()).to_std().unwrap_or_default(),
        };
        worker.wait(timeout, began);
    }
    worker.stop();
    Ok(())
}

pub fn configure_session(plans_by_key: bool) {
    let fixed = [
        (c"search_path", "pg_catalog, pg_temp"),
        // A policy that would hide rows raises an error instead: a hidden class would be deleted from calendars.
        (c"row_security", "off"),
        (c"default_transaction_isolation", "read committed"),
        (c"timezone", "UTC"),
        (c"jit", "off"),
    ];
    for (name, value) in fixed {
        process::set(name, value);
    }
    if plans_by_key {
        planner::plan_by_key();
    }
    process::set(c"lock_timeout", &settings::LOCK_TIMEOUT.get().as_millis().to_string());
}

fn renewal_interval() -> Duration {
    settings::LEASE_TTL.get().min(settings::VISIBILITY_TIMEOUT.get()) / 3
}

impl<F: Feature> Worker<F> {
    fn take_turn(&mut self) -> Result<()> {
        self.collect();
        let blocker = transaction::run("looking for work", || self.look_around())?;
        self.settle(|body| transaction::run("settling calls", body))?;
        if self.turn.in_flight.is_empty() {
            self.renewed_at = Instant::now();
        } else if self.renewed_at.elapsed() >= renewal_interval() {
            transaction::run("renewing claims", || {
                let mut jobs = self.turn.in_flight().filter_map(|request| request.claim.job());
                jobs.try_for_each(store::renew_job).and_then(|()| F::renew(&self.claims()))
            })?;
            self.renewed_at = Instant::now();
        }
        if let Some(blocker) = blocker {
            self.take_back_waiting();
            // The blocker may stop this too, and is then the better thing to report.
            _ = self.release_stray_claims();
            return Err(Error::not_ready(blocker));
        }
        if self.secrets_read_at.elapsed() >= REREAD_SECRETS {
            self.reread_secrets();
        }
        self.recover()?;
        let round = self.publisher.publish();
        round.again_in.into_iter().for_each(|delay| self.turn.wake_in(delay));
        round.error.iter().for_each(|error| self.turn.note_error(error));
        if round.holds_back(F::WAITS_FOR_PUBLISHING) {
            return Ok(());
        }
        let due = transaction::run("looking for jobs", || store::due_jobs(&self.kinds))?;
        self.turn.due_jobs = due.kinds;
        self.turn.wake_at(due.next_at);
        self.turn.run_writes().and_then(|()| self.feature.plan(&mut self.turn)).inspect_err(
            |error| {
                self.stray_claims = true;
                if error.blame() != Blame::Surroundings {
                    self.turn.status.note_error(&error.to_string());
                }
            },
        )
    }

    /// Fails if nothing at all can be done; otherwise says what stops new work, if anything does.
    fn look_around(&mut self) -> Result<Option<String>> {
        if store::is_needlessly_read_only()? {
            // Postgres reads such settings only when a session begins.
            pgrx::log!("attendrix {} restarts: it need no longer be read-only", F::KIND.name());
            process::stop();
            return Err(Error::not_ready("the worker is restarting"));
        }
        let Installation { oid, version, has_rights } = store::installation()?
            .ok_or_else(|| Error::not_ready("the extension is not installed in this database"))?;
        let library = env!("CARGO_PKG_VERSION");
        if version != library {
            return Err(Error::not_ready(format!(
                "the library is version {library} and the extension {version}"
            )));
        }
        if !has_rights {
            return Err(Error::not_ready(
                "permission denied for the extension; run attendrix.setup()",
            ));
        }
        if self.recovered.is_some_and(|known| known != oid) {
            self.recovered = None;
        }
        let (blocker, is_companion) = store::blocker(F::KIND)?;
        // The launcher has no database to ask.
        shared::set_wanted(WorkerKind::Source, is_companion);
        self.kinds = JobKind::of(F::KIND, is_companion);
        if blocker.is_some() {
            return Ok(blocker);
        }
        self.publisher.look(F::KIND)?;
        if self.recovered.is_none() {
            let jobs = store::stray_suspects(&self.kinds, &self.claims())?;
            let guilty = jobs.iter().map(Job::to_claim).chain(F::stray_suspects(&self.claims())?);
            claim::fail::<F>(
                &guilty.map(|claim| FailedWork::of_crash(&claim)).collect::<Vec<_>>(),
            )?;
            self.release(&self.claims(), true)?;
            // Were this lost, the next start would count one crash twice or not at all.
            transaction::commit_durably();
            (self.recovered, self.may_have_suspects) = (Some(oid), true);
        }
        Ok(None)
    }

    fn release(&self, kept: &[Uuid], crashed: bool) -> Result<()> {
        store::release_jobs(&self.kinds, kept, crashed).and_then(|()| F::release(kept, crashed))
    }

    fn recover(&mut self) -> Result<()> {
        self.release_stray_claims()?;
        let running = self.turn.suspects == Suspects::Running && !self.turn.in_flight.is_empty();
        if self.may_have_suspects && !running {
            let next = transaction::run("looking for work left by a crash", || {
                Ok(store::next_suspect(&self.kinds)?.into_iter().chain(F::next_suspect()?).min())
            })?;
            let due = next.is_some_and(|at| at <= Utc::now());
            self.may_have_suspects = next.is_some();
            self.turn.suspects = if due { Suspects::Due } else { Suspects::NoneDue };
            self.turn.wake_at(next.filter(|_| !due));
        }
        Ok(())
    }

    /// Requests that no thread has taken were planned under what has since changed. They are freed, at
    /// no cost in attempts, and planned anew.
    fn take_back_waiting(&mut self) {
        for request in self.turn.pool.recall(|_| true) {
            self.turn.in_flight.remove(&request.claim.id);
            self.stray_claims = true;
        }
    }

    fn claims(&self) -> Vec<Uuid> {
        self.turn.in_flight.keys().copied().collect()
    }

    fn release_stray_claims(&mut self) -> Result<()> {
        if self.stray_claims {
            transaction::run("releasing claims", || self.release(&self.claims(), false))?;
            self.turn.wake_in(Duration::ZERO);
            self.stray_claims = false;
        }
        Ok(())
    }

    /// Takes in the pool's results, and takes back waiting requests for a provider that has gone down.
    fn collect(&mut self) {
        for done in self.turn.pool.finished() {
            self.turn.status.provider(done.request.provider).record(&done.result.health, done.took);
            if let Some(failure) = &done.result.failure {
                self.turn.status.note_error(failure.reason());
            }
            self.done.push(done);
        }
        for provider in self.turn.status.providers() {
            if let Gate::OpenUntil(_) = provider.breaker.gate(Utc::now()) {
                let why =
                    provider.breaker.last_error.as_deref().unwrap_or("the provider's rate limit");
                self.done.extend(
                    self.turn
                        .pool
                        .recall(|request| {
                            request.provider == provider.name && !F::ignores_breaker(&request.call)
                        })
                        .into_iter()
                        .map(|request| Done {
                            request,
                            result: CallResult::failed(Failure::wait(why), Health::Unknown),
                            took: Duration::ZERO,
                        }),
                );
            }
        }
    }

    /// Stores results. One that cannot be stored becomes a failure for its own work alone.
    fn settle(
        &mut self,
        transact: impl Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let Self { feature, turn, done, .. } = self;
        let searched = transaction::isolate(&done.iter().collect::<Vec<_>>(), |part| {
            let failed_work: Vec<_> =
                part.iter().filter_map(|done| failed_work_of(done, turn)).collect();
            transact(&mut || {
                let mut standing = Vec::new();
                for done in part {
                    if done.request.claim.job().map_or(Ok(true), Job::lock)? {
                        standing.push(*done);
                    }
                }
                feature.settle(&standing).and_then(|()| claim::fail::<F>(&failed_work))
            })?;
            part.iter().for_each(|done| drop(turn.in_flight.remove(&done.request.claim.id)));
            Ok(())
        });
        for (index, error) in searched.iter().flatten() {
            turn.status.note_error(&error.to_string());
            // After contention the result is kept, and stored on a later turn.
            if error.blame() == Blame::Work {
                done[*index].result = CallResult::failed(error.into(), Health::Unknown);
            }
        }
        done.retain(|done| turn.in_flight.contains_key(&done.request.claim.id));
        searched.map(drop)
    }

    fn reread_secrets(&mut self) {
        let credentials = Credentials::read();
        self.secrets_read_at = Instant::now();
        if credentials != self.turn.credentials {
            self.turn.credentials = credentials;
            self.turn.reloads += 1;
            self.take_back_waiting();
            for provider in
                self.turn.status.providers().iter_mut().filter(|provider| provider.breaker.refused)
            {
                provider.breaker = Breaker::default();
            }
        }
    }

    fn wait(&mut self, timeout: Duration, turn_began: Instant) {
        let busy = self.turn.in_flight.len() > 1;
        let gather = if busy {
            GATHER.saturating_sub(turn_began.elapsed()).min(timeout)
        } else {
            Duration::ZERO
        };
        let early = (!gather.is_zero())
            .then(|| process::wait(gather, None))
            .filter(|woken| woken.by_latch || woken.reloaded);
        let woken =
            early.unwrap_or_else(|| process::wait(timeout - gather, Some(self.turn.pool.socket())));
        if woken.reloaded {
            configure_session(F::PLANS_BY_KEY);
            self.turn.http = None;
            self.turn.reloads += 1;
            self.take_back_waiting();
            self.turn.pool.submit(&[]);
            self.reread_secrets();
        }
    }

    /// Gives requests that are under way a moment, stores their results, and frees the rest.
    fn stop(&mut self) {
        let unsent = self.turn.pool.recall(|_| true).len();
        let deadline = Instant::now() + STOP_GRACE;
        self.collect();
        while self.done.len() + unsent < self.turn.in_flight.len() && Instant::now() < deadline {
            process::wait(deadline - Instant::now(), Some(self.turn.pool.socket()));
            self.collect();
        }
        if self.recovered.is_none() {
            return;
        }
        // A standby may be gone for good, and what is lost here is redone.
        process::set(c"synchronous_commit", "local");
        let settled = self.settle(|body| {
            transaction::run_regardless(STOP_STATEMENT, "settling calls", body)
                .map_err(Error::not_ready)
        });
        let released = transaction::run_regardless(STOP_STATEMENT, "releasing claims", || {
            self.release(&[], false)
        });
        if let Err(error) = settled.and(released) {
            pgrx::log!("attendrix {} leaves its claims to its successor: {error}", F::KIND.name());
        }
    }
}

fn failed_work_of<F: Feature>(done: &Done<F>, turn: &mut Turn<F>) -> Option<FailedWork> {
    let failure = done.result.failure.as_ref()?;
    let mut claim = done.request.claim.clone();
    if done.result.progressed {
        claim.history = History::default();
    }
    Some(FailedWork::new(
        &claim,
        failure,
        turn.status.provider(done.request.provider).breaker.worked_at,
    ))
}
