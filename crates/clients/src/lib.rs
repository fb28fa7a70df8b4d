//! Clients for the providers. Each call turns whatever came back, or failed to, into a value
//! that says what to do next. Nothing here retries or sleeps.

pub mod google;
pub mod http;
pub mod nasa;
pub mod onesignal;
mod resolver;
pub mod smtp;
pub mod summary_service;

use std::time::Duration;

use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Setback;

/// Trouble that any provider can give.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// No answer, or a gateway's answer that the service is away.
    Outage(String),
    /// A 500 or an unreadable answer, which the request itself might have caused.
    Garbled(String),
    /// Our credentials or set-up are at fault.
    Refused(String),
    /// A rate limit on our whole account.
    Throttled(String, Duration),
}

impl Trouble {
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
        }
    }

    pub fn setback(&self) -> Setback {
        match self.clone() {
            Self::Outage(reason) | Self::Refused(reason) => Setback::wait(reason),
            Self::Garbled(reason) => Setback::Doubtful(reason),
            Self::Throttled(reason, at_least) => Setback::Wait { reason, at_least },
        }
    }
}
