//! Stops calls to a provider that is down, and lets single probes through until it answers.

use std::time::Duration;

use crate::Instant;

/// Outage replies in a row that open the breaker.
const THRESHOLD: u32 = 5;

/// What one call showed about its provider.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Up,
    Down(String),
    /// Our credentials or set-up were refused; every other call would be too.
    Refused(String),
    /// A rate limit for the whole account.
    Throttled(String, Duration),
    /// Nothing was learnt, as when the call was never made.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Closed,
    /// One call at a time may find out whether the provider is back.
    Probe,
    OpenUntil(Instant),
}

#[derive(Debug, Default)]
pub struct Breaker {
    failures: u32,
    probes: u32,
    open_until: Option<Instant>,
    /// A rate limit holds for its full length, whatever calls from before it still answer.
    throttled_until: Option<Instant>,
    pub worked_at: Option<Instant>,
    /// The last sign of trouble, until a call succeeds.
    pub last_error: Option<String>,
    pub refused: bool,
}

impl Breaker {
    pub fn gate(&self, now: Instant) -> Gate {
        match self.open_until.max(self.throttled_until) {
            Some(until) if until > now => Gate::OpenUntil(until),
            _ if self.open_until.is_some() => Gate::Probe,
            _ => Gate::Closed,
        }
    }

    pub fn record(&mut self, health: &Health, now: Instant, max_wait: Duration) {
        let reason = match health {
            Health::Unknown => return,
            Health::Up => {
                *self = Self {
                    worked_at: Some(now),
                    throttled_until: self.throttled_until,
                    ..Self::default()
                };
                return;
            }
            Health::Down(reason) => {
                self.failures = self.failures.saturating_add(1);
                reason
            }
            Health::Refused(reason) => {
                self.failures = THRESHOLD;
                reason
            }
            Health::Throttled(reason, pause) => {
                self.failures = THRESHOLD;
                self.throttled_until = self.throttled_until.max(Some(now + *pause));
                reason
            }
        };
        self.last_error = Some(reason.clone());
        self.refused = matches!(health, Health::Refused(_));
        if self.failures >= THRESHOLD && self.open_until.is_none_or(|until| until <= now) {
            self.open_until =
                Some(now + Duration::from_millis(500 << self.probes.min(16)).min(max_wait));
            self.probes += 1;
        }
    }
}
