//! The formats of queue messages. `docs/messages.md` describes them for users.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::Instant;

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

/// A message on `notification_queue`.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum PushMessage {
    Notice(Notice),
    ClassChanges(ClassChanges),
    PublishedTasks(PublishedTasks),
}

impl PushMessage {
    pub fn parse(json: &str) -> Result<Self, String> {
        let fields = Value::Object(fields(json)?);
        if fields.get("class_changes").is_some() {
            serde_json::from_value(fields).map(Self::ClassChanges).map_err(unreadable)
        } else if fields.get("published_tasks").is_some() {
            serde_json::from_value(fields).map(Self::PublishedTasks).map_err(unreadable)
        } else {
            let mut notice: Notice = serde_json::from_value(fields).map_err(unreadable)?;
            notice.notification_type = notice.notification_type.trim().to_lowercase();
            notice.check().map(|()| Self::Notice(notice))
        }
    }
}

/// What `notify` sends.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Notice {
    pub user_ids: Vec<Uuid>,
    pub notification_type: String,
    pub vars: Option<Map<String, Value>>,
    pub dedup_key: Option<String>,
}

impl Notice {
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

/// What happened to future classes, as the triggers of 0.1.0 reported it.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ClassChanges {
    /// Orders changes to the same class.
    pub change: i64,
    pub class_changes: std::collections::BTreeMap<Uuid, ClassChange>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassChange {
    Cancelled,
    Restored,
    Moved,
    Added,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PublishedTasks {
    pub published_tasks: Vec<Uuid>,
}

/// A message on `gcal_sync_queue` about one student.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StudentSync {
    pub user_id: Uuid,
    /// Also ask Google what was changed by hand.
    #[serde(default)]
    pub repair: bool,
    /// The start of the first event still to be written; the queue is read in this order.
    pub next: Option<Instant>,
}

/// A message on `gcal_sync_queue` about many students: all who match any of its fields.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Audience {
    pub user_ids: Vec<Uuid>,
    /// Pairs of a course id and a lab group; no group means the whole course.
    pub groups: Vec<(String, Option<String>)>,
    pub course_codes: Vec<String>,
    pub everyone: bool,
}

impl Audience {
    pub fn parse(json: &str) -> Result<Self, String> {
        Some(parse(json)?)
            .filter(|audience| *audience != Self::default())
            .ok_or_else(|| "the message cannot be parsed: it names no student".into())
    }
}
