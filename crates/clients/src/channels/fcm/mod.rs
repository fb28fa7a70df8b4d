//! Firebase Cloud Messaging, HTTP v1: a request for each device.

mod account;

use std::sync::{Mutex, PoisonError};

use attendrix_rules::Instant;
use attendrix_rules::breaker::Health;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::device::{Address, Device};
use attendrix_rules::secrets::Secret;
use chrono::Utc;
use serde_json::{Value, json};

pub use self::account::ServiceAccount;
use super::devices::{Delivery, send_to_each};
use super::{Attempt, Channel, Parcel, data, fitted, tag, ttl};
use crate::CallError;
use crate::http::{Http, Reply, Request};

const NAME: &str = "FCM";
/// Of its 4,096 bytes, this leaves room for what it adds for each platform.
const MAX_TEXT_BYTES: usize = 3500;

pub struct Fcm {
    pub http: Http,
    pub url: String,
    pub account: ServiceAccount,
    pub small_icon: Option<String>,
    /// When it last took a push.
    pub worked_at: Mutex<Option<Instant>>,
}

impl Channel for Fcm {
    fn send(&self, Parcel { call, .. }: &Parcel, now: Instant) -> Attempt {
        let message = self.message(call, now);
        let send = |device: &Device| self.send_to(device, call, message.clone(), now);
        send_to_each(call, |_| None, |device| send(device).unwrap_or_else(Delivery::from))
    }
}

impl Fcm {
    /// All but its target.
    fn message(&self, call: &Call, now: Instant) -> Value {
        let (content, tag, ttl) = (&call.content, tag(call), ttl(call, now));
        let shown = fitted(&content.text.body, MAX_TEXT_BYTES, |body| {
            json!({"notification": {"title": content.text.title, "body": body}, "data": data(call)})
                .to_string()
        });
        let mut message: Value = serde_json::from_str(&shown).expect("it was just written");
        let by_urgency = |urgent, ordinary| if content.urgent { urgent } else { ordinary };
        // On a phone, an equal tag replaces the push before.
        let slot = if content.collapses { &content.notification_type } else { &tag };
        message["android"] = json!({
            "priority": by_urgency("HIGH", "NORMAL"),
            "ttl": format!("{ttl}s"),
            "notification": {"tag": slot},
        });
        if content.collapses {
            message["android"]["collapseKey"] = slot.as_str().into();
        }
        if let Some(icon) = &self.small_icon {
            message["android"]["notification"]["icon"] = icon.as_str().into();
        }
        message["apns"] = json!({
            "headers": {
                "apns-priority": by_urgency("10", "5"),
                "apns-expiration": (now.timestamp() + ttl).to_string(),
                "apns-collapse-id": slot,
            },
            "payload": {"aps": {
                "sound": "default",
                "interruption-level": by_urgency("time-sensitive", "active"),
            }},
        });
        message["webpush"] = json!({
            "headers": {"TTL": ttl.to_string(), "Urgency": by_urgency("high", "normal")},
            "notification": {"tag": tag},
        });
        message
    }

    fn send_to(
        &self,
        device: &Device,
        call: &Call,
        mut message: Value,
        now: Instant,
    ) -> Result<Delivery, CallError> {
        let (field, target) = match &device.address {
            Address::Token { token } => ("token", token),
            Address::Installation { fid } => ("fid", fid),
            Address::Subscription { .. } => {
                return Ok(Delivery::Unusable("it has no token".into()));
            }
        };
        message[field] = target.expose().into();
        let access = self.account.access_token(&self.http, now)?;
        let url = format!("{}/v1/projects/{}/messages:send", self.url, self.account.project);
        let request = Request::post(url)
            .header("authorization", format!("Bearer {}", access.expose()))
            .header("content-type", "application/json");
        let body = json!({"message": message}).to_string();
        let reply = self.http.send(NAME, request, Some(body.as_bytes()))?;
        self.read(&reply, (call, device), target, &access)
    }

    fn read(
        &self,
        reply: &Reply,
        sent: (&Call, &Device),
        target: &Secret,
        access: &Secret,
    ) -> Result<Delivery, CallError> {
        let describe = || reply.describe(NAME, &[target, access]);
        let worked_at = || self.worked_at.lock().unwrap_or_else(PoisonError::into_inner);
        let body: Value = reply.json().unwrap_or_default();
        let details = || body["error"]["details"].as_array().into_iter().flatten();
        let of_type =
            |name| details().find(|one| one["@type"].as_str().is_some_and(|it| it.ends_with(name)));
        let code = of_type("FcmError").and_then(|detail| detail["errorCode"].as_str());
        match (reply.status, code) {
            (200, _) if body["name"].is_string() => {
                *worked_at() = Some(Utc::now());
                Ok(Delivery::Accepted)
            }
            (_, Some("UNREGISTERED")) => Ok(Delivery::Dead(describe())),
            // A message that is too large has this code too, so only the words tell a bad token.
            (400, Some("INVALID_ARGUMENT")) if is_of_target(&body, of_type("BadRequest")) => {
                Ok(Delivery::Dead(describe()))
            }
            // The token is another project's, or Apple's key is missing. Other devices may work.
            (_, Some("SENDER_ID_MISMATCH" | "THIRD_PARTY_AUTH_ERROR")) => {
                Ok(Delivery::of_refusal(describe(), sent, *worked_at(), Health::Unknown))
            }
            (400, _) => Err(CallError::Rejected(describe())),
            (status, _) => {
                if status == 401 {
                    self.account.kept.forget(access);
                }
                Err(reply.error(NAME, &[target, access]))
            }
        }
    }
}

fn is_of_target(body: &Value, bad_request: Option<&Value>) -> bool {
    match bad_request.and_then(|detail| detail["fieldViolations"].as_array()) {
        Some(violations) if !violations.is_empty() => violations
            .iter()
            .all(|one| matches!(one["field"].as_str(), Some("message.token" | "message.fid"))),
        _ => body["error"]["message"].as_str().is_some_and(|words| {
            let words = words.to_lowercase();
            words.contains("registration token") || words.contains("installation id")
        }),
    }
}
