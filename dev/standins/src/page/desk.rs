//! The office's part of the page, in the words and the zone of the viewer.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde_json::{Value, json};

use crate::office::{Desk, LOCAL_TIME};

/// What the workers are given to act, once a wait is over.
const GRACE_SECONDS: i64 = 1;

pub fn context(desk: &Desk, zone: Tz, now: DateTime<Utc>) -> Value {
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
            "is_seat": item.is_seat, "reason": reason(&item.why),
            "can_leave": item.why != "problem",
            "at": item.publishes_at.map(|at| local(at, "%H:%M:%S")),
            "seconds": item.publishes_at.map(|at| seconds_until(at, now)),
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

fn reason(why: &str) -> &str {
    match why {
        "settling" => "Waits in case more of this edit follows.",
        "seats" => "Waits in case the rest of this student's seats follow.",
        "accident" => "Waits because it looks like an accident.",
        "hold" => "Waits because changes are held.",
        "problem" => "This row cannot be right. See attendrix.problems.",
        other => other,
    }
}

/// Rounded up, so that a wait never reads as over before it is.
fn seconds_until(at: DateTime<Utc>, now: DateTime<Utc>) -> i64 {
    ((at - now).num_milliseconds().max(0) + 999) / 1000
}

/// Seconds until the next wait is over, when there will be something new to see.
pub fn refresh_after(desk: &Desk, now: DateTime<Utc>) -> Option<i64> {
    let publications = desk.pending.iter().filter_map(|item| item.publishes_at);
    let pushes = desk.delayed_push.as_ref().map(|(_, due)| *due);
    let next = publications.chain(pushes).chain(desk.is_delivering.then_some(now)).min()?;
    Some(seconds_until(next, now) + GRACE_SECONDS)
}
