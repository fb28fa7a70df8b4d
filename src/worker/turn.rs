//! What a feature sees of the loop while it plans: how much it may claim, and where to hand it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use attendrix_clients::http::Http;
use attendrix_rules::Instant;
use attendrix_rules::breaker::Gate;
use attendrix_rules::retry::Failure;
use chrono::Utc;
use uuid::Uuid;

use super::claim::{self, Claim, FailedWork};
use super::pool::Pool;
use super::status::Status;
use super::{Feature, Request, transaction};
use crate::credentials::{self, Credentials};
use crate::error::{Error, Result};
use crate::jobs::JobKind;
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
    /// How often the settings or the credentials have changed.
    pub reloads: u64,
    pub(super) http: Option<Http>,
    pub(super) pool: Pool<F>,
    /// Submitted and not yet settled, by claim.
    pub(super) in_flight: HashMap<Uuid, Arc<Request<F>>>,
    pub(super) status: Status,
    pub(super) suspects: Suspects,
    /// The kinds that had a job due as the turn began.
    pub(super) due_jobs: Vec<JobKind>,
    /// When the next turn is wanted.
    pub(super) wake_at: Instant,
}

impl<F: Feature> Turn<F> {
    pub(super) fn new() -> std::io::Result<Self> {
        Ok(Self {
            credentials: Credentials::read(),
            reloads: 0,
            http: None,
            pool: Pool::new()?,
            in_flight: HashMap::new(),
            status: Status::new(F::KIND.name(), F::KIND as usize, F::PROVIDERS),
            suspects: Suspects::NoneDue,
            due_jobs: Vec::new(),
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

    /// How many requests for `provider` its breaker lets us claim now.
    pub fn room(&mut self, provider: &str) -> usize {
        let by_breaker = match self.status.provider(provider).breaker.gate(Utc::now()) {
            Gate::Closed => usize::MAX,
            Gate::Probe => {
                usize::from(self.in_flight().all(|request| request.provider != provider))
            }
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

    pub fn in_flight(&self) -> impl Iterator<Item = &Request<F>> {
        self.in_flight.values().map(Arc::as_ref)
    }

    pub fn is_in_flight(&self, claim: &Uuid) -> bool {
        self.in_flight.contains_key(claim)
    }

    /// Requests in flight that no thread has taken yet.
    pub fn waiting(&self, provider: &str) -> usize {
        self.pool.waiting(provider)
    }

    /// Whether the last call to `provider` showed it to be in trouble.
    pub fn is_troubled(&mut self, provider: &str) -> bool {
        self.status.provider(provider).breaker.last_error.is_some()
    }

    /// Leaves the other providers out of `attendrix.providers`.
    pub fn show_only(&mut self, is_in_use: impl Fn(&str) -> bool) {
        self.status.providers().iter_mut().for_each(|one| one.is_shown = is_in_use(one.name));
    }

    pub fn submit(&mut self, requests: impl IntoIterator<Item = Request<F>>) {
        let requests: Vec<_> = requests.into_iter().map(Arc::new).collect();
        self.in_flight
            .extend(requests.iter().map(|request| (request.claim.id, Arc::clone(request))));
        if self.suspects == Suspects::Due && !requests.is_empty() {
            self.suspects = Suspects::Running;
        }
        self.pool.submit(&requests);
    }

    /// Retries or gives up work that never got as far as a call, in a transaction of its own.
    pub fn fail(&mut self, failures: &[(Claim, Failure)]) -> Result<()> {
        let Some((_, last)) = failures.last() else { return Ok(()) };
        if !matches!(last, Failure::Wait { .. }) {
            self.status.note_error(last.reason());
        }
        let failed_work: Vec<_> =
            failures.iter().map(|(claim, failure)| FailedWork::new(claim, failure, None)).collect();
        self.wake_in(Duration::ZERO);
        transaction::run("rescheduling work", || claim::fail::<F>(&failed_work))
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
