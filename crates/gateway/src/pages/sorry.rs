//! A refusal as a page, which says what to do next and loses nothing that was typed.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::visit::{Visit, go_to};
use crate::refusal::Refusal;

pub fn page(visit: &Visit, refusal: Refusal) -> Response {
    let kind = match refusal {
        Refusal::SignedOut if visit.form.is_none() => return go_to("/sign-in"),
        Refusal::SignedOut => "signed_out",
        Refusal::Forged => "forged",
        Refusal::NotInOffice => "not_in_office",
        Refusal::NotFound | Refusal::UnknownStudent => "not_found",
        Refusal::Unavailable | Refusal::NotConfigured | Refusal::Internal => "unavailable",
        Refusal::TooFast(_) => "too_fast",
        _ => "refused",
    };
    // Another site's form must not put its words on our page.
    let is_unproved = matches!(refusal, Refusal::SignedOut | Refusal::Forged);
    let form = visit.form.as_ref().filter(|_| visit.is_from_here || !is_unproved);
    let (status, words) = refusal.parts();
    let context = json!({ "kind": kind, "words": words, "form": form });
    let Ok(mut page) = visit.render(status, "sorry", context) else {
        return refusal.into_response();
    };
    if let Some(wait) = refusal.into_response().headers().get(header::RETRY_AFTER) {
        page.headers_mut().insert(header::RETRY_AFTER, wait.clone());
    }
    page
}
