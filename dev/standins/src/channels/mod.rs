//! FCM, a browser's push service and a receiver of webhooks. None shares code with the product.

mod fcm;
mod push_service;
mod receiver;

use std::time::SystemTime;

use data_encoding::BASE64URL_NOPAD;
pub use fcm::Fcm;
pub use push_service::PushService;
pub use receiver::Receiver;
use serde::Serialize;
use serde_json::Value;

/// A push as a device or the receiver got it.
#[derive(Clone, Debug, Serialize)]
pub struct Received {
    #[serde(skip)]
    pub arrived: SystemTime,
    pub channel: &'static str,
    /// Its token or endpoint. Empty for a webhook.
    pub device: String,
    pub kind: String,
    pub title: String,
    pub body: String,
    /// What a repeat has in common with the first.
    pub tag: String,
    pub data: Value,
}

/// A JWT that is in its form, and not yet verified.
struct Jwt<'a> {
    algorithm: String,
    claims: Value,
    signed: &'a [u8],
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    fn read(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice::<Value>(&base64url(part)?).ok();
        Some(Self {
            algorithm: json(header)?["alg"].as_str()?.to_owned(),
            claims: json(claims)?,
            signed: signed.as_bytes(),
            signature: base64url(signature)?,
        })
    }

    /// From now until the instant in a claim.
    fn seconds_until(&self, claim: &str) -> Option<i64> {
        Some(self.claims[claim].as_i64()? - chrono::Utc::now().timestamp())
    }
}

fn base64url(text: &str) -> Option<Vec<u8>> {
    BASE64URL_NOPAD.decode(text.as_bytes()).ok()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
