//! The retry rule, for all work: how long it waits after a failure, whether that costs it an
//! attempt, and when it becomes a dead letter.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Instant;

const WAITS_BEFORE_GIVING_WAY: u32 = 4;

/// Seconds to wait after `failed` failed attempts: `min(60 * 2^failed, 3600)`, so 120 after one.
pub fn backoff_seconds(failed: u32) -> u32 {
    (60 << failed.min(6)).min(3600)
}

/// Why a piece of work did not finish.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Something unrelated to the work stands in its way: a lease, a rate limit, an outage.
    Wait { reason: String, at_least: Duration },
    /// An error that an outage and a poisonous request would both give, such as a 500.
    Unclear(String),
    /// The work itself failed and may succeed later.
    Retryable(String),
    /// The work can never succeed as it is.
    Fatal(String),
}

impl Failure {
    pub fn wait(reason: impl Into<String>) -> Self {
        Self::Wait { reason: reason.into(), at_least: Duration::ZERO }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Wait { reason, .. } => reason,
            Self::Unclear(reason) | Self::Retryable(reason) | Self::Fatal(reason) => reason,
        }
    }
}

/// What has happened to a piece of work so far. It is stored with the work.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct History {
    pub attempts: u32,
    /// Waits since the last progress; each doubles the next.
    pub waits: u32,
    /// When the work last met a [`Failure::Unclear`].
    pub doubted_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub max_attempts: u32,
    pub max_backoff: Duration,
    pub max_wait: Duration,
}

/// What is known when a retry is decided.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub now: Instant,
    /// When the provider last answered any call well.
    pub provider_worked_at: Option<Instant>,
    /// When the work stops being worth doing.
    pub expires_at: Option<Instant>,
    /// A random number from 0 to 1.
    pub jitter: f64,
}

/// What becomes of the work.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Retry {
    pub history: History,
    pub reason: String,
    /// Seconds until the next try; none makes a dead letter.
    pub delay: Option<f64>,
    /// It goes behind all other work, or a few could take every probe in an outage.
    pub gives_way: bool,
}

impl Policy {
    pub fn decide(&self, failure: &Failure, before: History, at: Circumstances) -> Retry {
        let mut history = before;
        let at_least = match failure {
            Failure::Wait { at_least, .. } => Some(*at_least),
            Failure::Unclear(_) => {
                history.doubted_at = Some(at.now);
                // It is the work's own fault only if the provider served others in between.
                let served_others =
                    before.doubted_at.is_some_and(|last| at.provider_worked_at > Some(last));
                (!served_others).then_some(Duration::ZERO)
            }
            Failure::Retryable(_) | Failure::Fatal(_) => None,
        };
        let backoff = if at_least.is_some() {
            history.waits = before.waits.saturating_add(1);
            Duration::from_millis(500 << before.waits.min(16)).min(self.max_wait)
        } else {
            history.attempts = before.attempts.saturating_add(1);
            Duration::from_secs(backoff_seconds(history.attempts).into()).min(self.max_backoff)
        };
        let mut delay = backoff.as_secs_f64() * (1.0 + at.jitter / 4.0);
        if let Some(expires_at) = at.expires_at {
            delay = delay.min(((expires_at - at.now).as_seconds_f64() / 2.0).max(0.5));
        }
        let dead = matches!(failure, Failure::Fatal(_))
            || (at_least.is_none() && history.attempts >= self.max_attempts);
        Retry {
            history,
            gives_way: history.waits >= WAITS_BEFORE_GIVING_WAY,
            reason: crate::text::one_line(failure.reason()),
            delay: (!dead).then(|| delay.max(at_least.unwrap_or_default().as_secs_f64())),
        }
    }
}
