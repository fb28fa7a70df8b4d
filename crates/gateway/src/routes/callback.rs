//! The student's browser, back from Google. Whatever happens, it is sent on to the app.

use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::Redirect;
use tokio::time::{sleep, timeout};

use super::call::{Network, is_opaque};
use crate::database::{Attempt, Progress};
use crate::state::{Gateway, Shared};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

#[derive(serde::Deserialize)]
pub struct Reply {
    state: String,
    code: Option<String>,
    error: Option<String>,
}

impl Reply {
    /// The code, or why there is none. Anyone can write the query, so an error that does not look
    /// like one of Google's never reaches the database or the student's screen.
    fn answer(&self) -> Result<&str, &str> {
        let is_name = |text: &str| {
            (1..=64).contains(&text.len()) && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'_'))
        };
        match (self.error.as_deref(), self.code.as_deref()) {
            (Some(error), _) if is_name(error) => Err(error),
            (None, Some(code)) if is_opaque(code) => Ok(code),
            _ => Err("invalid_request"),
        }
    }
}

pub async fn land(
    State(gateway): Shared,
    Network(network): Network,
    reply: Result<Query<Reply>, QueryRejection>,
) -> Redirect {
    let attempt = match reply {
        _ if gateway.limits.callback_address.admit(network).is_err() => failed("rate_limited"),
        Ok(Query(reply)) if is_opaque(&reply.state) => complete(&gateway, &reply).await,
        _ => failed("invalid_state"),
    };
    let outcome = match &attempt.progress {
        Progress::Connected => Ok(()),
        Progress::Failed(error) => Err(error.as_str()),
        Progress::Pending => Err("timeout"),
    };
    Redirect::to(&gateway.landings.ending(attempt.landing.as_deref(), outcome))
}

/// The landing page reads the student's row at once, so the redirect waits for the worker.
async fn complete(gateway: &Gateway, reply: &Reply) -> Attempt {
    let Ok(attempt) = gateway.database.complete_connect(&reply.state, reply.answer()).await else {
        return failed("unavailable");
    };
    if !matches!(attempt.progress, Progress::Pending) {
        return attempt;
    }
    match timeout(gateway.options.connect_wait, ending(gateway, &reply.state)).await {
        Ok(progress) => Attempt { progress, ..attempt },
        Err(_) => attempt,
    }
}

/// Holds no connection between looks, and outlasts a restart of the database.
async fn ending(gateway: &Gateway, state: &str) -> Progress {
    let mut pause = FIRST_PAUSE;
    loop {
        sleep(pause).await;
        match gateway.database.connect_status(state).await.map(|attempt| attempt.progress) {
            Ok(Progress::Pending) | Err(_) => pause = (pause * 3 / 2).min(LONGEST_PAUSE),
            Ok(ended) => return ended,
        }
    }
}

fn failed(error: &str) -> Attempt {
    Attempt { progress: Progress::Failed(error.to_owned()), landing: None }
}
