//! What insert, get, update, patch and delete do to an id in each of its states.

use chrono::SecondsFormat::{Millis, Secs};
use chrono_tz::Tz;
use serde_json::{Map, Value, json};

use super::{
    GoogleError,
    errors::malformed,
    event_body, oauth,
    store::{Status, Store, StoredCalendar, StoredEvent},
};
use crate::{
    Reply, Route,
    http::{Answer, Params, Request},
};

/// The resulting event, or `None` after a delete.
pub(super) fn call(
    store: &mut Store,
    calendar_id: &str,
    route: Route,
    request: &Request,
) -> Answer<Option<Value>> {
    let zero_if_missing = store.options.missing_sequence_is_zero && route == Route::EventUpdate;
    let id = store.change(calendar_id, |calendar| {
        let Some(id) = request.segments.get(5) else { return insert(calendar, request) };
        match route {
            Route::EventGet => get(calendar, id, request),
            Route::EventDelete => delete(calendar, id, request),
            _ => update(calendar, id, request, zero_if_missing),
        }
        .map(|()| id.clone())
    })?;
    match route {
        Route::EventInsert => store.counts.inserts += 1,
        Route::EventUpdate | Route::EventPatch => store.counts.updates += 1,
        Route::EventDelete => {
            store.counts.deletes += 1;
            return Ok(None);
        }
        _ => {}
    }
    let calendar = &store.calendars[calendar_id];
    Ok(Some(render(
        calendar,
        &id,
        &calendar.events[id.as_str()],
        reply_zone(calendar, &request.query)?,
    )))
}

fn body(request: &Request) -> Answer<Value> {
    request
        .json::<Map<String, Value>>()
        .map(Value::Object)
        .map_err(|why| malformed("parseError", &why))
}

fn status(body: &Value) -> Answer<Option<Status>> {
    match &body["status"] {
        Value::Null => Ok(None),
        text if text == "confirmed" => Ok(Some(Status::Confirmed)),
        text if text == "tentative" => Ok(Some(Status::Tentative)),
        text if text == "cancelled" => Ok(Some(Status::Cancelled)),
        _ => Err(malformed("invalid", "Invalid value for status")),
    }
}

fn sequence(body: &Value) -> Answer<Option<u32>> {
    serde_json::from_value(body["sequence"].clone())
        .map_err(|_| malformed("invalid", "Invalid value for sequence"))
}

fn insert(calendar: &mut StoredCalendar, request: &Request) -> Answer<String> {
    let body = body(request)?;
    let legal = |id: &str| {
        (5..=1024).contains(&id.len()) && id.bytes().all(|c| matches!(c, b'a'..=b'v' | b'0'..=b'9'))
    };
    let id = match &body["id"] {
        Value::Null => uuid::Uuid::new_v4().simple().to_string(),
        Value::String(id) if legal(id) && body["iCalUID"].is_null() => id.clone(),
        _ => return Err(malformed("invalid", "Invalid resource id value.")),
    };
    let (status, sequence) = (status(&body)?, sequence(&body)?);
    let content = event_body::read(body, calendar.zone)?;
    if calendar.events.contains_key(id.as_str()) {
        return Err(GoogleError::duplicate());
    }
    calendar.put(&id, content, status.unwrap_or(Status::Confirmed), sequence.unwrap_or(0));
    Ok(id)
}

fn existing<'a>(
    calendar: &'a StoredCalendar,
    id: &str,
    request: &Request,
) -> Answer<&'a StoredEvent> {
    let event = calendar.events.get(id).ok_or_else(GoogleError::not_found)?;
    match request.header("if-match") {
        Some(etag) if etag != "*" && etag != event.etag() => Err(GoogleError::condition_not_met()),
        _ => Ok(event),
    }
}

fn get(calendar: &StoredCalendar, id: &str, request: &Request) -> Answer<()> {
    let unchanged =
        request.header("if-none-match") == Some(&existing(calendar, id, request)?.etag());
    if unchanged { Err(Reply::new(304, "")) } else { Ok(()) }
}

fn delete(calendar: &mut StoredCalendar, id: &str, request: &Request) -> Answer<()> {
    if !existing(calendar, id, request)?.is_live() {
        return Err(GoogleError::deleted());
    }
    calendar.set_status(id, Status::Cancelled);
    Ok(())
}

fn update(
    calendar: &mut StoredCalendar,
    id: &str,
    request: &Request,
    zero_if_missing: bool,
) -> Answer<()> {
    let mut body = body(request)?;
    if !body["id"].is_null() && body["id"] != id {
        return Err(malformed("invalid", "Invalid resource id value."));
    }
    let old = existing(calendar, id, request)?;
    if old.status == Status::Stuck {
        return Err(GoogleError::forbidden());
    }
    // Without a status, a deleted event stays hidden.
    let status = status(&body)?.unwrap_or(old.status);
    let sequence = sequence(&body)?.unwrap_or(if zero_if_missing { 0 } else { old.sequence });
    if request.method == "PATCH" {
        body = merge(old.body(), body);
    }
    let content = event_body::read(body, calendar.zone)?;
    if sequence < old.sequence {
        return Err(GoogleError::invalid_sequence());
    }
    calendar.put(id, content, status, sequence);
    Ok(())
}

fn merge(base: Value, patch: Value) -> Value {
    match (base, patch) {
        (Value::Object(mut base), Value::Object(patch)) => {
            for (name, value) in patch {
                let old = base.remove(&name).unwrap_or_default();
                if !value.is_null() {
                    base.insert(name, merge(old, value));
                }
            }
            Value::Object(base)
        }
        (_, patch) => patch,
    }
}

pub(super) fn reply_zone(calendar: &StoredCalendar, query: &Params) -> Answer<Tz> {
    query
        .get("timeZone")
        .map_or(Ok(calendar.zone), str::parse)
        .map_err(|_| malformed("invalid", "Invalid time zone."))
}

/// Times come back in `zone`, not as they were written.
pub(super) fn render(calendar: &StoredCalendar, id: &str, event: &StoredEvent, zone: Tz) -> Value {
    let mut resource = event.body();
    if !event.content.all_day {
        for (name, at) in [("start", event.content.start), ("end", event.content.end)] {
            resource[name]["dateTime"] = at.with_timezone(&zone).to_rfc3339_opts(Secs, true).into();
            if resource[name]["timeZone"].is_null() {
                resource[name]["timeZone"] = calendar.zone.name().into();
            }
        }
    }
    if resource["reminders"].is_null() {
        resource["reminders"] = json!({"useDefault": true});
    }
    let status = match event.status {
        Status::Confirmed => "confirmed",
        Status::Tentative => "tentative",
        Status::Cancelled | Status::Stuck => "cancelled",
    };
    resource["kind"] = "calendar#event".into();
    resource["etag"] = event.etag().into();
    resource["id"] = id.into();
    resource["status"] = status.into();
    resource["created"] = event.created.to_rfc3339_opts(Millis, true).into();
    resource["updated"] = event.updated.to_rfc3339_opts(Millis, true).into();
    resource["creator"] = json!({"email": oauth::email(&calendar.owner)});
    resource["iCalUID"] = format!("{id}@google.com").into();
    resource["sequence"] = event.sequence.into();
    resource["eventType"] = "default".into();
    resource
}
