//! A student's events as an iCalendar file. The same events always give the same bytes.

use chrono::{DateTime, Utc};
use icalendar::{Calendar, Component, EventLike, Property};

/// The format requires a stamp, and the clock's would change the ETag at every request.
const STAMP: &str = "20000101T000000Z";
const REFRESH: &str = "PT1H";

/// An element of what `attendrix.calendar_feed()` returns.
#[derive(serde::Deserialize)]
pub struct Event {
    uid: String,
    kind: String,
    title: String,
    location: Option<String>,
    description: Option<String>,
    starts_at: DateTime<Utc>,
    ends_at: DateTime<Utc>,
    all_day: bool,
}

pub fn render(events: &[Event]) -> String {
    let mut calendar = Calendar::empty();
    for property in [
        ("VERSION", "2.0"),
        ("PRODID", "-//Attendrix//attendrix-gateway//EN"),
        ("CALSCALE", "GREGORIAN"),
        ("NAME", "Attendrix"),
        ("X-WR-CALNAME", "Attendrix"),
        ("X-PUBLISHED-TTL", REFRESH),
    ] {
        calendar.append_property(property);
    }
    let refresh =
        Property::new("REFRESH-INTERVAL", REFRESH).add_parameter("VALUE", "DURATION").done();
    calendar.append_property(refresh);
    calendar.extend(events.iter().map(component));
    calendar.to_string()
}

fn component(event: &Event) -> icalendar::Event {
    let mut entry = icalendar::Event::new();
    entry.uid(&text(&event.uid)).add_property("DTSTAMP", STAMP).summary(&text(&event.title));
    entry.add_property("CATEGORIES", text(&event.kind));
    for (name, value) in [("LOCATION", &event.location), ("DESCRIPTION", &event.description)] {
        if let Some(value) = value.as_deref().filter(|value| !value.is_empty()) {
            entry.add_property(name, text(value));
        }
    }
    if event.all_day {
        // A holiday or an exam week should not make the student look busy all day.
        entry.starts(event.starts_at.date_naive()).ends(event.ends_at.date_naive());
        entry.add_property("TRANSP", "TRANSPARENT");
    } else {
        entry.starts(event.starts_at).ends(event.ends_at);
    }
    entry.done()
}

/// The format can escape a line feed, but has no way to write the other control characters, and
/// some readers end a line at a bare carriage return.
fn text(value: &str) -> String {
    let unwritable = |c: char| c.is_ascii_control() && !matches!(c, '\n' | '\t');
    value.replace("\r\n", "\n").replace('\r', "\n").replace(unwritable, "")
}
