//! One request for a page: who asks, with what query, and with what form.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::cookies::{self, Cookie};
use super::{Pages, sorry};
use crate::refusal::Refusal;
use crate::routes::call;
use crate::state::Gateway;

/// Of a query or a form. Each value is text.
pub type Fields = Map<String, Value>;

#[derive(Clone)]
pub struct Visit {
    pub gateway: Arc<Gateway>,
    pub pages: Arc<Pages>,
    pub session: Option<String>,
    pub browser: Option<String>,
    pub path: String,
    pub query: Fields,
    /// What was posted, without its token.
    pub form: Option<Fields>,
    /// The browser says that one of our own pages sent it.
    pub is_from_here: bool,
}

pub fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).and_then(Value::as_str).unwrap_or_default().trim()
}

fn fields(encoded: &[u8]) -> Fields {
    url::form_urlencoded::parse(encoded).map(|(name, value)| (name.into(), value.into())).collect()
}

impl Visit {
    /// None without `--pages`.
    pub fn of(gateway: &Arc<Gateway>, parts: &Parts) -> Option<Self> {
        let pages = gateway.pages.clone()?;
        Some(Self {
            session: pages.cookies.read(Cookie::Session, &parts.headers),
            browser: pages.cookies.read(Cookie::Browser, &parts.headers),
            path: parts.uri.path().to_owned(),
            query: fields(parts.uri.query().unwrap_or_default().as_bytes()),
            form: None,
            is_from_here: parts
                .headers
                .get("sec-fetch-site")
                .is_some_and(|site| site == "same-origin"),
            gateway: gateway.clone(),
            pages,
        })
    }

    pub fn session(&self) -> Result<&str, Refusal> {
        self.session.as_deref().ok_or(Refusal::SignedOut)
    }

    /// What its forms carry against forgery.
    fn token(&self) -> Option<String> {
        let is_signing_in = self.path.starts_with("/sign-in");
        let secret = if is_signing_in { &self.browser } else { &self.session };
        secret.as_ref().map(|secret| cookies::derived("form", secret))
    }

    pub fn require_token(&self, given: &str) -> Result<(), Refusal> {
        match self.token() {
            Some(token) if cookies::are_equal(&token, given) => Ok(()),
            None if !self.path.starts_with("/sign-in") => Err(Refusal::SignedOut),
            _ => Err(Refusal::Forged),
        }
    }

    /// `more` is what the template has beside what every template does.
    pub fn render(
        &self,
        status: StatusCode,
        template: &str,
        more: Value,
    ) -> Result<Response, Refusal> {
        // A form that is shown again is still the same one.
        let once =
            self.form.as_ref().map(|form| field(form, "once")).filter(|once| !once.is_empty());
        let mut context = json!({
            "path": self.path, "query": self.query, "form": self.form, "token": self.token(),
            "once": once.map_or_else(|| Uuid::new_v4().to_string(), str::to_owned),
        });
        extend(&mut context, more);
        Ok((status, Html(self.pages.templates.page(template, &context)?)).into_response())
    }

    /// With the `answer` to a form that was not carried out, or null.
    pub fn show(
        &self,
        template: &str,
        mut shown: Value,
        answer: Value,
    ) -> Result<Response, Refusal> {
        let mut status = StatusCode::OK;
        if answer["is_stale"] == true {
            // What they left as it was must not undo another's edit.
            let mut typed = self.form.clone().unwrap_or_default();
            let sent = typed.clone();
            let is_as_shown = |name: &String| {
                let was = sent.get(&format!("was_{name}")).and_then(Value::as_str);
                was.is_some_and(|was| was.trim() == field(&sent, name))
            };
            typed.retain(|name, _| !is_as_shown(name));
            shown["form"] = typed.into();
            status = StatusCode::CONFLICT;
        } else if answer["refused"].is_string() {
            status = StatusCode::UNPROCESSABLE_ENTITY;
        } else if shown["closed"].is_string() {
            status = StatusCode::SERVICE_UNAVAILABLE;
        }
        extend(&mut shown, answer);
        self.render(status, template, shown)
    }

    /// Even a refusal is a page.
    pub fn answer(&self, result: Result<Response, Refusal>) -> Response {
        result.unwrap_or_else(|refusal| sorry::page(self, refusal))
    }
}

pub fn extend(context: &mut Value, more: Value) {
    if let (Value::Object(context), Value::Object(more)) = (context, more) {
        context.extend(more);
    }
}

pub fn go_to(address: &str) -> Response {
    Redirect::to(address).into_response()
}

impl FromRequestParts<Arc<Gateway>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Response> {
        let visit = Self::of(gateway, parts).ok_or_else(|| Refusal::NotFound.into_response())?;
        match visit.session.as_ref().map(|session| gateway.limits.browser.admit(session)) {
            Some(Err(refusal)) => Err(visit.answer(Err(refusal))),
            _ => Ok(visit),
        }
    }
}

/// A visit whose form has the right token.
pub struct Posted(pub Visit, pub Fields);

impl FromRequest<Arc<Gateway>> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let mut visit = Visit::from_request_parts(&mut parts, gateway).await?;
        let body = call::body(Request::from_parts(parts, body), gateway).await;
        let mut form = fields(&body.map_err(|refusal| visit.answer(Err(refusal)))?);
        let checked = visit.require_token(field(&form, "token"));
        form.remove("token");
        visit.form = Some(form.clone());
        checked.map_err(|refusal| visit.answer(Err(refusal)))?;
        Ok(Self(visit, form))
    }
}
