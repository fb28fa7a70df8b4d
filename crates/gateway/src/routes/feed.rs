//! A student's private iCalendar feed. Its address is its only credential.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::call::{Call, Network, is_opaque};
use crate::feeds::{self, Feed};
use crate::paths::FEEDS;
use crate::refusal::Refusal;
use crate::state::{Gateway, Shared};

#[derive(serde::Deserialize)]
pub struct Manage {
    #[serde(default)]
    revoke: bool,
}

pub async fn manage(State(gateway): Shared, call: Call<Manage>) -> Result<Json<Value>, Refusal> {
    if call.body.revoke {
        let revoked = gateway.database.revoke_feed(call.student).await?;
        return Ok(Json(json!({ "success": true, "revoked": revoked })));
    }
    create(&gateway, call.student).await
}

pub async fn create(gateway: &Gateway, student: Uuid) -> Result<Json<Value>, Refusal> {
    // Never the Host header: the caller writes it, and a proxy may have changed it.
    let base = gateway.options.public_url.as_ref().ok_or(Refusal::NoPublicUrl)?;
    Ok(Json(addresses(base, &gateway.database.create_feed(student).await?)))
}

pub fn addresses(base: &Url, secret: &str) -> Value {
    let url = format!("{}{FEEDS}{secret}.ics", base.as_str().trim_end_matches('/'));
    let webcal_url = url.replacen(base.scheme(), "webcal", 1);
    json!({ "url": url, "webcal_url": webcal_url })
}

pub async fn serve(
    State(gateway): Shared,
    Network(network): Network,
    file: Result<Path<String>, PathRejection>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let Path(file) = file.map_err(|_| Refusal::NotFound)?;
    let secret = file.strip_suffix(".ics").filter(|s| is_opaque(s)).ok_or(Refusal::NotFound)?;
    gateway.limits.feed_address.admit(network)?;
    gateway.limits.feed.admit(secret)?;

    let Feed { body, etag } = feeds::make(gateway, secret.to_owned()).await?;
    let parsed: ETag = etag.parse().map_err(|_| Refusal::Internal)?;
    // Always revalidated, so that no cache goes on serving a revoked feed.
    let caching = [(header::ETAG, etag.as_str()), (header::CACHE_CONTROL, "private, no-cache")];
    if request.typed_get::<IfNoneMatch>().is_some_and(|held| !held.precondition_passes(&parsed)) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Ok((caching, [(header::CONTENT_TYPE, "text/calendar; charset=utf-8")], body).into_response())
}
