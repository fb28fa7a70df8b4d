//! What a worker tells the DBA: in shared memory, in `pg_stat_activity` and in the log.

use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::breaker::{Breaker, Gate, Health};
use attendrix_rules::text::one_line;
use chrono::{TimeDelta, Utc};
use serde::Serialize;
use serde_json::json;

use super::{process, shared};
use crate::error::Error;
use crate::settings;

/// Rate and latency are those of the last full span.
const SPAN: TimeDelta = TimeDelta::seconds(5);

#[derive(Serialize)]
pub struct Status {
    #[serde(skip)]
    name: &'static str,
    #[serde(skip)]
    slot: usize,
    started_at: Instant,
    heartbeat: Instant,
    waiting_for: Option<String>,
    /// What `doctor()` tells blockers apart by.
    waiting_sqlstate: Option<String>,
    in_flight: usize,
    last_error: Option<String>,
    last_error_at: Option<Instant>,
    #[serde(serialize_with = "those_shown")]
    providers: Vec<Provider>,
}

fn those_shown<S: serde::Serializer>(providers: &[Provider], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(providers.iter().filter(|provider| provider.is_shown))
}

/// A provider's breaker, and figures about calls to it since the worker started.
pub struct Provider {
    pub name: &'static str,
    pub is_shown: bool,
    pub breaker: Breaker,
    calls: u64,
    failures: u64,
    span: (Instant, u32, Duration),
    calls_per_second: f64,
    latency: Option<Duration>,
}

impl Status {
    pub fn new(name: &'static str, slot: usize, providers: &[&'static str]) -> Self {
        let now = Utc::now();
        let provider = |&name| Provider {
            name,
            is_shown: true,
            breaker: Breaker::default(),
            calls: 0,
            failures: 0,
            span: (now, 0, Duration::ZERO),
            calls_per_second: 0.0,
            latency: None,
        };
        Self {
            name,
            slot,
            started_at: now,
            heartbeat: now,
            waiting_for: None,
            waiting_sqlstate: None,
            in_flight: 0,
            last_error: None,
            last_error_at: None,
            providers: providers.iter().map(provider).collect(),
        }
    }

    pub fn providers(&mut self) -> &mut [Provider] {
        &mut self.providers
    }

    pub fn provider(&mut self, name: &str) -> &mut Provider {
        self.providers
            .iter_mut()
            .find(|provider| provider.name == name)
            .expect("a feature lists its providers")
    }

    pub fn note_error(&mut self, error: &str) {
        self.last_error = Some(one_line(error));
        self.last_error_at = Some(Utc::now());
    }

    /// A blocker is logged when it appears, not each time it is met.
    pub fn publish(&mut self, blocker: Option<&Error>, in_flight: usize) {
        let waiting_for = blocker.map(|error| one_line(&error.to_string()));
        if let Some(reason) =
            waiting_for.as_ref().filter(|_| waiting_for != self.waiting_for && !process::stopping())
        {
            pgrx::log!("attendrix {} is waiting: {reason}", self.name);
        }
        process::report_activity(
            false,
            &waiting_for
                .as_ref()
                .map_or_else(|| format!("{in_flight} in flight"), |why| format!("waiting: {why}")),
        );
        (self.heartbeat, self.waiting_for, self.in_flight) = (Utc::now(), waiting_for, in_flight);
        self.waiting_sqlstate =
            blocker.map(|error| error.sqlstate().map(char::from).iter().collect());
        self.providers.iter_mut().for_each(|provider| provider.close_span(self.heartbeat));
        shared::publish(self.slot, self);
    }
}

impl Provider {
    pub fn record(&mut self, health: &Health, took: Duration) {
        if *health == Health::Unknown {
            return;
        }
        self.calls += 1;
        self.failures += u64::from(*health != Health::Up);
        self.span = (self.span.0, self.span.1 + 1, self.span.2 + took);
        let now = Utc::now();
        let was_closed = self.breaker.gate(now) == Gate::Closed;
        self.breaker.record(health, now, settings::MAX_WAIT.get());
        match (was_closed, self.breaker.gate(now) == Gate::Closed, &self.breaker.last_error) {
            (true, false, Some(why)) => {
                pgrx::warning!("attendrix holds back calls to {}: {why}", self.name)
            }
            (false, true, _) => pgrx::log!("attendrix resumes calls to {}", self.name),
            _ => {}
        }
    }

    fn close_span(&mut self, now: Instant) {
        let (since, calls, took) = self.span;
        if now - since >= SPAN {
            self.calls_per_second = f64::from(calls) / (now - since).as_seconds_f64();
            self.latency = took.checked_div(calls).or(self.latency);
            self.span = (now, 0, Duration::ZERO);
        }
    }
}

impl Serialize for Provider {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let latency = self.latency.or(self.span.2.checked_div(self.span.1));
        json!({
            "name": self.name,
            "breaker": match self.breaker.gate(Utc::now()) {
                Gate::Closed => "closed",
                Gate::Probe => "probing",
                Gate::OpenUntil(_) => "open",
            },
            "refused": self.breaker.refused,
            "trouble": self.breaker.last_error,
            "last_success_at": self.breaker.worked_at,
            "calls": self.calls,
            "failures": self.failures,
            "calls_per_second": self.calls_per_second,
            "latency_ms": latency.map(|latency| latency.as_secs_f64() * 1000.0),
        })
        .serialize(out)
    }
}
