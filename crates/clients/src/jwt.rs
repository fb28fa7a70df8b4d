//! Writing a signed JWT.

use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};

pub fn signed(
    algorithm: &str,
    claims: &Value,
    sign: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
) -> Option<String> {
    let part = |value: &Value| BASE64URL_NOPAD.encode(value.to_string().as_bytes());
    let message = format!("{}.{}", part(&json!({"typ": "JWT", "alg": algorithm})), part(claims));
    Some(format!("{message}.{}", BASE64URL_NOPAD.encode(&sign(message.as_bytes())?)))
}
