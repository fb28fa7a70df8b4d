//! A request against OneSignal's OpenAPI document.

use attendrix_standins::RecordedRequest;
use serde_json::Value;

use attendrix_tests::schema::{self, Verdict, require};

pub fn check(document: &Value, request: &RecordedRequest) -> Verdict {
    let operation = &document["paths"][&request.path][request.method.to_lowercase()];
    let body = &operation["requestBody"]["content"][&request.headers["content-type"]]["schema"];
    require(body.is_object() && request.query.is_empty(), "no such operation")?;
    schema::check(document, body, &request.body, "body")
}
