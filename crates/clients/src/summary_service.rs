//! Asks a team's own service to generate a summary.

use attendrix_rules::secrets::Secret;
use serde_json::Value;
use uuid::Uuid;

use crate::Trouble;
use crate::http::{Http, Request};

const NAME: &str = "the summary service";

pub struct SummaryService {
    pub http: Http,
    pub url: String,
    pub token: Option<Secret>,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Generated {
        status: u16,
    },
    /// The service is still working on an earlier request with this key.
    Busy(String),
    /// The service is up, and failed on this summary.
    Failed(String),
}

impl SummaryService {
    pub fn generate(&self, idempotency_key: Uuid, body: &Value) -> Result<Answer, Trouble> {
        let mut request = Request::post(&self.url)
            .header("content-type", "application/json")
            .header("idempotency-key", idempotency_key.to_string());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.expose()));
        }
        let reply = self.http.send(NAME, request, Some(body.to_string().as_bytes()))?;
        let secrets = Vec::from_iter(&self.token);
        match reply.status {
            status @ 200..=299 => Ok(Answer::Generated { status }),
            409 => Ok(Answer::Busy(reply.describe(NAME, &secrets))),
            _ => match reply.trouble(NAME, &secrets) {
                // Calls are months apart, so no other call would show whose fault a 500 is.
                Trouble::Garbled(reason) => Ok(Answer::Failed(reason)),
                trouble => Err(trouble),
            },
        }
    }
}
