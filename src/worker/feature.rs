//! What a feature gives the shared loop.

use std::sync::Arc;
use std::time::Duration;

use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Setback;

use super::Turn;
use super::claims::{Claims, Ticket};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Calendar,
    Notify,
    Job,
    /// Runs only on a companion. It has no PGMQ queue, and a loop of its own.
    Source,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Calendar, Self::Notify, Self::Job, Self::Source];

    pub fn name(self) -> &'static str {
        ["calendar", "notify", "job", "source"][self as usize]
    }

    pub fn queue(self) -> &'static str {
        ["gcal_sync_queue", "notification_queue", "scheduled_job_queue", "source"][self as usize]
    }
}

pub trait Feature: Claims + Default + 'static {
    /// Each has a breaker of its own.
    const PROVIDERS: &'static [&'static str];
    /// All that a thread needs to make a call.
    type Call: Send + Sync;
    /// What a call brings back to be stored.
    type Outcome: Send;

    /// Calls that may run at once.
    fn threads() -> usize;

    /// Claims work in transactions of its own, and hands it to [`Turn::submit`] once committed.
    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()>;

    /// Runs on a pool thread, so it must not touch Postgres, not even its settings.
    fn call(call: &Self::Call) -> Report<Self::Outcome>;

    /// Whether the call is made even while its provider's breaker is open.
    fn ignores_breaker(_call: &Self::Call) -> bool {
        false
    }

    /// Stores outcomes, inside a transaction of the loop's. It may be run again for the same
    /// calls if that transaction fails. The loop itself then reschedules those with a setback.
    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()>;
}

pub struct Job<F: Feature> {
    pub ticket: Ticket,
    pub provider: &'static str,
    /// Goes ahead of jobs that wait for a thread.
    pub urgent: bool,
    pub call: F::Call,
}

/// How a call went.
pub struct Report<T> {
    pub outcome: Option<T>,
    /// Why the work is not finished.
    pub setback: Option<Setback>,
    /// Part of it was done, so earlier setbacks are forgiven.
    pub progressed: bool,
    pub health: Health,
}

impl<T> Report<T> {
    pub fn done(outcome: T) -> Self {
        Self { outcome: Some(outcome), setback: None, progressed: true, health: Health::Up }
    }

    pub fn set_back(setback: Setback, health: Health) -> Self {
        Self { outcome: None, setback: Some(setback), progressed: false, health }
    }

    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Report<U> {
        Report {
            outcome: self.outcome.map(wrap),
            setback: self.setback,
            progressed: self.progressed,
            health: self.health,
        }
    }
}

impl<T> From<attendrix_clients::Trouble> for Report<T> {
    fn from(trouble: attendrix_clients::Trouble) -> Self {
        Self::set_back(trouble.setback(), trouble.health())
    }
}

pub struct Done<F: Feature> {
    pub job: Arc<Job<F>>,
    pub report: Report<F::Outcome>,
    pub took: Duration,
}
