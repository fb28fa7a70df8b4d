//! The three functions that the app invokes.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::call::Call;
use crate::landing;
use crate::refusal::Refusal;
use crate::state::Shared;

#[derive(Deserialize)]
pub struct Connect {
    redirect_uri: Option<String>,
}

#[derive(Deserialize)]
pub struct Disconnect {
    #[serde(default)]
    pub remove_calendar: bool,
}

pub async fn connect(State(gateway): Shared, call: Call<Connect>) -> Result<Json<Value>, Refusal> {
    let landing = call.body.redirect_uri.as_deref().unwrap_or(landing::APP);
    if !gateway.landings.allows(landing) {
        return Err(Refusal::ForeignLanding);
    }
    let url = gateway.database.begin_connect(call.student, landing).await?;
    Ok(Json(json!({ "authorization_url": url })))
}

pub async fn sync_now(
    State(gateway): Shared,
    call: Call<IgnoredAny>,
) -> Result<Json<Value>, Refusal> {
    let queued = gateway.database.sync_now(call.student).await?;
    Ok(Json(json!({ "success": true, "queued": queued })))
}

pub async fn disconnect(
    State(gateway): Shared,
    call: Call<Disconnect>,
) -> Result<Json<Value>, Refusal> {
    let was_connected =
        gateway.database.disconnect(call.student, call.body.remove_calendar).await?;
    Ok(Json(json!({ "success": true, "was_connected": was_connected })))
}
