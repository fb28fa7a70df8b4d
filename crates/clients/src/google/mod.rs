//! Google's OAuth and Calendar APIs.

mod batch;
pub mod calendar;
mod errors;
mod event;
pub mod oauth;

use std::time::Duration;

use attendrix_rules::breaker::Health;
use attendrix_rules::secrets::Secret;

use crate::CallError;
use crate::http::Http;

const NAME: &str = "Google";

pub struct Google {
    pub http: Http,
    pub oauth_url: String,
    pub api_url: String,
    pub client_id: String,
    pub client_secret: Secret,
}

/// What stops a student's sync, beyond any single event.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// An error for all students.
    Provider(CallError),
    /// A 401 for the access token.
    Unauthorised,
    /// Only new consent helps. The text is fit to show to the student.
    GrantLost(&'static str),
    /// The token endpoint said no, in words that may be about this student or about all.
    NoToken(oauth::Refusal),
    /// This student must wait at least so long.
    Slow(String, Duration),
    /// The calendar was deleted, or is no longer ours.
    CalendarGone,
    /// Google turned the request down for a reason that we have no remedy for.
    Rejected(String),
}

impl From<CallError> for Stop {
    fn from(error: CallError) -> Self {
        Self::Provider(error)
    }
}

impl Stop {
    pub fn health(&self) -> Health {
        match self {
            Self::Provider(error) => error.health(),
            _ => Health::Up,
        }
    }
}
