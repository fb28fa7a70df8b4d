//! The office's part of the page, in the words and the zone of the viewer.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde_json::{Value, json};

use crate::office::{Desk, LOCAL_TIME};

/// What the workers are given to act, once a wait is over.
const GRACE_SECONDS: i64 = 2;

pub fn context(desk: &Desk, zone: Tz) -> Value {
    let local = |at: DateTime<Utc>, form| at.with_timezone(&zone).format(form).to_string();
    let place = |(start, venue): &(Option<DateTime<Utc>>, Option<String>)| {
        let parts = [start.map(|at| local(at, "%a %-d %b %H:%M")), venue.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    };
    let classes = desk.classes.iter().map(|class| {
        json!({
            "id": class.id.to_string(), "course": class.course, "is_cancelled": class.is_cancelled,
            "when": local(class.start, "%a %H:%M"), "start": local(class.start, LOCAL_TIME),
            "room": class.venue.as_deref().unwrap_or_default(),
        })
    });
    let pending = desk.pending.iter().map(|item| {
        let mut places = vec![place(&item.before), place(&item.after)];
        places.dedup();
        places.retain(|place| !place.is_empty());
        json!({
            "name": item.name, "change": item.change, "places": places, "students": item.students,
            "at": item.publishes_at.map(|at| local(at, "%H:%M:%S")),
        })
    });
    json!({
        "classes": classes.collect::<Vec<_>>(), "is_held": desk.is_held,
        "pending": pending.collect::<Vec<_>>(), "pending_count": desk.pending_count,
        "preview": desk.preview,
        "delayed_push": desk.delayed_push.as_ref()
            .map(|(reason, due)| json!({"reason": reason, "at": local(*due, "%H:%M:%S")})),
    })
}

/// Seconds until the next wait is over, when there will be something new to see.
pub fn refresh_after(desk: &Desk, now: DateTime<Utc>) -> Option<i64> {
    let publications = desk.pending.iter().filter_map(|item| item.publishes_at);
    let next = publications.chain(desk.delayed_push.as_ref().map(|(_, due)| *due)).min()?;
    Some((next - now).num_seconds().max(0) + GRACE_SECONDS)
}
