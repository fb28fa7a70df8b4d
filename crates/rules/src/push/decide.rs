//! The decision at send time for one student's notification.

use chrono::TimeDelta;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::quiet::{Policy, Window};
use super::vars::{self, Clock, Vars};
use super::wording::{Tone, Voice};
use super::{Catalogue, Text};
use crate::text::cut;
use crate::{Instant, zone};

/// A waiting row of the log, with the student and the facts as they are now.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Candidate {
    pub user_id: Uuid,
    pub dedup_key: String,
    pub notification_type: String,
    pub urgent: bool,
    pub expires_at: Instant,
    /// What the push is about, such as `class:<id>`.
    pub subject: Option<String>,
    pub vars: Option<Vars>,
    pub facts: Option<Facts>,
    /// False if the student no longer exists.
    pub known: bool,
    pub full_name: Option<String>,
    pub tone: Option<String>,
    pub language: Option<String>,
    pub time_zone: Option<String>,
    pub time_format: Option<String>,
    /// Seconds after midnight, since Postgres's `time` also has a 24:00.
    pub quiet_start: Option<u32>,
    pub quiet_end: Option<u32>,
    /// The student's switch that forbids this push.
    pub switched_off: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facts {
    Vars(Vars),
    Superseded(String),
    Obsolete(String),
    Expired(String),
    SwitchedOff(String),
    BeforeCutover(String),
    /// Obsolete, and not to be looked at again.
    TaskFinished(String),
}

/// What became of a push: the values that `notification_log.outcome` allows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pending,
    Held,
    Sending,
    Accepted,
    NoDevice,
    SwitchedOff,
    QuietHours,
    Expired,
    Superseded,
    Obsolete,
    BeforeCutover,
    Capped,
    Failed,
}

/// Why a push is not sent, or not yet.
#[derive(Debug, PartialEq, Serialize)]
pub struct Withheld {
    pub outcome: Outcome,
    pub reason: String,
    /// When to decide again; none is final.
    pub due_at: Option<Instant>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub task_finished: bool,
}

impl Withheld {
    pub fn finally(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, reason: reason.into(), due_at: None, task_finished: false }
    }

    /// Held for `cause` until a time, or given up with `otherwise` if it expires before then.
    pub fn until(until: Instant, expires_at: Instant, cause: &str, otherwise: Outcome) -> Self {
        if until < expires_at {
            let reason = format!("held: {cause}");
            Self { outcome: Outcome::Held, reason, due_at: Some(until), task_finished: false }
        } else {
            Self::finally(otherwise, format!("{cause}, and it would have expired while held"))
        }
    }
}

/// Everything about a push but its recipients. Only equal content shares a call.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Content {
    #[serde(flatten)]
    pub text: Text,
    pub notification_type: String,
    /// `data.id`, without which the phone ignores a tap.
    pub data_id: String,
    pub subject: Option<String>,
    pub urgent: bool,
}

pub fn decide(
    candidate: &Candidate,
    catalogue: &Catalogue,
    default_zone: Tz,
    now: Instant,
) -> Result<Content, Withheld> {
    let name = candidate.notification_type.as_str();
    let stop = |outcome, reason: &str| Err(Withheld::finally(outcome, reason));
    if !candidate.known {
        return stop(Outcome::Obsolete, "there is no such student, or they were deleted");
    }
    let Some(kind) = catalogue.types.get(name) else {
        return stop(Outcome::Failed, &format!("unknown notification type \"{name}\""));
    };
    if !kind.enabled {
        return stop(Outcome::SwitchedOff, "this type is switched off for everyone");
    }
    if let Some(switch) = &candidate.switched_off {
        return stop(Outcome::SwitchedOff, &format!("the student has switched off {switch}"));
    }
    let mut vars = match &candidate.facts {
        None => Vars::new(),
        Some(Facts::Vars(vars)) => vars.clone(),
        Some(Facts::Superseded(reason)) => return stop(Outcome::Superseded, reason),
        Some(Facts::Obsolete(reason)) => return stop(Outcome::Obsolete, reason),
        Some(Facts::Expired(reason)) => return stop(Outcome::Expired, reason),
        Some(Facts::SwitchedOff(reason)) => return stop(Outcome::SwitchedOff, reason),
        Some(Facts::BeforeCutover(reason)) => return stop(Outcome::BeforeCutover, reason),
        Some(Facts::TaskFinished(reason)) => {
            return Err(Withheld {
                task_finished: true,
                ..Withheld::finally(Outcome::Obsolete, reason)
            });
        }
    };
    if candidate.expires_at <= now {
        return stop(Outcome::Expired, "it expired before it could be sent");
    }
    let zone = candidate
        .time_zone
        .as_deref()
        .and_then(|name| zone::parse(name).ok())
        .unwrap_or(default_zone);
    if kind.quiet_hours != Policy::Bypass
        && let (Some(start), Some(end)) = (candidate.quiet_start, candidate.quiet_end)
        && let window =
            Window::new(TimeDelta::seconds(start.into()), TimeDelta::seconds(end.into()))
        && let Some(until) = window.quiet_until(now, zone)
    {
        let (start, end) = (window.start.format("%H:%M"), window.end.format("%H:%M"));
        let cause = format!("quiet hours ({start} to {end}, {zone})");
        return match kind.quiet_hours {
            Policy::Hold => {
                Err(Withheld::until(until, candidate.expires_at, &cause, Outcome::QuietHours))
            }
            _ => stop(Outcome::QuietHours, &format!("dropped in {cause}")),
        };
    }

    vars.extend(candidate.vars.clone().unwrap_or_default());
    let twelve_hour =
        candidate.time_format.as_deref().is_none_or(|format| !format.trim().starts_with("24"));
    vars::prepare(&mut vars, Clock { zone, twelve_hour });
    // The caller's vars are shared by all recipients, so a name in them may be somebody else's.
    match candidate.full_name.as_deref().and_then(|name| name.split_whitespace().next()) {
        Some(first_name) => vars.insert("first_name".into(), first_name.into()),
        None => vars.remove("first_name"),
    };
    let voice = Voice {
        notification_type: name,
        tone: Tone::read(candidate.tone.as_deref()),
        language: candidate.language.as_deref(),
        seed: Some(&candidate.dedup_key),
    };
    let text = catalogue
        .wording
        .render(&voice, &vars)
        .map_err(|why| Withheld::finally(Outcome::Failed, why))?;
    let data_id = match ["id", "class_id", "task_id"].iter().find_map(|name| vars.get(*name)) {
        Some(Value::String(id)) => cut(id, 200),
        Some(Value::Number(id)) => id.to_string(),
        _ => name.to_owned(),
    };
    Ok(Content {
        text,
        notification_type: name.to_owned(),
        data_id,
        subject: candidate.subject.clone(),
        urgent: candidate.urgent,
    })
}
