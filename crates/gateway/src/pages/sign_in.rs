//! Signing in by a mailed link or by OpenID Connect, and signing out.

use std::net::IpAddr;
use std::sync::Arc;

use attendrix_clients::smtp;
use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::json;
use tokio::task::block_in_place;
use tracing::warn;

use super::cookies::{self, Cookie};
use super::oidc::{self, Failure};
use super::visit::{Fields, Posted, Visit, field, go_to};
use crate::refusal::Refusal;
use crate::routes::call::Network;
use crate::state::Gateway;

pub fn routes() -> Router<Arc<Gateway>> {
    let ask =
        async |Network(from), Posted(visit, form)| visit.answer(ask(&visit, &form, from).await);
    let spend =
        async |Network(from), Posted(visit, form)| visit.answer(spend(&visit, &form, from).await);
    let back =
        async |Network(from), visit: Visit| visit.answer(back_from_provider(&visit, from).await);
    let leave = async |Posted(visit, form)| visit.answer(sign_out(&visit, &form).await);
    Router::new()
        .route("/sign-in", get(async |visit| page(visit, "sign-in", None)).post(ask))
        // Changes nothing, since mail filters open every link that they see.
        .route("/sign-in/link", get(async |visit| page(visit, "sign-in-link", None)).post(spend))
        .route("/sign-in/oidc", get(leave_for_provider))
        .route(oidc::BACK, get(back))
        .route("/sign-out", post(leave))
}

/// Gives the browser its cookie, if it has none.
fn with_cookie(
    mut visit: Visit,
    answer: impl FnOnce(&Visit, &str) -> Result<Response, Refusal>,
) -> Response {
    let secret = visit.browser.get_or_insert_with(cookies::new_secret).clone();
    let cookie = visit.pages.cookies.set(Cookie::Browser, Some(&secret));
    (cookie, visit.answer(answer(&visit, &secret))).into_response()
}

fn page(visit: Visit, template: &str, refused: Option<(StatusCode, &str)>) -> Response {
    let (status, words) = refused.unzip();
    let context = json!({ "refused": words, "has_oidc": visit.pages.oidc.is_some() });
    with_cookie(visit, |visit, _| visit.render(status.unwrap_or_default(), template, context))
}

fn refuse(visit: &Visit, status: StatusCode, words: &str) -> Result<Response, Refusal> {
    Ok(page(visit.clone(), "sign-in", Some((status, words))))
}

/// Neither the answer nor the limits depend on whether the address is known.
async fn ask(visit: &Visit, form: &Fields, network: IpAddr) -> Result<Response, Refusal> {
    let (address, limits) = (field(form, "email").to_lowercase(), &visit.gateway.limits);
    if smtp::address(&address).is_err() {
        return refuse(visit, StatusCode::UNPROCESSABLE_ENTITY, "That is not an e-mail address.");
    }
    limits.link_address.admit(network)?;
    if limits.link.admit(&address).is_err() {
        let words =
            "Several links have just been asked for. Use one of them, or wait three minutes.";
        return refuse(visit, StatusCode::TOO_MANY_REQUESTS, words);
    }
    if !visit.gateway.database.ask_for_link(&address).await? {
        let words = "This server is not set up to send mail. Its administrator must set \
                     attendrix.smtp_url and attendrix.public_url.";
        return refuse(visit, StatusCode::SERVICE_UNAVAILABLE, words);
    }
    Ok(go_to("/sign-in?sent"))
}

async fn spend(visit: &Visit, form: &Fields, network: IpAddr) -> Result<Response, Refusal> {
    visit.gateway.limits.sign_in_address.admit(network)?;
    // The whole link may have been pasted.
    let link = field(form, "secret").rsplit('=').next().unwrap_or_default().trim_end_matches('/');
    let (browser, replaced) =
        (visit.browser.as_deref().unwrap_or_default(), visit.session.as_deref());
    let session = match cookies::is_secret(link) {
        true => visit.gateway.database.sign_in_by_link(link, browser, replaced).await?,
        false => None,
    };
    let words = "That link has been used, has expired or is not whole. Ask for a new one.";
    session.map_or_else(
        || refuse(visit, StatusCode::GONE, words),
        |session| Ok(enter(visit, &session)),
    )
}

fn enter(visit: &Visit, session: &str) -> Response {
    (visit.pages.cookies.set(Cookie::Session, Some(session)), go_to("/")).into_response()
}

async fn leave_for_provider(Network(network): Network, visit: Visit) -> Response {
    with_cookie(visit, |visit, browser| {
        let oidc = visit.pages.oidc.as_ref().ok_or(Refusal::NotFound)?;
        visit.gateway.limits.sign_in_address.admit(network)?;
        block_in_place(|| oidc.begin(browser))
            .map_or_else(|why| failed(visit, why), |to| Ok(go_to(&to)))
    })
}

async fn back_from_provider(visit: &Visit, network: IpAddr) -> Result<Response, Refusal> {
    let oidc = visit.pages.oidc.as_ref().ok_or(Refusal::NotFound)?;
    visit.gateway.limits.sign_in_address.admit(network)?;
    let [state, code] = ["state", "code"].map(|name| field(&visit.query, name));
    let browser = visit.browser.as_deref().ok_or(Failure::NotBegunHere);
    let address =
        match browser.and_then(|browser| block_in_place(|| oidc.address(browser, state, code))) {
            Ok(address) => address,
            Err(why) => return failed(visit, why),
        };
    match visit.gateway.database.sign_in_by_oidc(&address, visit.session.as_deref()).await? {
        Some(session) => Ok(enter(visit, &session)),
        None => {
            let words = format!(
                "The timetable does not know {address} as one person's address. Use another \
                 account, or ask the timetable office."
            );
            refuse(visit, StatusCode::FORBIDDEN, &words)
        }
    }
}

fn failed(visit: &Visit, why: Failure) -> Result<Response, Refusal> {
    let (status, words) = match why {
        Failure::NotBegunHere => {
            (StatusCode::FORBIDDEN, "That sign-in was not begun here. Try again.")
        }
        Failure::Declined => (StatusCode::FORBIDDEN, "The sign-in was not finished. Try again."),
        Failure::Unverified => (
            StatusCode::FORBIDDEN,
            "That account has no verified e-mail address. Ask for a link instead.",
        ),
        Failure::Provider(cause) => {
            warn!("signing in at --oidc-issuer failed: {cause}");
            (
                StatusCode::BAD_GATEWAY,
                "The college's sign-in did not work. Try again, or ask for a link.",
            )
        }
    };
    refuse(visit, status, words)
}

async fn sign_out(visit: &Visit, form: &Fields) -> Result<Response, Refusal> {
    visit.gateway.database.sign_out(visit.session()?, form.contains_key("everywhere")).await?;
    // That takes the saved week and the service worker, and so the subscription to pushes.
    let forget = [("clear-site-data", "\"storage\"")];
    Ok((visit.pages.cookies.set(Cookie::Session, None), forget, go_to("/sign-in?out"))
        .into_response())
}
