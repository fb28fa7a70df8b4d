//! The worker that a companion has. It keeps the lease, sends what we write to the app, and takes
//! the steps that `attendrix_rules::source` decides on.

mod address;
mod functions;
mod lease;
mod line;
mod link;
mod steps;
mod store;

use std::time::{Duration, Instant};

use attendrix_rules::source::{Follower, Group, Next, Probe, Step};
use lease::Lease;
use line::{Line, PATIENCE};
use steps::{Lane, Outcome, Steps};
use store::Contact;
pub use store::is_following;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::settings;
use crate::worker::{Kind, process, run, shared, transaction};

/// A probe does no work, so one that takes longer has met a connection that is dead.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// Poll intervals between tries of statements that the source has refused.
const REFUSAL_PAUSE: u32 = 10;

struct Worker {
    line: Line,
    /// All below is of this `follow()`.
    follow_id: Uuid,
    follower: Follower,
    lease: Lease,
    errands_at: Instant,
}

pub fn run() -> std::io::Result<()> {
    process::limit_stopping_time()?;
    run::configure_session(Kind::Source);
    let mut worker = Worker::new(Line::new(), Uuid::nil());
    while !process::stopping() && shared::is_wanted(Kind::Source) {
        let poll = settings::POLL_INTERVAL.get();
        let turn = match transaction::run("looking for work", store::contact) {
            Ok(Some(contact)) => {
                if contact.follow_id != worker.follow_id {
                    worker.line.redirect(&contact.conninfo);
                    worker = Worker::new(worker.line, contact.follow_id);
                }
                worker.take_turn(&contact)
            }
            Ok(None) => Ok(poll),
            Err(error) => Err(error),
        };
        let trouble = worker.line.trouble.take();
        if let Some(why) = &trouble {
            worker.line.status.note_error(why);
            _ = transaction::run("noting an outage", || store::note_trouble(why));
        }
        worker.line.status.publish(turn.as_ref().err().filter(|_| trouble.is_none()), 0);
        if process::wait(turn.unwrap_or(poll), None).reloaded {
            run::configure_session(Kind::Source);
        }
    }
    worker.lease.give_up(&mut worker.line);
    Ok(())
}

impl Worker {
    fn new(line: Line, follow_id: Uuid) -> Self {
        let now = Instant::now();
        let follower = Follower::new(settings::POLL_INTERVAL.get(), now);
        Self { line, follow_id, follower, lease: Lease::default(), errands_at: now }
    }

    /// Returns how long there is nothing to do.
    fn take_turn(&mut self, contact: &Contact) -> Result<Duration> {
        let poll = settings::POLL_INTERVAL.get();
        (self.follower.poll, self.follower.is_copying) = (poll, contact.is_copying);
        if contact.is_disowned || self.line.is_resting() {
            return Ok(poll);
        }
        if self.follower.needs_survey(Instant::now()) {
            return self.survey().map(|()| Duration::ZERO);
        }
        let renewal = self.lease.tend(&mut self.line, contact);
        if let Some(transaction) =
            renewal.inspect_err(|_| self.follower.resurvey(Instant::now()))?
        {
            self.follower.note_own_transaction(transaction);
        }
        if !self.lease.is_held() {
            return Ok(poll);
        }
        let has_errands =
            (contact.has_writes || contact.has_old_slots) && self.errands_at <= Instant::now();
        if has_errands && let Err(error) = self.run_errands(contact) {
            if self.line.trouble.is_some() {
                return Err(error);
            }
            self.line.status.note_error(&error.to_string());
            self.errands_at = Instant::now() + poll * REFUSAL_PAUSE;
        }
        for (is_asked, group) in
            shared::take_asked_looks().into_iter().zip([Group::News, Group::Slow])
        {
            if is_asked {
                self.follower.hurry(group, Instant::now());
            }
        }
        let pause = self.follow()?;
        Ok(if has_errands { Duration::ZERO } else { pause })
    }

    fn run_errands(&mut self, contact: &Contact) -> Result<()> {
        let written = if contact.has_writes { self.write() } else { Ok(()) };
        if contact.has_old_slots {
            let statements = transaction::run("wording the update", store::update_statements)?;
            self.line.value(&statements)?;
            transaction::run("noting the update", || store::forget_old_slots(self.follow_id))?;
            self.follower.resurvey(Instant::now());
        }
        written
    }

    fn write(&mut self) -> Result<()> {
        let writes = transaction::run("looking for writes", || {
            // A call may leave the outbox only once a crash cannot undo its relay.
            transaction::commit_durably();
            store::begin_exchange()
        })?;
        let failures = self.line.value(&writes.statements)?;
        transaction::run("settling writes", || store::end_exchange(&writes, failures))
    }

    fn survey(&mut self) -> Result<()> {
        let query = transaction::run("wording a look", store::survey_query)?;
        let rows = self.line.ask(&query, PATIENCE)?;
        let cost = steps::cost_of(&rows);
        self.plan(link::first_value(rows))?;
        self.follower.take_survey(cost, Instant::now());
        Ok(())
    }

    fn plan(&mut self, survey: Option<String>) -> Result<()> {
        let (plan, has_lease) = transaction::run("planning the mirrors", || {
            Ok((store::plan(self.follow_id, survey)?, store::has_lease()?))
        })?;
        self.lease.exists = has_lease;
        self.follower.take_plan(plan, Instant::now());
        Ok(())
    }

    fn follow(&mut self) -> Result<Duration> {
        let now = Instant::now();
        match self.follower.next(now) {
            Next::Wait(pause) => return Ok(pause),
            Next::Survey => self.survey()?,
            Next::Plan => self.plan(None)?,
            Next::Probe => {
                let rows = self.line.ask(store::PROBE, PROBE_PATIENCE)?;
                let probe = rows.first().and_then(|[at, standby]| Probe::parse(at, standby == "t"));
                let probe = probe.ok_or_else(|| Error::not_ready("the source gave no snapshot"))?;
                self.follower.take_probe(probe, now);
            }
            Next::Report(report) => {
                transaction::run("noting how fresh the mirrors are", || {
                    store::note_report(self.follow_id, &report)
                })?;
                self.follower.take_reported();
            }
            Next::Begin(group) => {
                transaction::run("beginning a pass", || {
                    store::unstage(Lane::Worker(group).name())
                })?;
                self.follower.take_begun(group);
            }
            Next::Step(group, step) => self.step(group, &step)?,
            Next::Try(glance) => {
                let failure = self.with_steps(|steps| steps.trial(&glance))?;
                self.follower.take_waste(now.elapsed());
                self.follower.take_trial(&glance.parts[0].table, failure, Instant::now());
            }
        }
        Ok(Duration::ZERO)
    }

    fn step(&mut self, group: Group, step: &Step) -> Result<()> {
        let began = Instant::now();
        let outcome = self.with_steps(|steps| steps.take(Lane::Worker(group), step));
        let now = Instant::now();
        match outcome {
            Ok(Outcome::Answered(answer, cost)) => self.follower.take_answer(group, answer, cost),
            Ok(Outcome::CatalogueChanged) => {
                self.follower.resurvey(now);
                self.follower.hold_up(group);
            }
            Ok(Outcome::Failed { culprit, failure }) => {
                let culprit = culprit.or(step.table());
                let name = culprit.as_deref().unwrap_or("a table");
                self.line.status.note_error(&format!("{name} {failure}"));
                self.follower.take_waste(now - began);
                self.follower.take_failure(group, culprit.as_deref(), failure, now);
            }
            Err(error) if self.line.trouble.is_some() => return Err(error),
            // As when a session locks a mirror. The other group goes on.
            Err(error) => {
                self.line.status.note_error(&error.to_string());
                self.follower.hold_up(group);
            }
        }
        Ok(())
    }

    fn with_steps<T>(&mut self, body: impl FnOnce(&mut Steps) -> T) -> T {
        let Self { line, follow_id, follower, .. } = self;
        let (follow_id, catalogue) = (*follow_id, follower.catalogue());
        body(&mut Steps { follow_id, catalogue, ask: &mut |query| line.ask(query, PATIENCE) })
    }
}
