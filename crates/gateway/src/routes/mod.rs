//! The routes, and what wraps all of them.

pub mod call;
mod callback;
pub mod feed;
pub mod me;
mod phone;
pub mod report;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::time::timeout;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use tower_http::set_header::SetResponseHeaderLayer;
use tracing::info;

use crate::pages;
use crate::paths::{AUTH, DISCONNECT, FEEDS, HEALTH, MANAGE_FEED, REPORTS, SYNC, UNSUBSCRIBE};
use crate::refusal::{Reason, Refusal};
use crate::state::{Gateway, Shared};

const MAX_BODY_BYTES: usize = 16 * 1024;

pub fn public(gateway: &Arc<Gateway>) -> Router {
    let unless_set =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    Router::new()
        .route(AUTH, post(phone::connect))
        .route(SYNC, post(phone::sync_now))
        .route(DISCONNECT, post(phone::disconnect))
        .route(MANAGE_FEED, post(feed::manage))
        .route(&gateway.options.callback_path, get(callback::land))
        .route(&format!("{FEEDS}{{file}}"), get(feed::serve))
        .route(REPORTS, get(report::not_whole))
        .route(UNSUBSCRIBE, get(report::not_whole))
        .route(&format!("{REPORTS}{{*file}}"), get(report::serve).post(report::choose_email))
        .route(
            &format!("{UNSUBSCRIBE}{{*secret}}"),
            get(report::offer_to_unsubscribe).post(report::unsubscribe),
        )
        .route(
            &format!("{UNSUBSCRIBE}news/{{*secret}}"),
            get(report::news_subscription).post(report::news_subscription),
        )
        .merge(me::routes())
        .route(HEALTH, get(health))
        .fallback(pages::not_found)
        .method_not_allowed_fallback(async || Refusal::WrongMethod)
        .layer(cors(&gateway.options.origins))
        .merge(pages::routes(gateway))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(unless_set(header::CACHE_CONTROL, "no-store"))
        .layer(unless_set(header::REFERRER_POLICY, "no-referrer"))
        .layer(unless_set(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(middleware::from_fn(log))
        .with_state(gateway.clone())
}

pub fn metrics(gateway: &Arc<Gateway>) -> Router {
    let scrape = async |State(gateway): Shared| {
        let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
        gateway.database.metrics().await.map(|text| (kind, text)).into_response()
    };
    Router::new().route("/metrics", get(scrape)).with_state(gateway.clone())
}

async fn health(State(gateway): Shared) -> Result<Json<Value>, Refusal> {
    match timeout(gateway.options.timeout, gateway.database.check()).await {
        Ok(Ok(())) => Ok(Json(json!({ "status": "ok" }))),
        _ => Err(Refusal::Unavailable),
    }
}

fn cors(origins: &[String]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().filter_map(|origin| origin.parse().ok())))
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        // Supabase's clients add headers from one release to the next.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER])
        .max_age(Duration::from_secs(3600))
}

/// Logs the route's pattern and never the address, which may hold a code or a secret.
async fn log(route: Option<MatchedPath>, request: Request, next: Next) -> Response {
    let (method, began) = (request.method().clone(), Instant::now());
    let response = next.run(request).await;
    let route = route.as_ref().map_or("(no route)", MatchedPath::as_str);
    if route != HEALTH {
        let (status, took) = (response.status().as_u16(), began.elapsed().as_millis());
        match response.extensions().get() {
            Some(Reason(why)) => info!("{method} {route} {status} {took} ms: {why}"),
            None => info!("{method} {route} {status} {took} ms"),
        }
    }
    response
}
