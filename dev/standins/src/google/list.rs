//! events.list: filters, pages and sync tokens.

use chrono::{DateTime, Utc};
use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    GoogleError, GoogleOptions,
    errors::malformed,
    events,
    store::{StoredCalendar, StoredEvent, etag},
};
use crate::http::{Answer, Params};

/// The first eight cannot be combined with a sync token.
pub(super) const PARAMETERS: [&str; 13] = [
    "iCalUID",
    "orderBy",
    "q",
    "timeMin",
    "timeMax",
    "updatedMin",
    "privateExtendedProperty",
    "sharedExtendedProperty",
    "showDeleted",
    "singleEvents",
    "maxResults",
    "pageToken",
    "syncToken",
];

#[derive(Serialize, Deserialize)]
struct PageToken {
    /// A page token is good only with the query that earned it.
    query: Vec<(String, String)>,
    /// The calendar's clock at the first page, so that a change between pages is in the next sync.
    clock: u64,
    after: Option<(i64, String)>,
    follows_empty_page: bool,
}

fn seal(token: &impl Serialize) -> Value {
    BASE64URL_NOPAD.encode(&serde_json::to_vec(token).expect("a token serialises")).into()
}

fn open<T: DeserializeOwned>(token: &str) -> Option<T> {
    serde_json::from_slice(&BASE64URL_NOPAD.decode(token.as_bytes()).ok()?).ok()
}

fn invalid(name: &str) -> crate::Reply {
    malformed("invalidParameter", &format!("Invalid value for {name}"))
}

fn parsed<T: std::str::FromStr>(query: &Params, name: &str) -> Answer<Option<T>> {
    query.get(name).map(|text| text.parse().map_err(|_| invalid(name))).transpose()
}

struct Filter<'a> {
    query: &'a Params,
    since: Option<u64>,
    show_deleted: bool,
    time_min: Option<DateTime<Utc>>,
    time_max: Option<DateTime<Utc>>,
    updated_min: Option<DateTime<Utc>>,
}

impl<'a> Filter<'a> {
    fn read(calendar: &StoredCalendar, query: &'a Params) -> Answer<Self> {
        let instant = |name| {
            let parse = |text| {
                DateTime::parse_from_rfc3339(text).map(|at| at.to_utc()).map_err(|_| invalid(name))
            };
            query.get(name).map(parse).transpose()
        };
        let (time_min, time_max, updated_min) =
            (instant("timeMin")?, instant("timeMax")?, instant("updatedMin")?);
        if time_min.zip(time_max).is_some_and(|(min, max)| max <= min) {
            return Err(GoogleError::time_range_empty().violation("timeMax is not after timeMin"));
        }
        let show_deleted = parsed(query, "showDeleted")?;
        let since = query.get("syncToken").map(|token| {
            if show_deleted == Some(false)
                || PARAMETERS[..8].iter().any(|name| query.get(name).is_some())
            {
                return Err(malformed(
                    "invalid",
                    "syncToken cannot be combined with filters or an order",
                ));
            }
            match open::<(String, u32, u64)>(token) {
                Some((id, epoch, clock)) if id == calendar.id && epoch == calendar.sync_epoch => {
                    Ok(clock)
                }
                _ => Err(GoogleError::full_sync_required()),
            }
        });
        let since = since.transpose()?;
        let show_deleted = show_deleted == Some(true) || since.is_some() || updated_min.is_some();
        Ok(Filter { query, since, show_deleted, time_min, time_max, updated_min })
    }

    fn admits(&self, id: &str, event: &StoredEvent) -> bool {
        let has_property = |group: &str, pair: &str| {
            pair.split_once('=')
                .is_some_and(|(key, value)| event.body()["extendedProperties"][group][key] == value)
        };
        (self.show_deleted || event.is_live())
            && self.since.is_none_or(|clock| event.changed > clock)
            && self.time_min.is_none_or(|min| event.content.end > min)
            && self.time_max.is_none_or(|max| event.content.start < max)
            && self.updated_min.is_none_or(|min| event.updated >= min)
            && self.query.0.iter().all(|(name, value)| match name.as_str() {
                "privateExtendedProperty" => has_property("private", value),
                "sharedExtendedProperty" => has_property("shared", value),
                "iCalUID" => value.strip_suffix("@google.com") == Some(id),
                "q" => event.content.json.contains(value),
                _ => true,
            })
    }
}

pub(super) fn page(
    calendar: &StoredCalendar,
    options: &GoogleOptions,
    query: &Params,
) -> Answer<Value> {
    let (filter, zone) = (Filter::read(calendar, query)?, events::reply_zone(calendar, query)?);
    let size = parsed::<std::num::NonZeroUsize>(query, "maxResults")?.map_or(250, usize::from);
    let size = size.min(options.page_size.unwrap_or(2500)).clamp(1, 2500);
    let rank: fn(&StoredEvent) -> i64 = match (query.get("orderBy"), parsed(query, "singleEvents")?)
    {
        (None, _) => |_| 0,
        (Some("updated"), _) => |event| event.updated.timestamp_micros(),
        (Some("startTime"), Some(true)) => |event| event.content.start.timestamp(),
        _ => return Err(invalid("orderBy")),
    };
    let mut own_query: Vec<_> =
        query.0.iter().filter(|(name, _)| name != "pageToken").cloned().collect();
    own_query.sort();
    let mut token = match query.get("pageToken") {
        Some(text) => open(text)
            .filter(|token: &PageToken| token.query == own_query)
            .ok_or_else(|| invalid("pageToken"))?,
        None => PageToken {
            query: own_query,
            clock: calendar.clock,
            after: None,
            follows_empty_page: false,
        },
    };

    let mut reply = json!({
        "kind": "calendar#events", "etag": etag(calendar.clock), "summary": calendar.summary, "updated": Utc::now(),
        "timeZone": calendar.zone.name(), "accessRole": "owner", "defaultReminders": [], "items": [],
    });
    token.follows_empty_page = options.empty_pages && !token.follows_empty_page;
    if token.follows_empty_page {
        reply["nextPageToken"] = seal(&token);
        return Ok(reply);
    }

    let after = token.after.as_ref().map(|(rank, id)| (*rank, id.as_str()));
    let ranked = calendar.events.iter().map(|(id, event)| ((rank(event), &**id), event));
    let mut found: Vec<_> =
        ranked.filter(|(key, event)| Some(*key) > after && filter.admits(key.1, event)).collect();
    found.sort_by_key(|(key, _)| *key);
    let item = |((_, id), event): &((i64, &str), &StoredEvent)| match event.is_live() {
        true => events::render(calendar, id, event, zone),
        // Nothing else is promised of a deleted event.
        false => {
            json!({"kind": "calendar#event", "etag": event.etag(), "id": id, "status": "cancelled"})
        }
    };
    reply["items"] = found.iter().take(size).map(item).collect();
    if found.len() > size {
        let (rank, id) = found[size - 1].0;
        token.after = Some((rank, id.into()));
        reply["nextPageToken"] = seal(&token);
    } else if query.get("orderBy").is_none() {
        reply["nextSyncToken"] = seal(&(&calendar.id, calendar.sync_epoch, token.clock));
    }
    Ok(reply)
}
