//! A report's page and spreadsheet, and the two buttons about e-mail. An address is the only
//! credential of each. People open these, so even a refusal is a page.

use std::fmt::Display;
use std::sync::Arc;

use attendrix_report::Report;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use tracing::error;

use super::call::{Network, is_opaque};
use crate::database::Document;
use crate::refusal::Refusal;
use crate::state::{Gateway, Shared};
use crate::turns;

const HEADERS: [(&str, &str); 2] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-robots-tag", "noindex"),
];

/// The last part of the address, from a caller who is within their rate.
pub struct Secret(String);

impl FromRequestParts<Arc<Gateway>> for Secret {
    type Rejection = Sorry;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Sorry> {
        let Network(network) = Network::from_request_parts(parts, gateway).await?;
        let path = Path::<String>::from_request_parts(parts, gateway).await.ok();
        let Path(secret) = path.filter(|path| is_opaque(path)).ok_or(Refusal::NotFound)?;
        gateway.limits.report_address.admit(network)?;
        gateway.limits.report.admit(&secret)?;
        Ok(Self(secret))
    }
}

pub async fn serve(State(gateway): Shared, Secret(file): Secret) -> Result<Response, Sorry> {
    let secret = file.strip_suffix(".csv").unwrap_or(&file).to_owned();
    let is_csv = secret != file;
    let read = move |gateway: Arc<Gateway>, by| async move {
        gateway.database.report(&secret, is_csv, by).await
    };
    let write = move |report: Document| match is_csv {
        true => spreadsheet(&report.read()?),
        // Relative, so that it holds behind any proxy.
        false => page(report.read::<Report>()?.page(&format!("{file}.csv"))),
    };
    Ok(turns::take(gateway, "a report", read, write).await?)
}

pub async fn subscribe(State(gateway): Shared, Secret(secret): Secret) -> Result<Response, Sorry> {
    gateway.database.subscribe(&secret).await?.then_some(()).ok_or(Refusal::NotFound)?;
    let text = "Future reports will also come to the e-mail address of your account.";
    Ok(notice("You will get reports by e-mail", text, None)?)
}

/// Changes nothing, since mail filters open every link that they see.
pub async fn offer_to_unsubscribe(_: Secret) -> Result<Response, Sorry> {
    let text = "Attendance reports will no longer come to you by e-mail.";
    Ok(notice("Stop these mails?", text, Some("Unsubscribe"))?)
}

/// Both the button and a mail program's one click (RFC 8058) post here.
pub async fn unsubscribe(
    State(gateway): Shared,
    Secret(secret): Secret,
) -> Result<Response, Sorry> {
    gateway.database.unsubscribe(&secret).await?.then_some(()).ok_or(Refusal::NotFound)?;
    let text = "To get reports by e-mail again, use the button at the foot of any report.";
    Ok(notice("You are unsubscribed", text, None)?)
}

fn spreadsheet(report: &Report) -> Result<Response, Refusal> {
    let download = format!("attachment; filename=\"{}\"", report.file_name());
    let kind = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, download.as_str()),
    ];
    Ok((HEADERS, kind, report.csv().map_err(unwritten)?).into_response())
}

fn notice(title: &str, text: &str, button: Option<&str>) -> Result<Response, Refusal> {
    page(attendrix_report::notice(title, text, button))
}

fn page(html: Result<String, attendrix_report::Error>) -> Result<Response, Refusal> {
    Ok((HEADERS, Html(html.map_err(unwritten)?)).into_response())
}

fn unwritten(cause: impl Display) -> Refusal {
    error!("cannot write a report: {cause}");
    Refusal::Internal
}

/// A refusal as a page.
pub struct Sorry(Refusal);

impl From<Refusal> for Sorry {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Sorry {
    fn into_response(self) -> Response {
        let text = match &self.0 {
            Refusal::NotFound => "This link has expired, was revoked or is not whole.",
            other => other.parts().1,
        };
        let page = notice("This page cannot be shown", text, None);
        let (mut head, _) = self.0.into_response().into_parts();
        head.headers.remove(header::CONTENT_TYPE);
        (head, page).into_response()
    }
}
