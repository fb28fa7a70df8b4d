//! The loop that all workers share: settle what came back, plan more, wait.

use std::time::{Duration, Instant};

use attendrix_rules::breaker::{Breaker, Gate, Health};
use attendrix_rules::retry::{History, Setback};
use chrono::Utc;
use uuid::Uuid;

use super::claims::{Ruling, Ticket};
use super::store::{self, Installation};
use super::turn::Suspects;
use super::{Done, Feature, Kind, Report, Turn, planner, process, shared, transaction};
use crate::credentials::Credentials;
use crate::error::{Blame, Error, Result};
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
    configure_session(F::KIND);
    let mut worker = Worker {
        feature: F::default(),
        turn: Turn::new()?,
        publisher: Publisher::default(),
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
        let obstacle = worker.take_turn().err();
        worker.turn.status.publish(obstacle.as_ref(), worker.turn.in_flight.len());
        let timeout = match obstacle {
            Some(_) => poll,
            None => (worker.turn.wake_at - Utc::now()).to_std().unwrap_or_default(),
        };
        worker.wait(timeout, began);
    }
    worker.stop();
    Ok(())
}

pub fn configure_session(kind: Kind) {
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
    // A summary and a comparison read whole tables; the other workers only ever look rows up.
    if matches!(kind, Kind::Calendar | Kind::Notify) {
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
        let obstacle = transaction::run("looking for work", || self.look_around())?;
        self.settle(|body| transaction::run("settling calls", body))?;
        if self.turn.in_flight.is_empty() {
            self.renewed_at = Instant::now();
        } else if self.renewed_at.elapsed() >= renewal_interval() {
            transaction::run("renewing claims", || F::renew(&self.tickets()))?;
            self.renewed_at = Instant::now();
        }
        if let Some(obstacle) = obstacle {
            self.take_back_waiting();
            // The obstacle may stop this too, and is then the better thing to report.
            _ = self.release_stray_claims();
            return Err(Error::not_ready(obstacle));
        }
        if self.secrets_read_at.elapsed() >= REREAD_SECRETS {
            self.reread_secrets();
        }
        self.recover()?;
        let round = self.publisher.publish();
        round.again_in.into_iter().for_each(|delay| self.turn.wake_in(delay));
        round.error.iter().for_each(|error| self.turn.note_error(error));
        if round.holds_back(F::KIND) {
            return Ok(());
        }
        self.feature.plan(&mut self.turn).inspect_err(|error| {
            self.stray_claims = true;
            if error.blame() != Blame::Surroundings {
                self.turn.status.note_error(&error.to_string());
            }
        })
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
        if F::KIND == Kind::Job {
            // The launcher has no database to ask.
            shared::set_wanted(Kind::Source, crate::source::is_following()?);
        }
        let obstacle = store::obstacle(F::KIND)?;
        if obstacle.is_none() {
            self.publisher.look(F::KIND)?;
        }
        if self.recovered.is_none() && obstacle.is_none() {
            let guilty = F::stray_suspects(&self.claims())?;
            F::set_back(&guilty.iter().map(Ruling::of_crash).collect::<Vec<_>>())?;
            F::release(&self.claims(), true)?;
            // Were this lost, the next start would count one crash twice or not at all.
            transaction::commit_durably();
            (self.recovered, self.may_have_suspects) = (Some(oid), true);
        }
        Ok(obstacle)
    }

    fn recover(&mut self) -> Result<()> {
        self.release_stray_claims()?;
        let running = self.turn.suspects == Suspects::Running && !self.turn.in_flight.is_empty();
        if self.may_have_suspects && !running {
            let next = transaction::run("looking for work left by a crash", || F::next_suspect())?;
            let due = next.is_some_and(|at| at <= Utc::now());
            self.may_have_suspects = next.is_some();
            self.turn.suspects = if due { Suspects::Due } else { Suspects::NoneDue };
            self.turn.wake_at(next.filter(|_| !due));
        }
        Ok(())
    }

    /// Jobs that no thread has taken were planned under what has since changed. They are freed, at
    /// no cost in attempts, and planned anew.
    fn take_back_waiting(&mut self) {
        for job in self.turn.pool.recall(|_| true) {
            self.turn.in_flight.remove(&job.ticket.claim);
            self.stray_claims = true;
        }
    }

    fn tickets(&self) -> Vec<&Ticket> {
        self.turn.in_flight().map(|job| &job.ticket).collect()
    }

    fn claims(&self) -> Vec<Uuid> {
        self.turn.in_flight.keys().copied().collect()
    }

    fn release_stray_claims(&mut self) -> Result<()> {
        if self.stray_claims {
            transaction::run("releasing claims", || F::release(&self.claims(), false))?;
            self.stray_claims = false;
        }
        Ok(())
    }

    /// Takes in the pool's results, and takes back waiting jobs for a provider that has gone down.
    fn collect(&mut self) {
        for done in self.turn.pool.finished() {
            self.turn.status.provider(done.job.provider).record(&done.report.health, done.took);
            if let Some(setback) = &done.report.setback {
                self.turn.status.note_error(setback.reason());
            }
            self.done.push(done);
        }
        for provider in self.turn.status.providers() {
            if let Gate::OpenUntil(_) = provider.breaker.gate(Utc::now()) {
                let why =
                    provider.breaker.trouble.as_deref().unwrap_or("the provider's rate limit");
                self.done.extend(
                    self.turn
                        .pool
                        .recall(|job| {
                            job.provider == provider.name && !F::ignores_breaker(&job.call)
                        })
                        .into_iter()
                        .map(|job| Done {
                            job,
                            report: Report::set_back(Setback::wait(why), Health::Unknown),
                            took: Duration::ZERO,
                        }),
                );
            }
        }
    }

    /// Stores results. One that cannot be stored becomes a setback for its own work alone.
    fn settle(
        &mut self,
        transact: impl Fn(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let Self { feature, turn, done, .. } = self;
        let searched = transaction::isolate(&done.iter().collect::<Vec<_>>(), |part| {
            let rulings: Vec<_> = part.iter().filter_map(|done| ruling(done, turn)).collect();
            transact(&mut || feature.settle(part).and_then(|()| F::set_back(&rulings)))?;
            part.iter().for_each(|done| drop(turn.in_flight.remove(&done.job.ticket.claim)));
            Ok(())
        });
        for (index, error) in searched.iter().flatten() {
            turn.status.note_error(&error.to_string());
            // After contention the result is kept, and stored on a later turn.
            if error.blame() == Blame::Work {
                done[*index].report = Report::set_back(error.into(), Health::Unknown);
            }
        }
        done.retain(|done| turn.in_flight.contains_key(&done.job.ticket.claim));
        searched.map(drop)
    }

    fn reread_secrets(&mut self) {
        let credentials = Credentials::read();
        self.secrets_read_at = Instant::now();
        if credentials != self.turn.credentials {
            self.turn.credentials = credentials;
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
            configure_session(F::KIND);
            self.turn.http = None;
            self.take_back_waiting();
            self.turn.pool.submit([]);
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
            F::release(&[], false)
        });
        if let Err(error) = settled.and(released) {
            pgrx::log!("attendrix {} leaves its claims to its successor: {error}", F::KIND.name());
        }
    }
}

fn ruling<F: Feature>(done: &Done<F>, turn: &mut Turn<F>) -> Option<Ruling> {
    let setback = done.report.setback.as_ref()?;
    let mut ticket = done.job.ticket.clone();
    if done.report.progressed {
        ticket.history = History::default();
    }
    Some(Ruling::new(&ticket, setback, turn.status.provider(done.job.provider).breaker.worked_at))
}
