//! Clients for the providers. Nothing here retries or sleeps.
//!
//! A client is a [`Provider`]: it makes one request, and reads whatever came back, or failed to, as
//! its answer or a [`CallError`]. That error alone decides the retry and moves the breaker. Google
//! has many requests to a student's session, and wraps the same error in [`google::Stop`]. What takes a
//! push to a student is a [`channels::Channel`], whose attempt may succeed in part.

mod access_token;
pub mod channels;
pub mod google;
pub mod http;
mod jwt;
pub mod nasa;
mod resolver;
pub mod smtp;
pub mod summary_service;

use std::time::Duration;

use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;

pub trait Provider {
    /// Its name in `attendrix.providers` and in the metrics. Each has a breaker of its own.
    const NAME: &'static str;
    type Request<'a>;
    type Answer;

    fn call(&self, request: Self::Request<'_>) -> Result<Self::Answer, CallError>;
}

/// Why a call brought no answer. The first four would meet any other call too.
#[derive(Clone, Debug, PartialEq)]
pub enum CallError {
    /// No answer, or a gateway's answer that the service is away.
    Outage(String),
    /// A 500 or an unreadable answer, which the request itself might have caused.
    Garbled(String),
    /// Our credentials or set-up are at fault.
    Refused(String),
    /// A rate limit on our whole account.
    Throttled(String, Duration),
    /// The provider is up, and this request must wait at least so long.
    Busy(String, Duration),
    /// This request failed, and may succeed later.
    Failed(String),
    /// This request will never be taken as it is.
    Rejected(String),
}

impl CallError {
    pub fn reason(&self) -> &str {
        match self {
            Self::Outage(reason)
            | Self::Garbled(reason)
            | Self::Refused(reason)
            | Self::Throttled(reason, _)
            | Self::Busy(reason, _)
            | Self::Failed(reason)
            | Self::Rejected(reason) => reason,
        }
    }

    /// For a status that the provider's client has no meaning of its own for.
    pub fn from_status(status: u16, retry_after: Option<Duration>, reason: String) -> Self {
        match (status, retry_after) {
            (429, pause) | (503, pause @ Some(_)) => {
                Self::Throttled(reason, pause.unwrap_or_default())
            }
            (408 | 502..=599, _) => Self::Outage(reason),
            (300..=399 | 401 | 403..=405, _) => Self::Refused(reason),
            _ => Self::Garbled(reason),
        }
    }

    pub fn health(&self) -> Health {
        match self.clone() {
            Self::Outage(reason) | Self::Garbled(reason) => Health::Down(reason),
            Self::Refused(reason) => Health::Refused(reason),
            Self::Throttled(reason, pause) => Health::Throttled(reason, pause),
            Self::Busy(..) | Self::Failed(_) | Self::Rejected(_) => Health::Up,
        }
    }

    pub fn failure(&self) -> Failure {
        match self.clone() {
            Self::Outage(reason) | Self::Refused(reason) => Failure::wait(reason),
            Self::Garbled(reason) => Failure::Unclear(reason),
            Self::Throttled(reason, at_least) | Self::Busy(reason, at_least) => {
                Failure::Wait { reason, at_least }
            }
            Self::Failed(reason) => Failure::Retryable(reason),
            Self::Rejected(reason) => Failure::Fatal(reason),
        }
    }
}
