//! A signed-in student's own data. The token alone says whose, so no route takes a student's id.
//! `openapi.json` describes them, and `tests/gateway/me/` holds them to it.

use std::error::Error;
use std::sync::Arc;

use attendrix_rules::Instant;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router};
use chrono::{NaiveDate, SecondsFormat};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use super::call::Call;
use super::{feed, phone};
use crate::database::Document;
use crate::refusal::Refusal;
use crate::state::{Gateway, Shared};
use crate::{paths, turns};

const PAGE: i32 = 50;
const LARGEST_PAGE: i32 = 200;

/// A request whose body says nothing.
type Me = Call<IgnoredAny>;
type Answer = Result<Json<Value>, Refusal>;

pub fn routes() -> Router<Arc<Gateway>> {
    let description =
        async || ([(header::CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    let routes: [(&str, MethodRouter<_>); _] = [
        ("week", get(week)),
        ("inbox", get(inbox)),
        ("inbox/read", post(mark_read)),
        ("devices", account("devices").post(add_device)),
        ("devices/{id}", delete(remove_device)),
        ("email", account("email").put(choose_email)),
        ("feed", account("feed").post(create_feed).delete(revoke_feed)),
        ("calendar", account("calendar").post(phone::connect).delete(disconnect)),
        ("reports", get(reports)),
        ("reports/{period_key}", get(report)),
        ("export", get(export)),
        ("openapi.json", get(description)),
    ];
    let mut router = Router::new();
    for (path, methods) in routes {
        for folder in paths::ME {
            router = router.route(&format!("{folder}{path}"), methods.clone());
        }
    }
    router
}

fn account(part: &'static str) -> MethodRouter<Arc<Gateway>> {
    get(async move |State(gateway): Shared, me: Me| {
        gateway.database.account(me.student, part).await.map(Json)
    })
}

/// It is judged after the token, so that a stranger is only ever told to sign in.
fn given<T>(query: Result<Query<T>, QueryRejection>) -> Result<T, Refusal> {
    query.map(|Query(given)| given).map_err(|why| {
        let cause = why.source().map(ToString::to_string).unwrap_or_default();
        Refusal::BadBody(format!("A parameter is refused: {cause}."))
    })
}

#[derive(Deserialize)]
struct Week {
    day: Option<NaiveDate>,
}

async fn week(
    State(gateway): Shared,
    query: Result<Query<Week>, QueryRejection>,
    me: Me,
) -> Answer {
    gateway.database.week(me.student, given(query)?.day).await.map(Json)
}

#[derive(Deserialize)]
struct Page {
    before: Option<String>,
    limit: Option<i32>,
}

async fn inbox(
    State(gateway): Shared,
    query: Result<Query<Page>, QueryRejection>,
    me: Me,
) -> Answer {
    let Page { before, limit } = given(query)?;
    let limit = Some(limit.unwrap_or(PAGE)).filter(|limit| (1..=LARGEST_PAGE).contains(limit));
    let limit = limit
        .ok_or_else(|| Refusal::BadBody(format!("limit must be from 1 to {LARGEST_PAGE}.")))?;
    let before = before.filter(|text| !text.is_empty()).map(|text| {
        // An offset's plus sign that was not encoded arrives as a space.
        let read = text.parse::<Instant>().or_else(|_| text.replace(' ', "+").parse());
        read.map_err(|_| Refusal::BadBody("before must be the last page's next.".into()))
    });
    // One more shows whether there is another page.
    let found = gateway.database.inbox(me.student, before.transpose()?, limit + 1).await?;
    let Value::Array(mut items) = found else { return Err(Refusal::Internal) };
    let has_more = items.len() > limit as usize;
    items.truncate(limit as usize);
    let last = items.last().filter(|_| has_more).and_then(|entry| entry["at"].as_str());
    let next = last.and_then(|at| at.parse::<Instant>().ok());
    let next = next.map(|at| at.to_rfc3339_opts(SecondsFormat::Micros, true));
    Ok(Json(json!({ "items": items, "next": next })))
}

#[derive(Deserialize)]
struct Read {
    dedup_key: Option<String>,
    /// A key that is missing by mistake must not mark all, which cannot be undone.
    #[serde(default)]
    all: bool,
}

async fn mark_read(State(gateway): Shared, call: Call<Read>) -> Answer {
    if call.body.dedup_key.is_some() == call.body.all {
        return Err(Refusal::BadBody("Give either a dedup_key or \"all\": true.".into()));
    }
    let marked = gateway.database.mark_read(call.student, call.body.dedup_key.as_deref()).await?;
    Ok(Json(json!({ "marked": marked })))
}

#[derive(Deserialize)]
struct NewDevice {
    channel: String,
    address: Value,
}

async fn add_device(State(gateway): Shared, call: Call<NewDevice>) -> Answer {
    let NewDevice { channel, address } = call.body;
    Ok(Json(json!({ "id": gateway.database.add_device(call.student, &channel, address).await? })))
}

async fn remove_device(
    State(gateway): Shared,
    device: Result<Path<i64>, PathRejection>,
    me: Me,
) -> Answer {
    let Path(device) = device.map_err(|_| Refusal::NotFound)?;
    Ok(Json(json!({ "removed": gateway.database.remove_device(me.student, device).await? })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmailChoice {
    news: bool,
}

async fn choose_email(State(gateway): Shared, call: Call<EmailChoice>) -> Answer {
    gateway.database.set_news_email(call.student, call.body.news).await?;
    gateway.database.account(call.student, "email").await.map(Json)
}

async fn create_feed(State(gateway): Shared, me: Me) -> Answer {
    feed::create(&gateway, me.student).await
}

async fn revoke_feed(State(gateway): Shared, me: Me) -> Answer {
    Ok(Json(json!({ "revoked": gateway.database.revoke_feed(me.student).await? })))
}

async fn disconnect(
    State(gateway): Shared,
    query: Result<Query<phone::Disconnect>, QueryRejection>,
    me: Me,
) -> Answer {
    let remove_calendar = given(query)?.remove_calendar;
    let was_connected = gateway.database.disconnect(me.student, remove_calendar).await?;
    Ok(Json(json!({ "was_connected": was_connected })))
}

async fn reports(State(gateway): Shared, me: Me) -> Result<Response, Refusal> {
    let write =
        |list: Document| Ok(Json(json!({ "items": list.read::<Value>()? })).into_response());
    of_reports(gateway, me.student, None, write).await
}

async fn report(
    State(gateway): Shared,
    period: Result<Path<String>, PathRejection>,
    me: Me,
) -> Result<Response, Refusal> {
    let Path(period) = period.map_err(|_| Refusal::NotFound)?;
    of_reports(gateway, me.student, Some(period), as_it_is).await
}

pub async fn of_reports(
    gateway: Arc<Gateway>,
    student: Uuid,
    period: Option<String>,
    write: fn(Document) -> Result<Response, Refusal>,
) -> Result<Response, Refusal> {
    let read = move |gateway: Arc<Gateway>, by| async move {
        gateway.database.reports(student, period.as_deref(), by).await
    };
    turns::take(gateway, "a report", read, write).await
}

async fn export(State(gateway): Shared, me: Me) -> Result<Response, Refusal> {
    export_of(gateway, me.student).await
}

pub async fn export_of(gateway: Arc<Gateway>, student: Uuid) -> Result<Response, Refusal> {
    let read =
        move |gateway: Arc<Gateway>, by| async move { gateway.database.export(student, by).await };
    let whole = turns::take(gateway, "an export", read, as_it_is).await?;
    let download = [(header::CONTENT_DISPOSITION, "attachment; filename=\"attendrix.json\"")];
    Ok((download, whole).into_response())
}

fn as_it_is(document: Document) -> Result<Response, Refusal> {
    Ok(Json(document.read::<Box<RawValue>>()?).into_response())
}
