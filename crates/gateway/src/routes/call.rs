//! Who is asking: a student with a token, or just a network address.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::timeout;
use uuid::Uuid;

use crate::refusal::Refusal;
use crate::state::Gateway;
use crate::{limits, paths};

/// A signed-in student's request, within their rate. The body is read only after that is known.
pub struct Call<T> {
    pub student: Uuid,
    pub body: T,
}

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Call<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self, Refusal> {
        let bearer: Authorization<Bearer> =
            request.headers().typed_get().ok_or(Refusal::NoToken)?;
        let student = gateway.tokens.student(bearer.token()).await?;
        let is_own_data = paths::ME.iter().any(|folder| request.uri().path().starts_with(folder));
        if is_own_data { &gateway.limits.me } else { &gateway.limits.student }.admit(student)?;

        let bytes = body(request, gateway).await?;
        let mut fields = fields(&bytes).map_err(bad_body)?;
        // The token alone says who the student is; naming someone else is refused, not ignored.
        if let Some(named) = fields.remove("user_id")
            && named.as_str().and_then(|id| id.parse().ok()) != Some(student)
        {
            return Err(Refusal::AnotherStudent);
        }
        Ok(Self { student, body: serde_json::from_value(Value::Object(fields)).map_err(bad_body)? })
    }
}

pub async fn body(request: Request, gateway: &Arc<Gateway>) -> Result<Bytes, Refusal> {
    let read = timeout(gateway.options.timeout, Bytes::from_request(request, gateway)).await;
    read.map_err(|_| Refusal::SlowBody)?.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Refusal::LargeBody,
        _ => Refusal::BadBody("The request's body did not arrive whole.".to_owned()),
    })
}

/// No body, `null` and a null field all mean "not given". Clients differ in the content type
/// that they send, so it is not looked at.
fn fields(body: &[u8]) -> serde_json::Result<Map<String, Value>> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    let mut fields = serde_json::from_slice::<Option<Map<_, _>>>(body)?.unwrap_or_default();
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

fn bad_body(error: serde_json::Error) -> Refusal {
    Refusal::BadBody(format!("The body is not the JSON object expected: {error}."))
}

/// Where a request without a token came from.
pub struct Network(pub IpAddr);

impl FromRequestParts<Arc<Gateway>> for Network {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Refusal> {
        let peer = parts.extensions.get::<SocketAddr>().ok_or(Refusal::Internal)?;
        Ok(Self(limits::network(peer.ip(), &parts.headers, gateway.options.proxy_hops)))
    }
}

/// Whether `text` could be a secret or a code at all. Nothing else is sent to the database.
pub fn is_opaque(text: &str) -> bool {
    (1..=2048).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}
