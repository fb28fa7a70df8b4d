//! A student's events as an iCalendar file. The same events always give the same bytes.

mod lines;

use chrono::{DateTime, Utc};

use self::lines::Lines;

const NAME: &str = "Attendrix";
const REFRESH: &str = "PT1H";
const TIME: &str = "%Y%m%dT%H%M%SZ";
const DAY: &str = "%Y%m%d";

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
    // A database that is still to be updated may give none of these.
    #[serde(default)]
    is_cancelled: bool,
    #[serde(default)]
    revision: u32,
    #[serde(default)]
    revised_at: DateTime<Utc>,
}

pub fn render(events: &[Event]) -> String {
    let mut lines = Lines::default();
    lines.plain("BEGIN", "VCALENDAR");
    lines.plain("VERSION", "2.0");
    lines.plain("PRODID", "-//Attendrix//attendrix-gateway//EN");
    lines.plain("CALSCALE", "GREGORIAN");
    lines.text("NAME", NAME);
    lines.text("X-WR-CALNAME", NAME);
    lines.plain("X-PUBLISHED-TTL", REFRESH);
    lines.plain("REFRESH-INTERVAL;VALUE=DURATION", REFRESH);
    if events.is_empty() {
        write_zone(&mut lines);
    }
    events.iter().for_each(|event| write_event(&mut lines, event));
    lines.plain("END", "VCALENDAR");
    lines.finish()
}

fn write_event(lines: &mut Lines, event: &Event) {
    lines.plain("BEGIN", "VEVENT");
    lines.text("UID", &event.uid);
    // In a calendar with no METHOD, the stamp is the time of the last revision.
    lines.plain("DTSTAMP", event.revised_at.format(TIME));
    lines.plain("LAST-MODIFIED", event.revised_at.format(TIME));
    lines.plain("SEQUENCE", event.revision);
    if event.all_day {
        lines.plain("DTSTART;VALUE=DATE", event.starts_at.format(DAY));
        lines.plain("DTEND;VALUE=DATE", event.ends_at.format(DAY));
    } else {
        lines.plain("DTSTART", event.starts_at.format(TIME));
        lines.plain("DTEND", event.ends_at.format(TIME));
    }
    // Neither a holiday nor a cancelled class should make the student look busy.
    if event.all_day || event.is_cancelled {
        lines.plain("TRANSP", "TRANSPARENT");
    }
    if event.is_cancelled {
        lines.plain("STATUS", "CANCELLED");
    }
    lines.text("SUMMARY", &event.title);
    lines.text("CATEGORIES", &event.kind);
    for (name, value) in [("LOCATION", &event.location), ("DESCRIPTION", &event.description)] {
        if let Some(value) = value.as_deref().filter(|value| !value.is_empty()) {
            lines.text(name, value);
        }
    }
    lines.plain("END", "VEVENT");
}

/// A calendar must have a component (RFC 5545, 3.6), and a time zone is one that no app shows.
fn write_zone(lines: &mut Lines) {
    for (name, value) in [
        ("BEGIN", "VTIMEZONE"),
        ("TZID", "UTC"),
        ("BEGIN", "STANDARD"),
        ("DTSTART", "19700101T000000"),
        ("TZOFFSETFROM", "+0000"),
        ("TZOFFSETTO", "+0000"),
        ("END", "STANDARD"),
        ("END", "VTIMEZONE"),
    ] {
        lines.plain(name, value);
    }
}
