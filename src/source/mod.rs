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
use steps::{Lane, StepResult, Steps};
use store::Contact;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::jobs::JobKind;
use crate::settings;
use crate::worker::{WorkerKind, jobs, process, run, shared, transaction};

/// A probe does no work, so one that takes longer has met a connection that is dead.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// Poll intervals between tries of statements that the source has refused.
const REFUSAL_PAUSE: u32 = 10;
/// Each takes up to three subtransactions at the source, and Postgres keeps 64 in memory.
const WRITES_AT_ONCE: usize = 20;

struct Worker {
    line: Line,
    /// All below is of this `follow()`.
    follow_id: Uuid,
    follower: Follower,
    lease: Lease,
    writes_at: Instant,
}

pub fn run() -> std::io::Result<()> {
    process::limit_stopping_time()?;
    run::configure_session(false);
    let mut worker = Worker::new(Line::new(), Uuid::nil());
    while !process::stopping() && shared::is_wanted(WorkerKind::Source) {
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
            _ = transaction::run("noting an outage", || store::note_source_error(why));
        }
        worker.line.status.publish(turn.as_ref().err().filter(|_| trouble.is_none()), 0);
        if process::wait(turn.unwrap_or(poll), None).reloaded {
            run::configure_session(false);
        }
    }
    worker.lease.give_up(&mut worker.line);
    Ok(())
}

impl Worker {
    fn new(line: Line, follow_id: Uuid) -> Self {
        let now = Instant::now();
        let follower = Follower::new(settings::POLL_INTERVAL.get(), now);
        Self { line, follow_id, follower, lease: Lease::default(), writes_at: now }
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
        let has_writes =
            (contact.due_write.is_some() || contact.has_made_calls || contact.has_old_slots)
                && self.writes_at <= Instant::now();
        if has_writes && let Err(error) = self.write_to_source(contact) {
            if self.line.trouble.is_some() {
                return Err(error);
            }
            self.line.status.note_error(&error.to_string());
            self.writes_at = Instant::now() + poll * REFUSAL_PAUSE;
        }
        for (is_asked, group) in
            shared::take_asked_looks().into_iter().zip([Group::News, Group::Slow])
        {
            if is_asked {
                self.follower.hurry(group, Instant::now());
            }
        }
        let pause = self.follow()?;
        Ok(if has_writes { Duration::ZERO } else { pause })
    }

    fn write_to_source(&mut self, contact: &Contact) -> Result<()> {
        let written = contact.due_write.map_or(Ok(()), |kind| self.run_writes(kind));
        let deleted = if contact.has_made_calls { self.delete_calls() } else { Ok(()) };
        if contact.has_old_slots {
            let statements = transaction::run("wording the update", store::update_statements)?;
            self.line.value(&statements)?;
            transaction::run("noting the update", || store::drop_old_slots(self.follow_id))?;
            self.follower.resurvey(Instant::now());
        }
        written.and(deleted)
    }

    fn run_writes(&mut self, kind: JobKind) -> Result<()> {
        let (writes, statements) = transaction::run("claiming writes", || {
            // The source must not show what a crash could undo here.
            transaction::commit_durably();
            let writes = jobs::reclaim(kind, WRITES_AT_ONCE)?;
            store::write_statements(&writes).map(|statements| (writes, statements))
        })?;
        let refusals: Vec<store::RefusedWrite> =
            steps::parse(&self.line.value(&statements)?.unwrap_or_default())?;
        transaction::run("settling writes", || {
            writes.iter().try_for_each(|job| match refusals.iter().find(|it| it.id == job.id) {
                Some(refusal) => {
                    let why = format!("the source refused {}(): {}", kind.name(), refusal.message);
                    job.fail(&jobs::failure_of_write(refusal.code.as_bytes(), why))
                }
                None => job.finish(),
            })
        })
    }

    fn delete_calls(&mut self) -> Result<()> {
        let (calls, statements) = transaction::run("looking for calls that were made", || {
            // A call may leave the outbox only once a crash cannot undo its relay.
            transaction::commit_durably();
            store::calls_to_delete()
        })?;
        self.line.value(&statements)?;
        transaction::run("noting deleted calls", || store::note_calls_deleted(&calls))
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
            Ok(StepResult::Answered(answer, cost)) => {
                self.follower.take_answer(group, answer, cost)
            }
            Ok(StepResult::CatalogueChanged) => {
                self.follower.resurvey(now);
                self.follower.hold_up(group);
            }
            Ok(StepResult::Failed { culprit, failure }) => {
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
