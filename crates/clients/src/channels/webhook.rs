//! Standard Webhooks 1.0, with `v1` signatures, to one receiver of the college's.

use attendrix_rules::Instant;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::device::key_bytes;
use attendrix_rules::push::greeting;
use attendrix_rules::secrets::Secret;
use data_encoding::BASE64;
use ring::hmac;
use serde_json::{Value, json};

use super::{Attempt, Channel, Parcel, Receipt};
use crate::CallError;
use crate::http::{Http, Request};

const NAME: &str = "the webhook's receiver";

pub struct Webhook {
    pub http: Http,
    pub url: String,
    /// Two while a secret is being replaced.
    pub keys: Vec<SigningKey>,
}

pub struct SigningKey(hmac::Key);

impl SigningKey {
    pub fn parse(secret: &Secret) -> Result<Self, &'static str> {
        let text = secret.expose();
        key_bytes(text.strip_prefix("whsec_").unwrap_or(text))
            .filter(|bytes| (24..=64).contains(&bytes.len()))
            .map(|bytes| Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            .ok_or("must be whsec_ and the base64 of 24 to 64 bytes")
    }

    fn sign(&self, id: &str, timestamp: i64, body: &str) -> String {
        let signature = hmac::sign(&self.0, format!("{id}.{timestamp}.{body}").as_bytes());
        format!("v1,{}", BASE64.encode(signature.as_ref()))
    }
}

impl Channel for Webhook {
    fn send(&self, Parcel { call, .. }: &Parcel, now: Instant) -> Attempt {
        let (id, body) = (format!("msg_{}", super::tag(call)), body(call).to_string());
        let signatures = self.keys.iter().map(|key| key.sign(&id, now.timestamp(), &body));
        let request = Request::post(&self.url)
            .header("content-type", "application/json")
            .header("webhook-timestamp", now.timestamp())
            .header("webhook-signature", signatures.collect::<Vec<_>>().join(" "))
            .header("webhook-id", id);
        let reply = self.http.send(NAME, request, Some(body.as_bytes()));
        let answer = reply.and_then(|reply| match reply.status {
            200..=299 => Ok(Receipt::default()),
            // It wants no more from us, which only a person can settle.
            410 => Err(CallError::Refused(reply.describe(NAME, &[]))),
            // A 400 is also what many receivers say of a signature that they cannot verify.
            _ => Err(reply.error(NAME, &[])),
        });
        answer.into()
    }
}

fn body(call: &Call) -> Value {
    let content = &call.content;
    let mut data = content.vars.clone().unwrap_or_default();
    let first_name = call.addresses.full_name.as_deref().and_then(greeting::first_name);
    data.extend(first_name.map(|name| ("first_name".to_owned(), name.into())));
    for (name, value) in [
        ("user_id", json!(call.user_ids[0])),
        ("dedup_key", json!(call.dedup_keys[0])),
        ("title", json!(content.text.title)),
        ("body", json!(content.text.body)),
        ("deep_link", json!(content.text.deep_link)),
    ] {
        if let Some(variable) = data.insert(name.into(), value) {
            data.insert(format!("var_{name}"), variable);
        }
    }
    let timestamp = call.frozen_at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    json!({"type": content.notification_type, "timestamp": timestamp, "data": data})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specifications_example_is_signed_alike() {
        let key =
            SigningKey::parse(&Secret::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")).unwrap();
        assert_eq!(
            key.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }
}
