//! Creates a push at OneSignal.

use std::collections::HashSet;

use attendrix_rules::Instant;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::decide::Content;
use attendrix_rules::push::wording::{MAX_BODY_BYTES, MAX_TITLE_BYTES};
use attendrix_rules::secrets::Secret;
use attendrix_rules::text::{cut, one_line};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Attempt, Channel, Parcel, Receipt, ttl};
use crate::CallError;
use crate::http::{Http, Reply, Request};

const NAME: &str = "OneSignal";
const SKIPPED: &str =
    "OneSignal skipped one of this student's, though another may have been reached";

pub struct OneSignal {
    pub http: Http,
    pub url: String,
    pub app_id: Uuid,
    pub api_key: Secret,
    pub small_icon: Option<String>,
    pub android_channel_id: Option<String>,
}

impl Channel for OneSignal {
    fn send(&self, Parcel { call, .. }: &Parcel, now: Instant) -> Attempt {
        let request = Request::post(format!("{}/notifications", self.url))
            .header("authorization", format!("Key {}", self.api_key.expose()))
            .header("content-type", "application/json");
        let body = self.body(call, now).to_string();
        let reply = self.http.send(NAME, request, Some(body.as_bytes()));
        reply.and_then(|reply| self.read(call, &reply)).into()
    }
}

impl OneSignal {
    fn body(&self, call: &Call, now: Instant) -> Value {
        let content = &call.content;
        let recipients: Vec<_> = call.user_ids.iter().map(|id| call.external_id(*id)).collect();
        let mut body = json!({
            "app_id": self.app_id,
            "idempotency_key": call.idempotency_key,
            "target_channel": "push",
            "include_aliases": {"external_id": recipients},
            "contents": {"en": literal(&content.text.body, MAX_BODY_BYTES)},
            "data": {"type": content.notification_type, "id": content.data_id},
            "ttl": ttl(call, now),
            "priority": if content.urgent { 10 } else { 5 },
            "ios_interruption_level": if content.urgent { "time_sensitive" } else { "active" },
        });
        if !content.text.title.is_empty() {
            body["headings"] = json!({"en": literal(&content.text.title, MAX_TITLE_BYTES)});
        }
        let link = content
            .text
            .deep_link
            .as_ref()
            .map(|link| link.replace('{', "%7B").replace('}', "%7D"));
        let optional = [
            ("app_url", &link),
            ("collapse_id", &collapse_id(content)),
            ("small_icon", &self.small_icon),
            ("android_channel_id", &self.android_channel_id),
        ];
        for (field, value) in optional {
            if let Some(value) = value {
                body[field] = value.as_str().into();
            }
        }
        body
    }

    fn read(&self, call: &Call, reply: &Reply) -> Result<Receipt, CallError> {
        let describe = || reply.describe(NAME, &[&self.api_key]);
        match (reply.status, reply.json::<Value>()) {
            (200, Some(body)) => match body["id"].as_str().filter(|id| !id.is_empty()) {
                Some(id) => {
                    let errors = &body["errors"];
                    let listed = (errors["invalid_aliases"]["external_id"].as_array())
                        .or(errors["invalid_external_user_ids"].as_array())
                        // A message was created, so its only recipient has a subscribed device.
                        .filter(|_| call.user_ids.len() > 1);
                    let listed: HashSet<&str> =
                        listed.into_iter().flatten().filter_map(Value::as_str).collect();
                    let unsubscribed = call.user_ids.iter().copied().filter(|student| {
                        !listed.is_empty() && listed.contains(call.external_id(*student).as_str())
                    });
                    let unknown = (!errors.is_null() && !is_of_devices(errors))
                        .then(|| one_line(&self.api_key.blank_in(&errors.to_string())));
                    Ok(Receipt {
                        onesignal_id: Some(one_line(id)),
                        remark: unknown.map(|errors| format!(", which also said: {errors}")),
                        unreached: unsubscribed.collect(),
                        cause: (!listed.is_empty()).then(|| SKIPPED.into()),
                        ..Receipt::default()
                    })
                }
                None if is_of_devices(&body["errors"]) => Ok(Receipt::of_no_address(call, None)),
                // It may be about this push, or about the account, as when its plan has run out.
                None => Err(CallError::Garbled(describe())),
            },
            (400 | 413 | 422, _) => {
                // These are faults of the set-up: every push would fail until someone fixes it.
                let reason = describe();
                let of_set_up = ["android_channel_id", "app_id", "Authorization"]
                    .iter()
                    .any(|word| reason.contains(word));
                Err(if of_set_up {
                    CallError::Refused(reason)
                } else {
                    CallError::Rejected(reason)
                })
            }
            // The same key is being worked on; asking again later gets its result.
            (409, _) => Err(CallError::Outage(describe())),
            _ => Err(reply.error(NAME, &[&self.api_key])),
        }
    }
}

/// Whether the errors of a 200 say that devices are not subscribed, and nothing else.
fn is_of_devices(errors: &Value) -> bool {
    const LISTS: [&str; 3] = ["invalid_aliases", "invalid_external_user_ids", "invalid_player_ids"];
    match errors {
        Value::Array(texts) => texts == &["All included players are not subscribed"],
        Value::Object(lists) => {
            !lists.is_empty() && lists.keys().all(|name| LISTS.contains(&name.as_str()))
        }
        _ => false,
    }
}

/// OneSignal evaluates Liquid in a push's text, and has no switch for it. A zero-width space after
/// the opening brace keeps `{{` and `{%` as the reader's text. That can make it four times as
/// long, so it is cut again.
fn literal(text: &str, bytes: usize) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, '{' | '%') && out.ends_with('{') {
            out.push('\u{200b}');
        }
        out.push(character);
    }
    cut(&out, bytes)
}

/// A push with a collapse id replaces the last one that had it. For a phone that is offline, Google
/// keeps only four such ids, but a hundred pushes that have none.
fn collapse_id(content: &Content) -> Option<String> {
    content.collapses.then(|| content.notification_type.clone())
}
