//! The formats of queue messages. `docs/messages.md` describes them for users.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

pub const MAX_RECIPIENTS: usize = 200_000;
pub const MAX_VARS_BYTES: usize = 4096;
pub const MAX_DEDUP_KEY_BYTES: usize = 200;

/// Reads a message of format version 1, which is also what a message without `v` is taken for.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_value(Value::Object(fields(json)?)).map_err(unreadable)
}

fn fields(json: &str) -> Result<Map<String, Value>, String> {
    let Value::Object(mut fields) = serde_json::from_str(json).map_err(unreadable)? else {
        return Err("the message cannot be parsed: it is not a JSON object".into());
    };
    match fields.remove("v") {
        Some(version) if version != 1 => {
            Err(format!("the message has format version {version}; only 1 is known"))
        }
        _ => Ok(fields),
    }
}

fn unreadable(error: serde_json::Error) -> String {
    format!("the message cannot be parsed: {error}")
}

/// A message on `notification_queue`, as `notify` sends it.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PushMessage {
    pub user_ids: Vec<Uuid>,
    pub notification_type: String,
    pub vars: Option<Map<String, Value>>,
    pub dedup_key: Option<String>,
}

impl PushMessage {
    pub fn parse(json: &str) -> Result<Self, String> {
        let mut message: Self = parse(json)?;
        message.notification_type = message.notification_type.trim().to_lowercase();
        message.check().map(|()| message)
    }

    fn check(&self) -> Result<(), String> {
        let key = self.dedup_key.as_deref().unwrap_or_default();
        let vars_bytes = serde_json::to_vec(&self.vars).map_or(0, |json| json.len());
        if key.trim().is_empty() {
            Err("dedup_key is missing".into())
        } else if key.len() > MAX_DEDUP_KEY_BYTES {
            Err(format!(
                "dedup_key is too long: {} bytes, and the limit is {MAX_DEDUP_KEY_BYTES}",
                key.len()
            ))
        } else if vars_bytes > MAX_VARS_BYTES {
            Err(format!("vars is too large: {vars_bytes} bytes, and the limit is {MAX_VARS_BYTES}"))
        } else if self.user_ids.len() > MAX_RECIPIENTS {
            Err(format!(
                "user_ids is too long: {} ids, and the limit is {MAX_RECIPIENTS}",
                self.user_ids.len()
            ))
        } else {
            Ok(())
        }
    }
}

/// A message on `gcal_sync_queue`, about all students who match any of its fields.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audience {
    pub user_ids: Vec<Uuid>,
    /// Pairs of a course id and a lab group; no group means the whole course.
    pub groups: Vec<(String, Option<String>)>,
    pub course_codes: Vec<String>,
    pub everyone: bool,
    /// Also ask Google what was changed by hand.
    #[serde(skip_deserializing)]
    pub repair: bool,
}

/// The form for one student, which alone can ask for a repair.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OneStudent {
    user_id: Uuid,
    #[serde(default)]
    repair: bool,
}

impl Audience {
    pub fn parse(json: &str) -> Result<Self, String> {
        let fields = Value::Object(fields(json)?);
        if fields.get("user_id").is_some() {
            let OneStudent { user_id, repair } =
                serde_json::from_value(fields).map_err(unreadable)?;
            return Ok(Self { user_ids: vec![user_id], repair, ..Self::default() });
        }
        Some(serde_json::from_value(fields).map_err(unreadable)?)
            .filter(|audience| *audience != Self::default())
            .ok_or_else(|| "the message cannot be parsed: it names no student".into())
    }
}
