//! What every Calendar call passes (token, quota, ownership), and the calls on calendars themselves.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    GoogleError,
    errors::malformed,
    events, fields, list, oauth,
    store::{Grant, Store, StoredCalendar, etag},
};
use crate::{
    Reply, Route,
    http::{Answer, Request},
};

pub(super) fn call(store: &mut Store, route: Route, request: &Request) -> Answer {
    let grant = oauth::authenticate(store, request)?;
    if !oauth::allows_calendar(&grant) {
        return Err(GoogleError::insufficient_permissions());
    }
    charge(store, &grant, if request.method == "PATCH" { 3 } else { 1 })?;
    check_parameters(route, request)?;
    let selection = request
        .query
        .get("fields")
        .map(|text| fields::Selection::parse(text, route))
        .transpose()?;

    let resource = if route == Route::CalendarInsert {
        Some(insert(store, &grant, request)?)
    } else {
        let id = &request.segments[if route == Route::CalendarListPatch { 5 } else { 3 }];
        let calendar = owned(store, &grant, id, route)?;
        match route {
            Route::CalendarGet => Some(render(calendar)),
            Route::EventList => Some(list::page(calendar, &store.options, &request.query)?),
            Route::CalendarListPatch => {
                Some(store.change(id, |calendar| patch_entry(calendar, request))?)
            }
            Route::CalendarDelete => {
                store.delete_calendar(id);
                None
            }
            _ => events::call(store, id, route, request)?,
        }
    };
    let Some(mut resource) = resource else { return Ok(Reply::new(204, "")) };
    if let Some(selection) = selection {
        selection.trim(&mut resource);
    }
    Ok(Reply::json(200, &resource))
}

fn charge(store: &mut Store, grant: &Grant, cost: usize) -> Answer<()> {
    let (project, own) = (store.options.project_quota, store.options.user_quota);
    let length = store.options.quota_window.unwrap_or(Duration::from_secs(60));
    if project.is_some_and(|limit| !store.window.has_room(cost, limit, length)) {
        store.counts.over_quota += 1;
        return Err(GoogleError::project_quota_spent());
    }
    if let Some(limit) = own {
        let window = &mut store.user(&grant.account).window;
        if !window.has_room(cost, limit, length) {
            store.counts.over_quota += 1;
            return Err(GoogleError::user_quota_spent());
        }
        window.spend(cost);
    }
    if project.is_some() {
        store.window.spend(cost);
    }
    Ok(())
}

/// Google ignores a misspelt parameter. Refusing it is what lets a test notice.
fn check_parameters(route: Route, request: &Request) -> Answer<()> {
    for (name, value) in &request.query.0 {
        let known = match name.as_str() {
            "fields" | "prettyPrint" | "quotaUser" | "alt" => true,
            "sendUpdates" => {
                route.is_event() && matches!(value.as_str(), "all" | "externalOnly" | "none")
            }
            "colorRgbFormat" => route == Route::CalendarListPatch,
            "timeZone" => matches!(route, Route::EventGet | Route::EventList),
            name => route == Route::EventList && list::PARAMETERS.contains(&name),
        };
        if !known {
            return Err(malformed(
                "invalidParameter",
                &format!("Invalid parameter {name}={value}"),
            ));
        }
    }
    Ok(())
}

fn owned<'a>(
    store: &'a Store,
    grant: &Grant,
    id: &str,
    route: Route,
) -> Answer<&'a StoredCalendar> {
    let options = &store.options;
    let refusal = |forbid| if forbid { GoogleError::forbidden() } else { GoogleError::not_found() };
    let calendar = store
        .calendars
        .get(id)
        .ok_or_else(|| refusal(id == "primary" && options.foreign_calendar_403))?;
    let lost = options.calendar_lost_after_reconsent && calendar.generation != grant.generation;
    if calendar.owner != grant.account || lost {
        Err(refusal(options.foreign_calendar_403))
    } else if !calendar.deleted {
        Ok(calendar)
    } else if route == Route::CalendarDelete && options.second_calendar_delete_410 {
        Err(GoogleError::deleted())
    } else {
        Err(refusal(options.deleted_calendar_403))
    }
}

fn insert(store: &mut Store, grant: &Grant, request: &Request) -> Answer<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Body {
        summary: Option<String>,
        description: Option<String>,
        time_zone: Option<String>,
    }
    let body: Body = request.json().map_err(|why| malformed("parseError", &why))?;
    let summary = body
        .summary
        .filter(|text| !text.is_empty())
        .ok_or_else(|| malformed("required", "Missing title."))?;
    let zone = body
        .time_zone
        .as_deref()
        .unwrap_or("UTC")
        .parse()
        .map_err(|_| malformed("invalid", "Invalid time zone."))?;
    let id = format!("c_{}@group.calendar.google.com", uuid::Uuid::new_v4().simple());
    store.add_calendar(&grant.account, &id, &summary, zone);
    store.change(&id, |calendar| calendar.description = body.description);
    Ok(render(&store.calendars[&id]))
}

fn render(calendar: &StoredCalendar) -> Value {
    let mut resource = json!({
        "kind": "calendar#calendar", "etag": etag(calendar.clock), "id": calendar.id, "summary": calendar.summary,
        "timeZone": calendar.zone.name(), "dataOwner": oauth::email(&calendar.owner),
    });
    if let Some(description) = &calendar.description {
        resource["description"] = json!(description);
    }
    resource
}

fn patch_entry(calendar: &mut StoredCalendar, request: &Request) -> Answer<Value> {
    let patch: Map<String, Value> = request.json().map_err(|why| malformed("parseError", &why))?;
    for (name, value) in &patch {
        let valid = match name.as_str() {
            "backgroundColor" | "foregroundColor" => {
                let digits =
                    value.as_str().and_then(|colour| colour.strip_prefix('#')).unwrap_or_default();
                let is_rgb = digits.len() == 6 && digits.chars().all(|c| c.is_ascii_hexdigit());
                is_rgb && request.query.get("colorRgbFormat") == Some("true")
            }
            "colorId" => value
                .as_str()
                .and_then(|id| id.parse().ok())
                .is_some_and(|id: u8| (1..=24).contains(&id)),
            "selected" | "hidden" => value.is_boolean(),
            "summaryOverride" => value.is_string(),
            "defaultReminders" => value.is_array(),
            _ => false,
        };
        if !valid {
            return Err(malformed(
                "invalid",
                &format!("Invalid value for {name} (RGB needs colorRgbFormat=true)"),
            ));
        }
    }
    if patch.contains_key("colorId") {
        calendar.list_entry.remove("backgroundColor");
    }
    calendar.list_entry.extend(patch);
    let mut resource = render(calendar);
    resource["kind"] = json!("calendar#calendarListEntry");
    resource["accessRole"] = json!("owner");
    for (name, value) in &calendar.list_entry {
        resource[name] = value.clone();
    }
    Ok(resource)
}
