//! Asks a team's own service to generate a summary.

use std::time::Duration;

use attendrix_rules::secrets::Secret;
use serde_json::Value;
use uuid::Uuid;

use crate::http::{Http, Request};
use crate::{CallError, Provider};

const NAME: &str = "the summary service";
const BUSY_PAUSE: Duration = Duration::from_secs(1);

pub struct SummaryService {
    pub http: Http,
    pub url: String,
    pub token: Option<Secret>,
}

impl Provider for SummaryService {
    const NAME: &'static str = "summary_service";
    /// An idempotency key and a body.
    type Request<'a> = (Uuid, &'a Value);
    /// The status of the reply.
    type Answer = u16;

    fn call(&self, (idempotency_key, body): (Uuid, &Value)) -> Result<u16, CallError> {
        let mut request = Request::post(&self.url)
            .header("content-type", "application/json")
            .header("idempotency-key", idempotency_key.to_string());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.expose()));
        }
        let reply = self.http.send(NAME, request, Some(body.to_string().as_bytes()))?;
        let secrets = Vec::from_iter(&self.token);
        match reply.status {
            status @ 200..=299 => Ok(status),
            // It is still working on an earlier request with this key.
            409 => Err(CallError::Busy(reply.describe(NAME, &secrets), BUSY_PAUSE)),
            _ => match reply.error(NAME, &secrets) {
                // Calls are months apart, so no other call would show whose fault a 500 is.
                CallError::Garbled(reason) => Err(CallError::Failed(reason)),
                error => Err(error),
            },
        }
    }
}
