//! What is known of each browser maker's push service. Each has a breaker of its own, so that one
//! which is down holds up no other.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::breaker::{Breaker, Gate, Health};
use attendrix_rules::retry::Failure;
use attendrix_rules::secrets::Secret;

/// A listed host may have any number of hosts below it.
const MOST_SERVICES: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Services(Mutex<HashMap<String, Service>>);

#[derive(Default)]
pub struct Service {
    breaker: Breaker,
    is_probed: bool,
    troubled_since: Option<Instant>,
    /// Our `Authorization` header, and when to make another.
    pub authorization: Option<(Secret, Instant)>,
}

impl Services {
    pub fn with<T>(&self, origin: &str, work: impl FnOnce(&mut Service) -> T) -> T {
        let mut services = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(service) = services.get_mut(origin) {
            return work(service);
        }
        if services.len() >= MOST_SERVICES {
            services.clear();
        }
        work(services.entry(origin.to_owned()).or_default())
    }
}

impl Service {
    pub fn worked_at(&self) -> Option<Instant> {
        self.breaker.worked_at
    }

    /// Lets a request through, after which `end_probe` is due, or says how long it must wait.
    pub fn admit(&mut self, now: Instant) -> Result<(), Failure> {
        let at_least = match self.breaker.gate(now) {
            Gate::Closed => return Ok(()),
            Gate::Probe if !std::mem::replace(&mut self.is_probed, true) => return Ok(()),
            Gate::Probe => Duration::ZERO,
            Gate::OpenUntil(until) => (until - now).to_std().unwrap_or_default(),
        };
        let reason = self.breaker.last_error.as_deref().unwrap_or("the push service's rate limit");
        Err(self.prolong(Failure::Wait { reason: reason.into(), at_least }, now))
    }

    pub fn end_probe(&mut self) {
        self.is_probed = false;
    }

    pub fn record(&mut self, health: &Health, now: Instant, max_wait: Duration) {
        self.troubled_since = self.troubled_since.or(Some(now)).filter(|_| *health != Health::Up);
        // A subscription that was made with another key is refused too, and must stop no others.
        if !matches!(health, Health::Refused(_)) {
            self.breaker.record(health, now, max_wait);
        }
    }

    /// The worker claims each waiting call to find its service still away. So the longer the
    /// trouble has lasted, the less often it should.
    pub fn prolong(&self, failure: Failure, now: Instant) -> Failure {
        let lasted = self.troubled_since.and_then(|since| (now - since).to_std().ok());
        let pause = (lasted.unwrap_or_default() / 4).min(LONGEST_PAUSE);
        match failure {
            Failure::Wait { reason, at_least } => {
                Failure::Wait { reason, at_least: at_least.max(pause) }
            }
            other => other,
        }
    }
}
