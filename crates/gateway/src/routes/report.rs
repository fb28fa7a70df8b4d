//! A report's page and spreadsheet, and the buttons about e-mail. An address is the only
//! credential of each. People open these, so even a refusal is a page.

use std::fmt::Display;
use std::sync::Arc;

use attendrix_clients::smtp;
use attendrix_report::{Next, Report};
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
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

const NO_MAIL: &str = "Reports cannot be e-mailed to you yet";

/// The last part of the address, from a caller who is within their rate.
pub struct Secret {
    text: String,
    /// Some programs add a slash to a link.
    slashes: usize,
}

impl FromRequestParts<Arc<Gateway>> for Secret {
    type Rejection = Sorry;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Sorry> {
        let Network(network) = Network::from_request_parts(parts, gateway).await?;
        let path = Path::<String>::from_request_parts(parts, gateway).await.ok();
        let Path(path) = path.ok_or(Refusal::NotFound)?;
        let text = Some(path.trim_end_matches('/')).filter(|text| is_opaque(text));
        let text = text.ok_or(Refusal::NotFound)?.to_owned();
        gateway.limits.report_address.admit(network)?;
        gateway.limits.report.admit(&text)?;
        Ok(Self { slashes: path.len() - text.len(), text })
    }
}

pub async fn serve(State(gateway): Shared, link: Secret) -> Result<Response, Sorry> {
    let secret = link.text.strip_suffix(".csv").unwrap_or(&link.text).to_owned();
    let is_csv = secret != link.text;
    // Relative, so that it holds behind any proxy.
    let csv_url = format!("{}{secret}.csv", "../".repeat(link.slashes));
    let write = move |report: Report| match is_csv {
        true => spreadsheet(&report),
        false => page(report.page(&csv_url)),
    };
    Ok(with_report(gateway, secret, is_csv, write).await?)
}

/// The button at the foot of a report.
pub async fn choose_email(
    State(gateway): Shared,
    link: Secret,
    form: String,
) -> Result<Response, Sorry> {
    let is_wanted = form != "email=off";
    let is_known = match is_wanted {
        true => gateway.database.subscribe(&link.text).await?,
        false => gateway.database.unsubscribe(&link.text).await?,
    };
    is_known.then_some(()).ok_or(Refusal::NotFound)?;
    let write = move |report: Report| {
        let (title, text) = match report.email_address {
            _ if !is_wanted => ("You are unsubscribed", "No more reports will be e-mailed.".into()),
            _ if !report.gets_email => (NO_MAIL, "The college sends none by e-mail.".into()),
            Some(address) => {
                ("You will get reports by e-mail", format!("Future reports will go to {address}."))
            }
            None => (NO_MAIL, "Your account has no usable address. Add one in the app.".into()),
        };
        notice(title, &text, Next::Report)
    };
    Ok(with_report(gateway, link.text, false, write).await?)
}

async fn with_report(
    gateway: Arc<Gateway>,
    secret: String,
    whole: bool,
    write: impl FnOnce(Report) -> Result<Response, Refusal> + Send + 'static,
) -> Result<Response, Refusal> {
    let read = move |gateway: Arc<Gateway>, by| async move {
        gateway.database.report(&secret, whole, by).await
    };
    let write = move |document: Document| {
        let mut report: Report = document.read()?;
        report.email_address.take_if(|address| smtp::address(address).is_err());
        write(report)
    };
    turns::take(gateway, "a report", read, write).await
}

/// For an address under reports or unsubscribing that has no secret at all.
pub async fn not_whole() -> Sorry {
    Refusal::NotFound.into()
}

/// Changes nothing, since mail filters open every link that they see.
pub async fn offer_to_unsubscribe(_: Secret) -> Result<Response, Sorry> {
    let text = "Attendance reports will no longer come to you by e-mail.";
    Ok(notice("Stop these mails?", text, Next::Button("Unsubscribe"))?)
}

/// Both the button and a mail program's one click (RFC 8058) post here.
pub async fn unsubscribe(State(gateway): Shared, link: Secret) -> Result<Response, Sorry> {
    gateway.database.unsubscribe(&link.text).await?.then_some(()).ok_or(Refusal::NotFound)?;
    let text = "To get reports by e-mail again, use the button at the foot of any report.";
    Ok(notice("You are unsubscribed", text, Next::Nothing)?)
}

/// Only a POST changes anything: the page's buttons, and a mail program's one click.
pub async fn news_subscription(
    State(gateway): Shared,
    method: Method,
    link: Secret,
    form: String,
) -> Result<Response, Sorry> {
    let wanted = (method == Method::POST).then_some(form == "undo=");
    Ok(match gateway.database.news_subscription(&link.text, wanted).await? {
        Some(true) => notice(
            "You get news by e-mail",
            "Unsubscribe, and changes to your timetable and announcements will no longer be mailed.",
            Next::Button("Unsubscribe"),
        )?,
        Some(false) => notice(
            "You are unsubscribed",
            "No more news will be e-mailed, not even of a cancelled class.",
            Next::Undo("Get news by e-mail again"),
        )?,
        None => {
            let text = "This link is not whole. Check that all of it was copied from the mail.";
            let page = notice("This page cannot be shown", text, Next::Nothing)?;
            (StatusCode::NOT_FOUND, page).into_response()
        }
    })
}

pub fn spreadsheet(report: &Report) -> Result<Response, Refusal> {
    let download = format!("attachment; filename=\"{}\"", report.file_name());
    let kind = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, download.as_str()),
    ];
    Ok((HEADERS, kind, report.csv().map_err(unwritten)?).into_response())
}

fn notice(title: &str, text: &str, next: Next<'_>) -> Result<Response, Refusal> {
    page(attendrix_report::notice(title, text, next))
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
            Refusal::NotFound => {
                "This link has expired, was revoked or is not whole. Check that all of it was \
                 copied. For a new one, open the report from the app, or ask the college's office."
            }
            other => other.parts().1,
        };
        let page = notice("This page cannot be shown", text, Next::Nothing);
        let (mut head, _) = self.0.into_response().into_parts();
        head.headers.remove(header::CONTENT_TYPE);
        (head, page).into_response()
    }
}
