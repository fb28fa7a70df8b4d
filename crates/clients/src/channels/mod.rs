//! The ways by which a push reaches a student. `ChannelKind` of the rules says how each groups
//! its recipients.

mod devices;
mod email;
pub mod fcm;
pub mod onesignal;
pub mod web_push;
pub mod webhook;

use std::collections::HashMap;

use attendrix_report::NewsMail;
use attendrix_rules::Instant;
use attendrix_rules::breaker::Health;
use attendrix_rules::push::batch::Call;
use attendrix_rules::retry::Failure;
use attendrix_rules::text::cut;
use serde::Serialize;
use uuid::Uuid;

use crate::CallError;

/// Four weeks: the least of what OneSignal, FCM and the push services keep a message for.
const MAX_TTL_SECONDS: i64 = 2_419_200;

pub trait Channel: Send + Sync {
    /// Makes one attempt at a frozen call, and reads the answer.
    fn send(&self, parcel: &Parcel, now: Instant) -> Attempt;
}

/// A call, with what is fetched for each attempt and never stored with it.
pub struct Parcel {
    pub call: Call,
    /// Only the channel `email` has it.
    pub mail: Option<Box<NewsMail>>,
}

/// An attempt has both a receipt and a failure if some devices must be tried again.
pub struct Attempt {
    pub receipt: Option<Receipt>,
    pub failure: Option<Failure>,
    pub health: Health,
}

/// What a channel did with a call.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Receipt {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub onesignal_id: Option<String>,
    /// Follows "accepted by …" in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// The recipients for whom it has no live address, and what more is known of that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip)]
    pub reached_devices: Vec<i64>,
    #[serde(skip)]
    pub dead_devices: Vec<i64>,
    /// The devices that have begun to refuse pushes, and why, or have ceased to.
    #[serde(skip)]
    pub refusals: HashMap<i64, Option<String>>,
}

impl Receipt {
    /// For a call that has no address left to try. An earlier attempt may have reached one.
    pub fn of_no_address(call: &Call, cause: Option<String>) -> Self {
        let unreached = call.user_ids.iter().filter(|_| call.reached_devices.is_empty());
        Self { unreached: unreached.copied().collect(), cause, ..Self::default() }
    }
}

impl From<Result<Receipt, CallError>> for Attempt {
    fn from(result: Result<Receipt, CallError>) -> Self {
        Self {
            failure: result.as_ref().err().map(CallError::failure),
            health: result.as_ref().err().map_or(Health::Up, CallError::health),
            receipt: result.ok(),
        }
    }
}

/// Counted from this attempt, so that a retried push does not outlive its subject.
fn ttl(call: &Call, now: Instant) -> i64 {
    (call.expires_at - now).num_seconds().clamp(1, MAX_TTL_SECONDS)
}

/// The same on every attempt, so that a repeat replaces the first on the screen.
fn tag(call: &Call) -> String {
    call.idempotency_key.simple().to_string()
}

/// What an app needs to open the right thing, and to mark the push as read.
fn data(call: &Call) -> serde_json::Value {
    let mut data = serde_json::json!({
        "type": call.content.notification_type,
        "id": call.content.data_id,
        "dedup_key": call.dedup_keys[0],
    });
    if let Some(link) = &call.content.text.deep_link {
        data["deep_link"] = link.as_str().into();
    }
    data
}

/// What `write` makes of the body, which is cut until that fits. JSON can double a text's length.
fn fitted(body: &str, bytes: usize, write: impl Fn(&str) -> String) -> String {
    let mut room = body.len();
    loop {
        let written = write(&cut(body, room));
        if written.len() <= bytes || room == 0 {
            return written;
        }
        room = room.saturating_sub((written.len() - bytes).div_ceil(2));
    }
}
