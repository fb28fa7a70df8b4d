//! Validates the writable part of an event and cuts it as Google does.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{GoogleError, errors::malformed};
use crate::http::Answer;

/// Fields that the server sets, or that are kept beside the content.
const NOT_CONTENT: [&str; 12] = [
    "kind",
    "etag",
    "id",
    "status",
    "sequence",
    "created",
    "updated",
    "creator",
    "organizer",
    "htmlLink",
    "iCalUID",
    "eventType",
];

#[derive(Clone)]
pub(super) struct Content {
    /// Kept as text, which is several times smaller than a tree of values.
    pub json: Box<str>,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub all_day: bool,
}

pub(super) fn read(mut body: Value, calendar_zone: Tz) -> Answer<Content> {
    let (start, all_day) = moment(&body, "start", calendar_zone)?;
    let (end, ends_on_a_date) = moment(&body, "end", calendar_zone)?;
    if all_day != ends_on_a_date {
        return Err(malformed(
            "invalid",
            "Start and end times must either both be date or both be dateTime.",
        ));
    }
    if end <= start {
        return Err(
            GoogleError::time_range_empty().violation("the event does not end after it starts")
        );
    }

    let fields = body.as_object_mut().expect("it has a start");
    fields.retain(|name, value| {
        !value.is_null() && value != "" && !NOT_CONTENT.contains(&name.as_str())
    });
    for (name, value) in fields {
        let valid = match name.as_str() {
            "start" | "end" => true,
            "summary" | "location" => cut(value, 1024),
            "description" => cut(value, 8192),
            "colorId" => value
                .as_str()
                .and_then(|id| id.parse().ok())
                .is_some_and(|id: u8| (1..=11).contains(&id)),
            "transparency" => matches!(value.as_str(), Some("opaque" | "transparent")),
            "visibility" => {
                matches!(value.as_str(), Some("default" | "public" | "private" | "confidential"))
            }
            "source" => value["url"].as_str().is_some_and(|url| url.starts_with("http")),
            "reminders" => reminders(value)?,
            "extendedProperties" => value.as_object_mut().is_some_and(properties),
            _ => false,
        };
        if !valid {
            return Err(malformed("invalid", &format!("Invalid field or value: {name}")));
        }
    }
    Ok(Content {
        json: serde_json::to_string(&body).expect("a value serialises").into(),
        start,
        end,
        all_day,
    })
}

/// The instant, and whether it was given as a date.
fn moment(body: &Value, name: &str, calendar_zone: Tz) -> Answer<(DateTime<Utc>, bool)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Moment<'a> {
        date: Option<NaiveDate>,
        date_time: Option<&'a str>,
        time_zone: Option<&'a str>,
    }
    if body[name].is_null() {
        return Err(malformed("required", &format!("Missing {name} time.")));
    }
    let invalid = || malformed("invalid", &format!("Invalid {name} time."));
    let moment = Moment::deserialize(&body[name]).map_err(|_| invalid())?;
    let zone = moment.time_zone.map_or(Ok(calendar_zone), str::parse);
    let zone = zone.map_err(|_| {
        malformed("invalid", &format!("Invalid time zone definition for {name} time."))
    })?;
    let text = match (moment.date, moment.date_time) {
        (Some(date), None) => return Ok((date.and_time(NaiveTime::MIN).and_utc(), true)),
        (None, Some(text)) if !text.contains(' ') => text,
        _ => return Err(invalid()),
    };
    if let Ok(at) = DateTime::parse_from_rfc3339(text) {
        return Ok((at.to_utc().trunc_subsecs(0), false));
    }
    let local: NaiveDateTime = text.parse().map_err(|_| invalid())?;
    if moment.time_zone.is_none() {
        return Err(malformed(
            "required",
            &format!("Missing time zone definition for {name} time."),
        ));
    }
    Ok((local.and_local_timezone(zone).earliest().ok_or_else(invalid)?.to_utc(), false))
}

/// Shortens text without a word; false if it is not text.
fn cut(value: &mut Value, characters: usize) -> bool {
    let Value::String(text) = value else { return false };
    if text.len() > characters {
        *text = text.chars().take(characters).collect();
    }
    true
}

fn reminders(value: &Value) -> Answer<bool> {
    let overrides = value["overrides"].as_array().map_or(&[][..], Vec::as_slice);
    if value["useDefault"] != false && !overrides.is_empty() {
        return Err(
            GoogleError::reminders_clash().violation("default reminders together with overrides")
        );
    }
    let valid = |reminder: &Value| {
        matches!(reminder["method"].as_str(), Some("popup" | "email"))
            && reminder["minutes"].as_u64().is_some_and(|minutes| minutes <= 40320)
    };
    Ok(value["useDefault"].is_boolean() && overrides.len() <= 5 && overrides.iter().all(valid))
}

fn properties(groups: &mut Map<String, Value>) -> bool {
    let (mut count, mut bytes) = (0, 0);
    for (name, group) in groups {
        let ("private" | "shared", Some(group)) = (name.as_str(), group.as_object_mut()) else {
            return false;
        };
        group.retain(|key, _| key.chars().count() <= 44);
        for (key, value) in group {
            if !cut(value, 1024) {
                return false;
            }
            count += 1;
            bytes += key.len() + value.as_str().map_or(0, str::len);
        }
    }
    count <= 300 && bytes <= 32 * 1024
}
