//! A student's or teacher's pages.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::{Value, json};
use uuid::Uuid;

use super::visit::{Fields, Posted, Visit, field, go_to};
use crate::landing;
use crate::refusal::Refusal;
use crate::routes::{feed, me, report};
use crate::state::Gateway;

pub fn routes() -> Router<Arc<Gateway>> {
    let page =
        |name| get(async move |visit: Visit| visit.answer(show(&visit, name, Value::Null).await));
    let with_forms = |name| {
        page(name)
            .post(async move |Posted(visit, form)| visit.answer(act(&visit, name, form).await))
    };
    Router::new()
        .route("/", page("today"))
        .route("/day", page("day"))
        .route("/week", page("week"))
        .route("/inbox", with_forms("inbox"))
        .route("/attendance", page("attendance"))
        .route("/report", page("report"))
        .route("/report.csv", get(async |visit: Visit| visit.answer(spreadsheet(&visit).await)))
        .route("/settings", with_forms("settings"))
        .route("/export", get(async |visit: Visit| visit.answer(export(&visit).await)))
        .route(landing::WEB_PATH, get(back_from_google))
}

async fn show(visit: &Visit, name: &str, answer: Value) -> Result<Response, Refusal> {
    let mut shown = visit.gateway.database.own_page(visit.session()?, name, &visit.query).await?;
    if shown["visitor"]["user_id"].is_null() {
        return Ok(go_to("/office"));
    } else if shown["page"].is_null() {
        return Err(Refusal::NotFound);
    }
    if let Some(secret) = shown["page"].get("feed_secret").and_then(Value::as_str) {
        shown["feed"] = feed::addresses(&visit.pages.url, secret);
    }
    visit.show(&format!("own/{name}"), shown, answer)
}

async fn act(visit: &Visit, name: &str, mut form: Fields) -> Result<Response, Refusal> {
    form.insert("landing".into(), format!("{}{}", visit.pages.origin, landing::WEB_PATH).into());
    let action = field(&form, "action");
    let answer = visit.gateway.database.own_action(visit.session()?, action, &form).await?;
    if let Some(address) = answer["leaves_for"].as_str() {
        // The policy would stop a form that is redirected to another site.
        let page = visit.render(StatusCode::OK, "leaving", json!({ "address": address }))?;
        return Ok(([(header::REFRESH, format!("0; url={address}"))], page).into_response());
    }
    match answer["done"].as_str() {
        Some(done) => Ok(go_to(&format!("/{name}?done={done}#done"))),
        None => show(visit, name, answer).await,
    }
}

async fn back_from_google(visit: Visit) -> Response {
    go_to(match (field(&visit.query, "success"), field(&visit.query, "error")) {
        ("true", _) => "/settings?done=google_connected#done",
        (_, "timeout") => "/settings?done=google_slow#done",
        _ => "/settings?done=google_failed#done",
    })
}

async fn person(visit: &Visit) -> Result<Uuid, Refusal> {
    let shown =
        visit.gateway.database.own_page(visit.session()?, "visitor", &Fields::new()).await?;
    shown["visitor"]["user_id"].as_str().and_then(|id| id.parse().ok()).ok_or(Refusal::NotFound)
}

async fn export(visit: &Visit) -> Result<Response, Refusal> {
    me::export_of(visit.gateway.clone(), person(visit).await?).await
}

async fn spreadsheet(visit: &Visit) -> Result<Response, Refusal> {
    let (reader, period) = (person(visit).await?, field(&visit.query, "period").to_owned());
    let write = |found: crate::database::Document| report::spreadsheet(&found.read()?);
    me::of_reports(visit.gateway.clone(), reader, Some(period), write).await
}
