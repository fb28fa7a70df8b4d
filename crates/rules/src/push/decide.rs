//! The decision at send time for one student's notification.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::quiet::{Policy, Window};
use super::vars::{self, Clock, Vars};
use super::wording::{Tone, Voice};
use super::{Catalogue, Text, greeting};
use crate::Instant;
use crate::text::cut;
use crate::zone::Zone;

/// How soon a push is decided again after the app could not say.
const ASK_AGAIN: TimeDelta = TimeDelta::seconds(20);

/// A waiting row of the log, with the student and the facts as they are now.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Candidate {
    pub user_id: Uuid,
    pub dedup_key: String,
    pub notification_type: String,
    pub urgent: bool,
    /// It is urgent, but of nothing within the hour.
    #[serde(skip)]
    pub can_wait: bool,
    /// The lists of the changes that its news stands for, named or only counted.
    #[serde(skip)]
    pub change_lists: Vec<Uuid>,
    pub expires_at: Instant,
    pub before_cutover: bool,
    /// What the push is about, such as `class:<id>`.
    pub subject: Option<String>,
    pub vars: Option<Vars>,
    pub facts: Option<Facts>,
    /// False if the student no longer exists.
    pub known: bool,
    /// What OneSignal knows the student by, if not by `user_id`.
    pub external_id: Option<String>,
    pub full_name: Option<String>,
    pub tone: Option<String>,
    pub is_teacher: bool,
    pub language: Option<String>,
    pub time_zone: Option<String>,
    pub time_format: Option<String>,
    /// Seconds after midnight, since Postgres's `time` also has a 24:00.
    pub quiet_start: Option<u32>,
    pub quiet_end: Option<u32>,
    /// Why one of the student's switches stops this push.
    pub switch: Option<Facts>,
}

impl Candidate {
    pub fn is_news(&self) -> bool {
        matches!(self.facts, Some(Facts::News))
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Facts {
    Vars(Vars),
    Superseded(String),
    Obsolete(String),
    Expired(String),
    SwitchedOff(String),
    /// Obsolete, and not to be looked at again.
    TaskFinished(String),
    /// The app cannot say at present whether the push is wanted.
    Unknown(String),
    /// `news::word` makes one of the others of it.
    News,
    Later {
        until: Instant,
        cause: String,
    },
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
    /// The same, if it is quiet hours that hold it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_until: Option<Instant>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub task_finished: bool,
    /// For the inbox, the words of a push that was worth telling and found no moment.
    #[serde(flatten)]
    pub text: Option<Box<Text>>,
}

impl Withheld {
    pub fn finally(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            reason: reason.into(),
            due_at: None,
            quiet_until: None,
            task_finished: false,
            text: None,
        }
    }

    /// Held for `cause` until a time, or given up with `otherwise` if it expires before then.
    pub fn until(until: Instant, expires_at: Instant, cause: &str, otherwise: Outcome) -> Self {
        if until < expires_at {
            Self { due_at: Some(until), ..Self::finally(Outcome::Held, format!("held: {cause}")) }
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
    /// On the phone it replaces the last push of its type.
    pub collapses: bool,
    /// What it was worded from, but for the student's name. Kept only where a webhook may take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vars: Option<Vars>,
}

/// Whether the push is to go now, whatever its words. Gives its facts and the student's zone.
pub fn admit<'a>(
    candidate: &'a Candidate,
    catalogue: &Catalogue,
    default_zone: Zone,
    now: Instant,
) -> Result<(Option<&'a Vars>, Zone), Withheld> {
    let name = candidate.notification_type.as_str();
    let stop = |outcome, reason: &str| Err(Withheld::finally(outcome, reason));
    if !candidate.known && candidate.facts.is_none() {
        return stop(Outcome::Obsolete, "there is no such student, or they were deleted");
    }
    let kind = catalogue.types.get(name);
    if kind.is_some_and(|kind| !kind.enabled) {
        return stop(Outcome::SwitchedOff, "this type is switched off for everyone");
    }
    let hold = |until, cause: &str| {
        Err(Withheld::until(until, candidate.expires_at, cause, Outcome::Expired))
    };
    if candidate.before_cutover && !matches!(candidate.switch, Some(Facts::SwitchedOff(_))) {
        return stop(Outcome::BeforeCutover, "it was due before the cut-over");
    }
    let vars = match candidate.switch.as_ref().or(candidate.facts.as_ref()) {
        None => None,
        Some(Facts::Vars(vars)) => Some(vars),
        Some(Facts::Superseded(reason)) => return stop(Outcome::Superseded, reason),
        Some(Facts::Obsolete(reason)) => return stop(Outcome::Obsolete, reason),
        Some(Facts::Expired(reason)) => return stop(Outcome::Expired, reason),
        Some(Facts::SwitchedOff(reason)) => return stop(Outcome::SwitchedOff, reason),
        Some(Facts::Unknown(cause)) => return hold(now + ASK_AGAIN, cause),
        Some(Facts::Later { until, cause }) => return hold(*until, cause),
        Some(Facts::News) => return stop(Outcome::Failed, "its news was not worded"),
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
    let zone = default_zone.unless_named(candidate.time_zone.as_deref());
    let policy = kind.map_or(Policy::Hold, |kind| kind.quiet_hours);
    if policy != Policy::Bypass
        && let (Some(start), Some(end)) = (candidate.quiet_start, candidate.quiet_end)
        && let window =
            Window::new(TimeDelta::seconds(start.into()), TimeDelta::seconds(end.into()))
        && let Some(until) = window.quiet_until(now, zone)
    {
        let (start, end) = (window.start.format("%H:%M"), window.end.format("%H:%M"));
        let cause = format!("quiet hours ({start} to {end}, {zone})");
        return match policy {
            Policy::Hold => {
                let why = Withheld::until(until, candidate.expires_at, &cause, Outcome::QuietHours);
                Err(Withheld { quiet_until: why.due_at, ..why })
            }
            _ => stop(Outcome::QuietHours, &format!("dropped in {cause}")),
        };
    }
    Ok((vars, zone))
}

pub fn decide(
    candidate: &Candidate,
    catalogue: &Catalogue,
    default_zone: Zone,
    now: Instant,
) -> Result<Content, Withheld> {
    Draft::of(candidate, admit(candidate, catalogue, default_zone, now)?, catalogue).word(catalogue)
}

/// All that a push's content is made from, so equal drafts need to be worded only once.
#[derive(PartialEq)]
pub struct Draft<'a> {
    /// None where the type's wording has no use for it.
    first_name: Option<&'a str>,
    dedup_key: &'a str,
    notification_type: &'a str,
    tone: Tone,
    language: Option<&'a str>,
    clock: Clock,
    subject: Option<&'a str>,
    urgent: bool,
    facts: Option<&'a Vars>,
    vars: Option<&'a Vars>,
}

impl<'a> Draft<'a> {
    /// From what [`admit`] gave.
    pub fn of(
        candidate: &'a Candidate,
        (facts, zone): (Option<&'a Vars>, Zone),
        catalogue: &Catalogue,
    ) -> Self {
        let notification_type = &candidate.notification_type;
        let full_name = candidate.full_name.as_deref();
        Self {
            first_name: full_name
                .filter(|_| catalogue.wording.greets(notification_type))
                .and_then(greeting::first_name),
            dedup_key: &candidate.dedup_key,
            notification_type,
            tone: match candidate.is_teacher {
                true => Tone::Direct,
                false => Tone::read(candidate.tone.as_deref()),
            },
            language: candidate.language.as_deref(),
            clock: Clock::of(zone, candidate.time_format.as_deref()),
            subject: candidate.subject.as_deref(),
            urgent: candidate.urgent,
            facts,
            vars: candidate.vars.as_ref(),
        }
    }

    pub fn word(&self, catalogue: &Catalogue) -> Result<Content, Withheld> {
        let name = self.notification_type;
        let failed = |why| Withheld::finally(Outcome::Failed, why);
        let kind = catalogue.types.get(name);
        let kind = kind.ok_or_else(|| failed(format!("unknown notification type \"{name}\"")))?;
        let mut vars = self.facts.cloned().unwrap_or_default();
        vars.extend(
            self.vars.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())),
        );
        vars::prepare(&mut vars, self.clock);
        // The caller's vars are shared by all recipients, so a name in them may be somebody else's.
        match self.first_name {
            Some(first_name) => vars.insert("first_name".into(), first_name.into()),
            None => vars.remove("first_name"),
        };
        let voice = Voice {
            notification_type: name,
            tone: self.tone,
            language: self.language,
            seed: Some(self.dedup_key),
        };
        let text = catalogue.wording.render(&voice, &vars).map_err(failed)?;
        let data_id = match ["id", "class_id", "task_id"].iter().find_map(|name| vars.get(*name)) {
            Some(Value::String(id)) => cut(id, 200),
            Some(Value::Number(id)) => id.to_string(),
            _ => name.to_owned(),
        };
        vars.remove("first_name");
        Ok(Content {
            text,
            notification_type: name.to_owned(),
            data_id,
            subject: self.subject.map(Into::into),
            urgent: self.urgent,
            // A push with no subject came from `notify`, and may be about anything.
            collapses: self.subject.is_some() && kind.collapses,
            vars: Some(vars),
        })
    }
}
