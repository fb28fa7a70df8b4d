//! An event in Google's form.

use attendrix_rules::Instant;
use attendrix_rules::calendar::Event;
use attendrix_rules::text::cut;
use chrono::SecondsFormat;
use serde_json::{Value, json};

const MAX_LINE_BYTES: usize = 1024;
/// Escaping can make a text five times as long, and Google cuts at 8192 characters.
const MAX_DESCRIPTION_BYTES: usize = 1600;

pub fn body(event: &Event) -> Value {
    let time = |at: Instant| match event.all_day {
        true => json!({"date": at.date_naive()}),
        false => json!({"dateTime": at.to_rfc3339_opts(SecondsFormat::Secs, true)}),
    };
    let mut body = json!({
        // Without this, an update leaves a deleted event hidden.
        "status": "confirmed",
        "summary": cut(&event.title, MAX_LINE_BYTES),
        "start": time(event.starts_at),
        "end": time(event.ends_at),
    });
    if let Some(location) = &event.location {
        body["location"] = cut(location, MAX_LINE_BYTES).into();
    }
    if let Some(description) = &event.description {
        // The only field that Google shows as HTML.
        body["description"] =
            html_escape::encode_text(&cut(description, MAX_DESCRIPTION_BYTES)).into();
    }
    if event.all_day || event.is_cancelled {
        body["transparency"] = "transparent".into();
    }
    body
}
