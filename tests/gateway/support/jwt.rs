//! Supabase's tokens, made without the library that verifies them.

use chrono::Utc;
use data_encoding::BASE64URL_NOPAD;
use ring::hmac;
use serde_json::{Value, json};
use uuid::Uuid;

pub fn claims(student: Uuid) -> Value {
    let now = Utc::now().timestamp();
    json!({
        "iss": "https://auth.example.edu/auth/v1", "sub": student, "iat": now, "exp": now + 3600,
        "aud": "authenticated", "role": "authenticated",
    })
}

/// A project's `anon` or `service_role` key.
pub fn api_key(role: &str, secret: &str) -> String {
    let now = Utc::now().timestamp();
    sign(&json!({"iss": "supabase", "role": role, "iat": now, "exp": now + 3600}), secret)
}

pub fn sign(claims: &Value, secret: &str) -> String {
    let header = json!({"alg": "HS256", "typ": "JWT"});
    sign_with(&header, claims, &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
}

pub fn sign_with(header: &Value, claims: &Value, key: &hmac::Key) -> String {
    let message = unsigned(header, claims);
    format!("{message}.{}", BASE64URL_NOPAD.encode(hmac::sign(key, message.as_bytes()).as_ref()))
}

pub fn unsigned(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".")
}
