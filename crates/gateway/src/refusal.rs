//! Every way that a request can fail, in words that the app shows to the student.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Debug)]
pub enum Refusal {
    BadBody(String),
    ForeignLanding,
    NoToken,
    ExpiredToken,
    /// With the reason, which is for the log alone.
    BadToken(String),
    /// A page was asked for with no session, or one that has ended.
    SignedOut,
    NotInOffice,
    /// A form came without the token of this browser's session.
    Forged,
    AnotherStudent,
    UnknownStudent,
    NotFound,
    WrongMethod,
    SlowBody,
    LargeBody,
    TooFast(Duration),
    TooManyAttempts,
    NoPublicUrl,
    NotConfigured,
    /// The database or the key set is away, or the database is not set up yet. The cause is in the log.
    Unavailable,
    Internal,
}

/// Why a request got a 401. It rides on the response as far as the log.
#[derive(Clone)]
pub struct Reason(pub String);

impl Refusal {
    fn reason(&self) -> Option<Reason> {
        Some(Reason(match self {
            Self::NoToken => "the request has no Bearer token".to_owned(),
            Self::ExpiredToken => "the token has expired".to_owned(),
            Self::BadToken(why) => format!("the token is refused: {why}"),
            _ => return None,
        }))
    }

    pub fn parts(&self) -> (StatusCode, &str) {
        use StatusCode as S;
        match self {
            Self::BadBody(why) => (S::BAD_REQUEST, why),
            Self::ForeignLanding => (S::BAD_REQUEST, "redirect_uri is not an allowed address."),
            Self::NoToken => (S::UNAUTHORIZED, "Sign in first: the request has no Bearer token."),
            Self::ExpiredToken => (S::UNAUTHORIZED, "Your session has expired. Sign in again."),
            Self::BadToken(_) => (S::UNAUTHORIZED, "The token is not a signed-in student's."),
            Self::SignedOut => (S::UNAUTHORIZED, "You are signed out. Sign in, and try again."),
            Self::NotInOffice => (S::FORBIDDEN, "These pages are for the timetable office."),
            Self::Forged => (S::FORBIDDEN, "This form is out of date. Open its page again."),
            Self::AnotherStudent => (S::FORBIDDEN, "user_id is not the signed-in student."),
            Self::UnknownStudent => (S::NOT_FOUND, "This account has no student profile."),
            Self::NotFound => (S::NOT_FOUND, "There is nothing at this address."),
            Self::WrongMethod => (S::METHOD_NOT_ALLOWED, "This address takes another method."),
            Self::SlowBody => (S::REQUEST_TIMEOUT, "The request's body took too long to arrive."),
            Self::LargeBody => (S::PAYLOAD_TOO_LARGE, "The request's body is too large."),
            Self::TooFast(_) => (S::TOO_MANY_REQUESTS, "Too many requests. Try again in a minute."),
            Self::TooManyAttempts => {
                (S::TOO_MANY_REQUESTS, "Too many unfinished attempts to connect. Try again later.")
            }
            Self::NoPublicUrl => (S::NOT_IMPLEMENTED, "Feeds are off: --public-url is not set."),
            Self::NotConfigured => {
                (S::SERVICE_UNAVAILABLE, "Calendar sync is not set up on this server.")
            }
            Self::Unavailable => {
                (S::SERVICE_UNAVAILABLE, "The service is not available. Try again shortly.")
            }
            Self::Internal => (S::INTERNAL_SERVER_ERROR, "Something went wrong on the server."),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, message) = self.parts();
        let mut response = (status, Json(json!({ "error": message }))).into_response();
        if let Some(reason) = self.reason() {
            response.extensions_mut().insert(reason);
        }
        let headers = response.headers_mut();
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Self::TooFast(wait) = self {
            headers.insert(header::RETRY_AFTER, (wait.as_secs() + 1).into());
        }
        response
    }
}
