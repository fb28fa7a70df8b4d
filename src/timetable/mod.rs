//! Keeping up with the app. Every worker that is not paused publishes what has changed before it
//! plans its own work, and the calendar worker also refreshes students' accounts.

mod functions;
mod store;

use std::time::{Duration, Instant};

use chrono::Utc;

use crate::error::{Error, Result};
use crate::settings;
use crate::worker::{WorkerKind, transaction};

/// How soon to look again while someone else is publishing.
const BUSY: Duration = Duration::from_millis(20);
/// How long pushes wait for what someone else is publishing. It may be a session that never commits.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Publisher {
    due: store::Due,
    /// What has failed is left alone for a while, so that it costs other work little.
    resting: Vec<(String, Instant)>,
    busy_since: Option<Instant>,
    /// Since when every look has found something to publish.
    behind_since: Option<Instant>,
}

/// How a round of publishing went.
#[derive(Default)]
pub struct Round {
    pub again_in: Option<Duration>,
    /// For how long someone else has been publishing.
    busy_for: Option<Duration>,
    /// It has published, which takes long enough for the app to write more and then ask for a job.
    may_be_behind: bool,
    pub error: Option<Error>,
}

/// How long a worker's own work waits for what is being published.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// What it writes is put right afterwards.
    None,
    /// What it sends cannot be taken back, but must not be late.
    Short,
    /// What it makes is made only once.
    Full,
}

impl Round {
    pub fn holds_back(&self, patience: Patience) -> bool {
        match patience {
            Patience::None => false,
            Patience::Short => self.busy_for.is_some_and(|time| time < PATIENCE),
            Patience::Full => self.busy_for.is_some() || self.may_be_behind,
        }
    }
}

impl Publisher {
    /// Runs inside the caller's transaction.
    pub fn look(&mut self, worker: WorkerKind) -> Result<()> {
        self.due = store::due(worker == WorkerKind::Calendar)?;
        self.resting.retain(|(_, until)| *until > Instant::now());
        let is_awake = |name: &String| self.resting.iter().all(|(resting, _)| resting != name);
        self.due.sources.retain(is_awake);
        self.due.accounts.retain(is_awake);
        Ok(())
    }

    /// Acts on what the last look found. Nothing that fails here stops the worker's own work.
    pub fn publish(&mut self) -> Round {
        let store::Due { sources, accounts, next_at } = std::mem::take(&mut self.due);
        let again_in = next_at.and_then(|at| (at - Utc::now()).to_std().ok());
        let mut round = Round { again_in, ..Round::default() };
        let mut is_busy = false;
        self.together_or_apart(&sources, &mut round, |part| {
            is_busy |= !transaction::run("publishing changes", || store::try_to_refresh(part))?;
            Ok(())
        });
        self.together_or_apart(&accounts, &mut round, |part| {
            transaction::run("refreshing accounts", || store::refresh_accounts(part))
        });
        self.behind_since =
            (!sources.is_empty()).then(|| self.behind_since.unwrap_or_else(Instant::now));
        round.may_be_behind = self.behind_since.is_some_and(|since| since.elapsed() < PATIENCE);
        // A course's touch leaves others behind, and an erasure may have more to do.
        if !sources.is_empty() || !accounts.is_empty() {
            round.again_in = Some(BUSY);
        }
        self.busy_since = is_busy.then(|| self.busy_since.unwrap_or_else(Instant::now));
        Round { busy_for: self.busy_since.map(|since| since.elapsed()), ..round }
    }

    fn together_or_apart(
        &mut self,
        names: &[String],
        round: &mut Round,
        mut attempt: impl FnMut(&[String]) -> Result<()>,
    ) {
        let together = (names.len() > 1).then(|| attempt(names));
        if together.is_some_and(|result| result.is_ok()) {
            return;
        }
        for name in names {
            if let Err(error) = attempt(std::slice::from_ref(name)) {
                self.resting
                    .push((name.clone(), Instant::now() + settings::POLL_INTERVAL.get() * 2));
                round.error = Some(error);
            }
        }
    }
}
