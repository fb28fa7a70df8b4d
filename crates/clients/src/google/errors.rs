//! What each error from the Calendar API means.

use std::time::Duration;

use attendrix_rules::calendar::ledger::Answer;
use attendrix_rules::secrets::Secret;
use attendrix_rules::text::one_line;
use serde_json::Value;

use super::{NAME, Stop};
use crate::CallError;
use crate::http::Reply;

/// Google lifts an account's abuse limit after some hours.
const ABUSE_PAUSE: Duration = Duration::from_secs(3 * 3600);

pub const NO_CALENDAR_PERMISSION: &str =
    "The calendar permission is missing. Connect again and allow it.";

/// An error reply as an answer about the thing asked for, or as something that stops the sync.
/// Several meanings share the status 403, so the reason decides.
pub fn read(reply: &Reply, token: &Secret) -> Result<Answer, Stop> {
    let body: Value = reply.json().unwrap_or_default();
    let error = &body["error"];
    let reason = error["errors"][0]["reason"].as_str().unwrap_or_default();
    let message = error["message"].as_str().unwrap_or_default();
    let text = || match message {
        "" => reply.describe(NAME, &[token]),
        _ => one_line(
            &format!("Google answered {} {reason}: {message}", reply.status)
                .replace(token.expose(), "[secret]"),
        ),
    };
    let pause = reply.retry_after().unwrap_or_default();
    let whole_project = message.contains("Queries per") && !message.contains("per user");
    match (reply.status, reason) {
        (401, _) => Err(Stop::Unauthorised),
        (403 | 429, "rateLimitExceeded") if whole_project => {
            Err(CallError::Throttled(text(), pause).into())
        }
        (403 | 429, "dailyLimitExceeded") => Err(CallError::Throttled(text(), pause).into()),
        (403 | 429, "rateLimitExceeded" | "userRateLimitExceeded") | (409, "conflict") => {
            Err(Stop::Slow(text(), pause))
        }
        (403, "quotaExceeded") => Err(Stop::Slow(text(), ABUSE_PAUSE)),
        (403, "insufficientPermissions") => Err(Stop::GrantLost(NO_CALENDAR_PERMISSION)),
        (403, "notACalendarUser") => {
            Err(Stop::GrantLost("Google Calendar is switched off for this account."))
        }
        (403, "accessNotConfigured") => Err(CallError::Refused(text()).into()),
        (403, "forbidden") => Ok(Answer::Forbidden),
        // A 404 that is not in Google's shape comes from something in between, and proves nothing.
        (404 | 410, _) if error.is_object() => Ok(Answer::Missing),
        (409, "duplicate") => Ok(Answer::Duplicate),
        (400, _) if message.starts_with("Invalid sequence") => Ok(Answer::Stale),
        (412, _) => Ok(Answer::Stale),
        (400, _) if error.is_object() => Ok(Answer::Invalid(text())),
        // Unlike a 400, it says nothing against the event, which must be sent again later.
        (403, _) if error.is_object() => Err(Stop::Rejected(text())),
        (status, _) => Err(CallError::from_status(status, reply.retry_after(), text()).into()),
    }
}
