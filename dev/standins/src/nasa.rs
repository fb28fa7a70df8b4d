//! NASA's picture of the day: the current API and the legacy one.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate, TimeDelta, Utc};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    NASA_API_KEY, Reply,
    http::{Answer, Request},
};

const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(1995, 6, 16).unwrap();
const MADE_UP_DAYS: u64 = 30;

type Entries = BTreeMap<NaiveDate, Value>;

#[derive(Default)]
struct State {
    current: Entries,
    legacy: Entries,
    only_published: bool,
}

/// Serves published entries unchanged, over a made-up one for each of the last 30 New York days.
#[derive(Default)]
pub struct Nasa {
    state: Mutex<State>,
}

impl Nasa {
    /// Serves an entry from the current API, under its own `date`.
    pub fn publish(&self, entry: Value) {
        self.publish_on(date_of(&entry), entry);
    }

    /// Serves an entry from the current API for this day, whatever `date` it holds.
    pub fn publish_on(&self, day: NaiveDate, entry: Value) {
        self.state.lock().current.insert(day, entry);
    }

    /// Serves an entry from the legacy API, under its own `date`.
    pub fn publish_legacy(&self, entry: Value) {
        self.publish_legacy_on(date_of(&entry), entry);
    }

    pub fn publish_legacy_on(&self, day: NaiveDate, entry: Value) {
        self.state.lock().legacy.insert(day, entry);
    }

    /// Switches the made-up entries on or off.
    pub fn set_built_in(&self, on: bool) {
        self.state.lock().only_published = !on;
    }

    /// The newest day that NASA would have published, which turns at 00:05 in New York.
    pub fn today() -> NaiveDate {
        (Utc::now() - TimeDelta::minutes(5))
            .with_timezone(&chrono_tz::America::New_York)
            .date_naive()
    }

    fn entries(&self, legacy: bool) -> Entries {
        let state = self.state.lock();
        let days = (0..MADE_UP_DAYS)
            .filter(|_| !state.only_published)
            .map(|back| Self::today() - Days::new(back));
        let published = if legacy { &state.legacy } else { &state.current };
        days.map(|day| (day, made_up(day, legacy))).chain(published.clone()).collect()
    }

    pub(crate) fn current(&self, request: &Request) -> Answer {
        let (entries, query) = (self.entries(false), &request.query);
        let trim = |entry: &Value| {
            let mut entry = entry.clone();
            if let (Some(names), Some(fields)) = (query.get("_fields"), entry.as_object_mut()) {
                fields.retain(|field, _| names.split(',').any(|name| name == field));
            }
            entry
        };
        if let Some(day) = request.segments.get(4).filter(|day| !day.is_empty()) {
            let entry = entries.get(&short_date(day).ok_or_else(|| bad_parameter("date"))?);
            let missing = json!({"code": "apod_basic_not_found", "message": "APOD not found.", "data": {"status": 404}});
            return Ok(
                entry.map_or(Reply::json(404, &missing), |entry| Reply::json(200, &trim(entry)))
            );
        }

        let date = |name| {
            query
                .get(name)
                .map(|day| short_date(day).ok_or_else(|| bad_parameter(name)))
                .transpose()
        };
        let number = |name, default: usize| match query.get(name) {
            Some(text) => text.parse().ok().filter(|n| *n > 0).ok_or_else(|| bad_parameter(name)),
            None => Ok(default),
        };
        let days =
            date("date_from")?.unwrap_or(FIRST_DAY)..=date("date_to")?.unwrap_or(NaiveDate::MAX);
        let (size, page) = (number("per_page", 25)?.min(25), number("page", 1)?);
        let all: Vec<Value> = entries
            .iter()
            .rev()
            .filter(|(day, _)| days.contains(day))
            .map(|(_, entry)| trim(entry))
            .collect();
        let reply = Reply::json(200, &json!(all.chunks(size).nth(page - 1).unwrap_or_default()))
            .header("x-wp-totalpages", all.len().div_ceil(size));
        Ok(
            match ["date", "start_date", "end_date", "count"]
                .iter()
                .find(|name| query.get(name).is_some())
            {
                Some(name) => reply.violation(format!("the current API silently ignores `{name}`")),
                None => reply,
            },
        )
    }

    pub(crate) fn legacy(&self, request: &Request) -> Answer {
        let (entries, query) = (self.entries(true), &request.query);
        let gateway =
            |code, message| Reply::json(403, &json!({"error": {"code": code, "message": message}}));
        match request.header("x-api-key").or(query.get("api_key")) {
            Some(NASA_API_KEY | "DEMO_KEY") => {}
            Some(_) => return Err(gateway("API_KEY_INVALID", "An invalid api_key was supplied.")),
            None => return Err(gateway("API_KEY_MISSING", "No api_key was supplied.")),
        }
        let today = Utc::now().date_naive();
        let malformed = |message: &str| legacy_error(400, message).violation(message);
        let date = |name| -> Answer<Option<NaiveDate>> {
            let Some(text) = query.get(name) else { return Ok(None) };
            let day = text.parse().map_err(|_| {
                malformed(&format!("time data '{text}' does not match format '%Y-%m-%d'"))
            })?;
            // A caller may publish ahead of the clock, to play out days to come.
            if (FIRST_DAY..=today).contains(&day) || entries.contains_key(&day) {
                return Ok(Some(day));
            }
            Err(legacy_error(
                400,
                &format!("Date must be between Jun 16, 1995 and {}.", today.format("%b %d, %Y")),
            ))
        };
        let body = match (date("date")?, date("start_date")?, date("end_date")?, query.get("count"))
        {
            (day, None, None, None) => {
                let day = day.or(entries.keys().next_back().copied()).unwrap_or(today);
                let missing = || legacy_error(404, &format!("No data available for date: {day}"));
                entries.get(&day).ok_or_else(missing)?.clone()
            }
            (None, Some(start), end, None) if start <= end.unwrap_or(today) => entries
                .range(start..=end.unwrap_or(today))
                .map(|(_, entry)| entry.clone())
                .collect(),
            (None, Some(_), _, None) => {
                return Err(malformed("start_date cannot be after end_date"));
            }
            (None, None, None, Some(count)) => {
                let count = count.parse().ok().filter(|count| (1..=100).contains(count));
                let count = count
                    .ok_or_else(|| malformed("Count must be positive and cannot exceed 100"))?;
                json!(fastrand::choose_multiple(entries.values(), count))
            }
            _ => return Err(malformed("Bad Request: invalid field combination passed.")),
        };
        Ok(Reply::json(200, &body))
    }
}

fn date_of(entry: &Value) -> NaiveDate {
    entry["date"]
        .as_str()
        .and_then(|date| date.parse().ok())
        .expect("an entry with a YYYY-MM-DD date")
}

fn short_date(text: &str) -> Option<NaiveDate> {
    NaiveDate::parse_from_str(text, "%y%m%d").ok().filter(|_| text.len() == 6)
}

fn bad_parameter(name: &str) -> Reply {
    let message = format!("Invalid parameter(s): {name}");
    let data = json!({"status": 400, "params": {name: "Invalid parameter."}, "details": []});
    Reply::json(400, &json!({"code": "rest_invalid_param", "message": message, "data": data}))
        .violation(message)
}

fn legacy_error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"code": status, "msg": message, "service_version": "v1"}))
}

fn made_up(day: NaiveDate, legacy: bool) -> Value {
    let title = format!("The Stand-in Nebula on {}", day.format("%B %-d"));
    let text = "This cloud of dust and gas exists only on the loopback interface.";
    let picture = format!("https://assets.example.com/dynamicimage/apod/{day}.jpg");
    if legacy {
        return json!({
            "date": day, "title": title, "explanation": text, "media_type": "image",
            "url": picture, "hdurl": picture, "service_version": "v1",
        });
    }
    let article = format!("https://science.example.com/apod/{day}/");
    json!({
        "date": day, "post_id": (day - FIRST_DAY).num_days(), "title": title, "media_type": "image",
        "url": article, "permalink": article, "hdurl": format!("{picture}?w=4000&h=3000&fit=clip"),
        "explanation": format!("<b>Explanation:</b> {text}<br><br><b>Tomorrow's picture:</b> more dust"),
        "credit": "<i>Stand-in Observatory</i>", "copyright": "<i>Stand-in Observatory</i>",
        "alt": "A made-up nebula", "basic_html": format!("<html><body><img src=\"{picture}\"></body></html>"),
        "basic_html_url": format!("{article}basic/"),
    })
}
