//! The pages of students, teachers and the office, which `--pages` switches on.
//!
//! A page is one call to `sql/code/pages/`, whose JSON goes to the template of the page's name. A
//! form posts to its own page. Once it is done the browser is sent on, and otherwise the page is
//! shown again with what was typed. The database alone decides who may see and do what.

mod assets;
mod cookies;
mod office;
mod oidc;
mod own;
mod render;
mod sheets;
mod sign_in;
mod sorry;
mod times;
mod upload;
mod visit;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::Semaphore;
use tower_http::set_header::SetResponseHeaderLayer;
use url::Url;

use self::cookies::Cookies;
use self::oidc::Oidc;
use self::render::Templates;
use self::visit::Visit;
use crate::options::Options;
use crate::refusal::Refusal;
use crate::state::{Gateway, Shared};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self'; manifest-src 'self'; worker-src 'self'; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";

pub struct Pages {
    /// Of `--public-url`.
    pub origin: String,
    url: Url,
    cookies: Cookies,
    templates: Templates,
    oidc: Option<Oidc>,
    /// Sheets take memory, so one upload is received or read at a time.
    sheets_turn: Semaphore,
}

impl Pages {
    pub fn new(options: &Options) -> Result<Option<Self>> {
        if !options.pages {
            ensure!(options.oidc_issuer.is_none(), "--oidc-issuer is for the pages; add --pages");
            return Ok(None);
        }
        let url = options.public_url.clone();
        let url = url.context("--pages needs --public-url, the address that people open")?;
        ensure!(url.path() == "/", "with --pages, --public-url must have no path");
        let origin = url.origin().ascii_serialization();
        Ok(Some(Self {
            cookies: Cookies::new(&url),
            templates: Templates::new()?,
            oidc: Oidc::new(options, &origin)?,
            sheets_turn: Semaphore::new(1),
            origin,
            url,
        }))
    }
}

pub fn routes(gateway: &Gateway) -> Router<Arc<Gateway>> {
    if gateway.pages.is_none() {
        return Router::new();
    }
    let always = |name, value| {
        SetResponseHeaderLayer::overriding(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        )
    };
    sign_in::routes()
        .merge(own::routes())
        .merge(office::routes())
        .route("/static/{name}", get(assets::serve))
        .route("/worker.js", get(assets::worker))
        .layer(always("content-security-policy", POLICY))
        .layer(always("x-robots-tag", "noindex"))
}

/// For an address that no route has. A browser gets a page, and an app its JSON.
pub async fn not_found(gateway: Shared, request: Request) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|kinds| kinds.to_str().ok());
    let is_browser = accepted.is_some_and(|kinds| kinds.contains("text/html"));
    match Visit::of(&gateway, &request.into_parts().0).filter(|_| is_browser) {
        Some(visit) => {
            let page = visit.answer(Err(Refusal::NotFound));
            ([(header::CONTENT_SECURITY_POLICY, POLICY)], page).into_response()
        }
        None => Refusal::NotFound.into_response(),
    }
}
