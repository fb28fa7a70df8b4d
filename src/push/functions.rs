//! The SQL functions of the push side that are written in Rust. The worker calls the same rules.

use std::collections::HashSet;

use attendrix_rules::message::PushMessage;
use attendrix_rules::news;
use attendrix_rules::push::decide::{Candidate, decide};
use attendrix_rules::push::quiet::{Policy, Window};
use attendrix_rules::push::vars::{self, Clock, Vars};
use attendrix_rules::push::wording::{Tone, Voice};
use attendrix_rules::push::{Text, group, template};
use chrono::TimeDelta;
use pgrx::JsonB;
use pgrx::datetime::TimestampWithTimeZone;
use pgrx::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use super::store;
use crate::datum::{JsonbText, instant, timestamptz};
use crate::error::{Error, Result, boundary};
use crate::jsonb::{Cost, Jsonb};
use crate::{settings, zone};

const MOST_VARS_MB: usize = 4;
const MOST_RECIPIENTS_MB: usize = 8;

/// The two `time`s are read as their microseconds, because pgrx's own type turns 24:00 into 00:00.
#[pg_extern(sql = false)]
fn quiet_hours_allows(
    notification_type: Option<&str>,
    at: Option<TimestampWithTimeZone>,
    quiet_start: Option<i64>,
    quiet_end: Option<i64>,
    time_zone: Option<&str>,
) -> Option<bool> {
    boundary(|| {
        let zone = match time_zone {
            Some(name) => zone::parse(name)?,
            None => settings::default_zone()?,
        };
        let (Some(start), Some(end)) = (quiet_start, quiet_end) else { return Ok(Some(true)) };
        let Some(at) = at else { return Ok(None) };
        let window = Window::new(TimeDelta::microseconds(start), TimeDelta::microseconds(end));
        if window.quiet_until(instant(at)?, zone).is_none() {
            return Ok(Some(true));
        }
        let policy = store::quiet_hours_policy(notification_type.map(type_name).as_deref())?;
        Ok(Some(policy == Some(Policy::Bypass)))
    })
}

/// The window is in seconds after midnight, as in a [`Candidate`].
#[pg_extern(sql = false)]
fn quiet_until(
    at: TimestampWithTimeZone,
    quiet_start: i32,
    quiet_end: i32,
    time_zone: &str,
) -> Option<TimestampWithTimeZone> {
    boundary(|| {
        let [start, end] = [quiet_start, quiet_end].map(|time| TimeDelta::seconds(time.into()));
        let zone = settings::default_zone()?.unless_named(Some(time_zone));
        Window::new(start, end).quiet_until(instant(at)?, zone).map(timestamptz).transpose()
    })
}

fn type_name(given: &str) -> String {
    given.trim().to_lowercase()
}

fn text_of(name: &str, value: &Jsonb, megabytes: usize, cost: Cost) -> Result<String> {
    let too_large = || Error::invalid(format!("{name} is too large: the limit is {megabytes} MB"));
    value.text_within(megabytes << 20, cost).ok_or_else(too_large)
}

fn argument<'a, T: Deserialize<'a>>(name: &str, json: &'a str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Error::invalid(format!("{name} cannot be read: {error}")))
}

#[pg_extern(sql = false)]
fn render_notification(
    notification_type: Option<&str>,
    tone: Option<&str>,
    vars: Option<Jsonb>,
    language: Option<&str>,
) -> TableIterator<
    'static,
    (name!(title, String), name!(body, String), name!(deep_link, Option<String>)),
> {
    TableIterator::once(boundary(|| {
        let name = type_name(
            notification_type
                .ok_or_else(|| Error::invalid("notification_type must not be NULL"))?,
        );
        let catalogue = store::catalogue(Some(&name))?;
        if catalogue.types.is_empty() {
            let hint = "attendrix.active_notification_types lists the types.";
            return Err(Error::invalid(format!("unknown notification type \"{name}\"")).hint(hint));
        }
        let vars = vars.map(|vars| text_of("vars", &vars, MOST_VARS_MB, Cost::TREE)).transpose()?;
        let mut vars = argument::<Option<Vars>>("vars", vars.as_deref().unwrap_or("null"))?
            .unwrap_or_default();
        // The variant depends on what the push is about, never on whom it is for.
        let seed = ["id", "class_id", "task_id"]
            .iter()
            .find_map(|name| vars.get(*name))
            .map(Value::to_string);
        vars::prepare(&mut vars, Clock { zone: settings::default_zone()?, twelve_hour: true });
        let voice = Voice {
            notification_type: &name,
            tone: Tone::read(tone),
            language,
            seed: seed.as_deref(),
        };
        let Text { title, body, deep_link } =
            catalogue.wording.render(&voice, &vars).map_err(Error::invalid)?;
        Ok((title, body, deep_link))
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipient<'a> {
    user_id: Uuid,
    title: String,
    body: String,
    deep_link: Option<String>,
    /// As Postgres prints it, which is the same for equal values and keeps every digit.
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn group_recipients(
    recipients: Jsonb,
) -> TableIterator<
    'static,
    (
        name!(title, String),
        name!(body, String),
        name!(deep_link, Option<String>),
        name!(data, Option<JsonbText>),
        name!(user_ids, Vec<pgrx::Uuid>),
    ),
> {
    let text = boundary(|| text_of("recipients", &recipients, MOST_RECIPIENTS_MB, Cost::TEXT));
    let recipients: Vec<Recipient<'_>> = boundary(|| argument("recipients", &text));
    let mut seen = HashSet::new();
    let keyed = recipients
        .iter()
        .map(|one| {
            ((&one.title, &one.body, &one.deep_link, one.data.map(RawValue::get)), one.user_id)
        })
        .filter(|pair| seen.insert(*pair));
    let rows = group::by_content(keyed, usize::MAX).into_iter().map(
        |((title, body, deep_link, data), members)| {
            let user_ids =
                members.into_iter().map(|id| pgrx::Uuid::from_bytes(id.into_bytes())).collect();
            (
                title.clone(),
                body.clone(),
                deep_link.clone(),
                data.map(|json| JsonbText(json.to_owned())),
                user_ids,
            )
        },
    );
    TableIterator::new(rows.collect::<Vec<_>>())
}

#[pg_extern(sql = false)]
fn push_message_fault(message: &str) -> Option<String> {
    PushMessage::parse(message).err()
}

#[pg_extern(sql = false)]
fn template_fault(source: &str) -> Option<String> {
    template::check(source).err()
}

#[pg_extern(sql = false)]
fn decide_push(candidate: &str, at: TimestampWithTimeZone) -> JsonB {
    boundary(|| {
        let mut candidates: [Candidate; 1] = [argument("vars", candidate)?];
        let (zone, at) = (settings::default_zone()?, instant(at)?);
        let [candidate] = &candidates;
        let catalogue =
            store::catalogue((!candidate.is_news()).then_some(&candidate.notification_type))?;
        if candidate.is_news() {
            let input = store::news_input(&[candidate.user_id], true)?;
            news::word(&mut candidates, &input, &catalogue, zone, at);
        }
        Ok(JsonB(match decide(&candidates[0], &catalogue, zone, at) {
            Ok(content) => json!(content),
            Err(withheld) => json!(withheld),
        }))
    })
}
