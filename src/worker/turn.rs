//! What a feature sees of the loop while it plans: how much it may claim, and where to hand it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use attendrix_clients::http::Http;
use attendrix_rules::Instant;
use attendrix_rules::breaker::Gate;
use attendrix_rules::retry::Setback;
use chrono::Utc;
use uuid::Uuid;

use super::claims::{Ruling, Ticket};
use super::pool::Pool;
use super::status::Status;
use super::{Feature, Job, transaction};
use crate::credentials::{self, Credentials};
use crate::error::{Error, Result};
use crate::settings;

/// Whether work that was unsettled at a crash is being retried, each piece alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspects {
    NoneDue,
    Due,
    Running,
}

pub struct Turn<F: Feature> {
    pub credentials: Credentials,
    pub(super) http: Option<Http>,
    pub(super) pool: Pool<F>,
    /// Submitted and not yet settled, by claim.
    pub(super) in_flight: HashMap<Uuid, Arc<Job<F>>>,
    pub(super) status: Status,
    pub(super) suspects: Suspects,
    /// When the next turn is wanted.
    pub(super) wake_at: Instant,
}

impl<F: Feature> Turn<F> {
    pub(super) fn new() -> std::io::Result<Self> {
        Ok(Self {
            credentials: Credentials::read(),
            http: None,
            pool: Pool::new()?,
            in_flight: HashMap::new(),
            status: Status::new(F::KIND.name(), F::KIND as usize, F::PROVIDERS),
            suspects: Suspects::NoneDue,
            wake_at: Utc::now(),
        })
    }

    /// The worker's connections, with `attendrix.request_timeout`.
    pub fn http(&mut self) -> Result<Http> {
        let http = self
            .http
            .take()
            .map_or_else(|| credentials::http(settings::REQUEST_TIMEOUT.get(), F::threads()), Ok)?;
        Ok(self.http.insert(http).clone())
    }

    /// How many jobs for `provider` its breaker lets us claim now.
    pub fn room(&mut self, provider: &str) -> usize {
        let by_breaker = match self.status.provider(provider).breaker.gate(Utc::now()) {
            Gate::Closed => usize::MAX,
            Gate::Probe => usize::from(self.in_flight().all(|job| job.provider != provider)),
            Gate::OpenUntil(until) => {
                self.wake_at(Some(until));
                0
            }
        };
        by_breaker.min(self.room_despite_breaker())
    }

    /// The same for work that must be tried even in an outage.
    pub fn room_despite_breaker(&self) -> usize {
        match self.suspects {
            Suspects::NoneDue => usize::MAX,
            Suspects::Due | Suspects::Running => usize::from(self.in_flight.is_empty()),
        }
    }

    /// If true, only work marked as a suspect may be claimed.
    pub fn suspects_only(&self) -> bool {
        self.suspects != Suspects::NoneDue
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Job<F>> {
        self.in_flight.values().map(Arc::as_ref)
    }

    /// Jobs in flight that no thread has taken yet.
    pub fn waiting(&self) -> usize {
        self.pool.waiting()
    }

    pub fn submit(&mut self, jobs: impl IntoIterator<Item = Job<F>>) {
        let jobs: Vec<_> = jobs.into_iter().map(Arc::new).collect();
        self.in_flight.extend(jobs.iter().map(|job| (job.ticket.claim, Arc::clone(job))));
        if self.suspects == Suspects::Due && !jobs.is_empty() {
            self.suspects = Suspects::Running;
        }
        self.pool.submit(jobs);
    }

    /// Reschedules or buries work that never got as far as a call, in a transaction of its own.
    pub fn set_back(&mut self, setbacks: &[(Ticket, Setback)]) -> Result<()> {
        let Some((_, last)) = setbacks.last() else { return Ok(()) };
        if !matches!(last, Setback::Wait { .. }) {
            self.status.note_error(last.reason());
        }
        let rulings: Vec<_> =
            setbacks.iter().map(|(ticket, setback)| Ruling::new(ticket, setback, None)).collect();
        self.wake_in(Duration::ZERO);
        transaction::run("rescheduling work", || F::set_back(&rulings))
    }

    /// Shows an error that stops no other work in `attendrix.workers`.
    pub fn note_error(&mut self, error: &Error) {
        self.status.note_error(&error.to_string());
    }

    /// Asks for another turn no later than this.
    pub fn wake_at(&mut self, at: Option<Instant>) {
        self.wake_at = at.map_or(self.wake_at, |at| at.min(self.wake_at));
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake_at(Some(Utc::now() + delay));
    }
}
