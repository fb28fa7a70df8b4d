//! The Calendar API, as one student.

use std::time::Instant;

use attendrix_rules::calendar::ledger::{Answer, Change, OwnFields, Verb};
use attendrix_rules::secrets::Secret;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::batch::{self, Part};
use super::oauth::AccessToken;
use super::{Google, NAME, Stop, errors, event};
use crate::CallError;
use crate::http::{Reply, Request};

const BASE: &str = "/calendar/v3";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// At 2,500 events a page, far more than a student's calendar holds.
const MAX_PAGES: usize = 200;

/// Calls on behalf of one student. A 401 gets one refresh and one retry.
pub struct Session<'a> {
    google: &'a Google,
    refresh_token: Secret,
    /// The token to keep for the next session.
    pub access_token: Option<AccessToken>,
    /// A refresh token that Google sent in place of ours.
    pub new_refresh_token: Option<Secret>,
    pub was_issued_token: bool,
    /// Quota units used.
    pub units: usize,
}

/// An event as a listing shows it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Listed {
    pub id: String,
    pub status: Option<String>,
    pub etag: Option<String>,
    pub sequence: Option<i32>,
}

/// Always read to its last page.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub events: Vec<Listed>,
    /// All events, not only those changed since the last listing.
    pub whole: bool,
    pub sync_token: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    items: Vec<Listed>,
    next_page_token: Option<String>,
    next_sync_token: Option<String>,
}

impl<'a> Session<'a> {
    pub fn new(
        google: &'a Google,
        refresh_token: Secret,
        access_token: Option<AccessToken>,
    ) -> Self {
        Self {
            google,
            refresh_token,
            access_token,
            new_refresh_token: None,
            was_issued_token: false,
            units: 0,
        }
    }

    pub fn create_calendar(&mut self, name: &str, time_zone: &str) -> Result<String, Stop> {
        #[derive(Deserialize)]
        struct Created {
            id: String,
        }
        let body = json!({"summary": name, "timeZone": time_zone});
        match self.call::<Created>("POST", "/calendars", Some(&body)) {
            Err(Stop::CalendarGone) => {
                Err(Stop::Rejected("Google refused to create a calendar".into()))
            }
            other => other.map(|created| created.id),
        }
    }

    pub fn delete_calendar(&mut self, calendar: &str) -> Result<(), Stop> {
        match self.call::<IgnoredAny>("DELETE", &format!("/calendars/{}", escape(calendar)), None) {
            Ok(_) | Err(Stop::CalendarGone) => Ok(()),
            Err(stop) => Err(stop),
        }
    }

    /// `colour` is one of Google's colour ids, or `#rrggbb`.
    pub fn set_colour(&mut self, calendar: &str, colour: &str) -> Result<(), Stop> {
        let path = format!("/users/me/calendarList/{}", escape(calendar));
        let (path, body) = match colour.starts_with('#') {
            true => (
                path + "?colorRgbFormat=true",
                json!({"backgroundColor": colour, "foregroundColor": "#ffffff"}),
            ),
            false => (path, json!({"colorId": colour})),
        };
        // Google counts a patch as three units.
        self.units += 2;
        match self.call::<IgnoredAny>("PATCH", &path, Some(&body)) {
            // The student may only have taken the calendar off their list.
            Err(Stop::CalendarGone) => self.confirm_calendar(calendar),
            // A grant from before attendrix may cover events alone, which is all that a sync needs.
            Err(Stop::GrantLost(errors::NO_CALENDAR_PERMISSION)) => Ok(()),
            other => other.map(drop),
        }
    }

    /// What changed since `sync_token`, or everything if there is none or it has expired.
    pub fn list(&mut self, calendar: &str, sync_token: Option<&str>) -> Result<Listing, Stop> {
        let fields = "nextPageToken,nextSyncToken,items(id,status,etag,sequence)";
        let mut query = format!(
            "/calendars/{}/events?showDeleted=true&maxResults=2500&fields={}",
            escape(calendar),
            escape(fields)
        );
        query.extend(sync_token.map(|token| format!("&syncToken={}", escape(token))));
        let (mut events, mut paging) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let page: Page = match self.call("GET", &format!("{query}{paging}"), None) {
                Err(Stop::CalendarGone | Stop::Rejected(_)) if sync_token.is_some() => {
                    return self.list(calendar, None);
                }
                other => other?,
            };
            events.extend(page.items);
            match (page.next_page_token, page.next_sync_token) {
                (Some(next), _) => paging = format!("&pageToken={}", escape(&next)),
                (None, Some(next)) => {
                    return Ok(Listing { events, whole: sync_token.is_none(), sync_token: next });
                }
                (None, None) => break,
            }
        }
        Err(CallError::Garbled("Google's list of events had no proper end".into()).into())
    }

    /// Sends one call for each change in a batch request. Returns an answer for each, and what
    /// kept any of them unsettled.
    pub fn write(&mut self, calendar: &str, changes: &[Change]) -> (Vec<Answer>, Option<Stop>) {
        let mut answers = vec![Answer::Unsettled; changes.len()];
        let mut stop = self
            .authorised(|session, token| {
                session.write_unsettled(token, calendar, changes, &mut answers)
            })
            .err();
        // "Not found" and "forbidden" read the same for an event as for its whole calendar.
        let ambiguous = |answer: &Answer| matches!(answer, Answer::Missing | Answer::Forbidden);
        if answers.iter().any(ambiguous)
            && let Err(unconfirmed) = self.confirm_calendar(calendar)
        {
            answers
                .iter_mut()
                .filter(|answer| ambiguous(answer))
                .for_each(|answer| *answer = Answer::Unsettled);
            stop = Some(unconfirmed);
        }
        (answers, stop)
    }

    fn write_unsettled(
        &mut self,
        token: &Secret,
        calendar: &str,
        changes: &[Change],
        answers: &mut [Answer],
    ) -> Result<(), Stop> {
        let open: Vec<_> = changes
            .iter()
            .zip(answers)
            .filter(|(_, answer)| **answer == Answer::Unsettled)
            .collect();
        let parts: Vec<_> = open.iter().map(|(change, _)| part(calendar, change)).collect();
        let (content_type, body) = batch::encode(&parts);
        self.units += parts.len();
        let reply =
            self.send(token, "POST", &format!("/batch{BASE}"), Some((&content_type, &body)))?;
        if reply.status != 200 {
            errors::read(&reply, token)?;
            return Err(reply.error(NAME, &[token]).into());
        }
        let mut stops = Vec::new();
        for ((change, answer), reply) in open.into_iter().zip(batch::decode(reply, parts.len())) {
            match read_part(change, reply, token) {
                Ok(read) => *answer = read,
                Err(stop) => stops.push(stop),
            }
        }
        let gravest = stops.into_iter().max_by_key(|stop| match stop {
            Stop::GrantLost(_) => (3, Default::default()),
            Stop::Unauthorised => (2, Default::default()),
            Stop::Slow(_, pause) => (1, *pause),
            Stop::Provider(CallError::Throttled(..) | CallError::Refused(_)) => {
                (1, std::time::Duration::from_secs(1))
            }
            _ => (0, Default::default()),
        });
        gravest.map_or(Ok(()), Err)
    }

    /// Lists instead of getting the calendar, which a grant for events alone would not allow.
    pub fn confirm_calendar(&mut self, calendar: &str) -> Result<(), Stop> {
        let path = format!("/calendars/{}/events?maxResults=1&fields=kind", escape(calendar));
        self.call::<IgnoredAny>("GET", &path, None).map(drop)
    }

    /// One call about a calendar as a whole.
    fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Stop> {
        let body = body.map(Value::to_string);
        self.authorised(|session, token| {
            session.units += 1;
            let mut reply = session.send(
                token,
                method,
                &format!("{BASE}{path}"),
                body.as_deref().map(|json| ("application/json", json)),
            )?;
            if reply.status == 204 {
                reply.body = b"null".to_vec();
            }
            match reply.status {
                200 | 204 => reply
                    .json()
                    .ok_or_else(|| CallError::Garbled(reply.describe(NAME, &[token])).into()),
                _ => Err(match errors::read(&reply, token)? {
                    Answer::Missing | Answer::Forbidden => Stop::CalendarGone,
                    _ => Stop::Rejected(reply.describe(NAME, &[token])),
                }),
            }
        })
    }

    fn authorised<T>(
        &mut self,
        mut call: impl FnMut(&mut Self, &Secret) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        if let Some(kept) =
            self.access_token.clone().filter(|kept| kept.good_until > Instant::now())
        {
            match call(self, &kept.token) {
                Err(Stop::Unauthorised) => {}
                other => return other,
            }
        }
        self.access_token = None;
        let (fresh, replacement) = self.google.refresh(&self.refresh_token)?;
        if let Some(replacement) = replacement.filter(|token| *token != self.refresh_token) {
            self.refresh_token = replacement.clone();
            self.new_refresh_token = Some(replacement);
        }
        (self.access_token, self.was_issued_token) = (Some(fresh.clone()), true);
        call(self, &fresh.token)
    }

    fn send(
        &self,
        token: &Secret,
        method: &str,
        path: &str,
        body: Option<(&str, &str)>,
    ) -> Result<Reply, CallError> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.google.api_url))
            .header("authorization", format!("Bearer {}", token.expose()));
        if let Some((content_type, _)) = body {
            request = request.header("content-type", content_type);
        }
        self.google.http.send(NAME, request, body.map(|(_, text)| text.as_bytes()))
    }
}

fn part(calendar: &str, change: &Change) -> Part {
    let events = format!("{BASE}/calendars/{}/events", escape(calendar));
    let one = format!("{events}/{}", escape(&change.event_id));
    let with = |event, field: &str, value: Value| {
        let mut body = event::body(event, change.own_fields.as_ref());
        body[field] = value;
        Some(body)
    };
    let trimmed = |path: String| path + "?fields=etag,sequence";
    let (method, path, body) = match change.verb() {
        Verb::Insert(event) => {
            ("POST", trimmed(events), with(event, "id", change.event_id.as_str().into()))
        }
        Verb::Update(event) => {
            ("PUT", trimmed(one), with(event, "sequence", change.sequence.into()))
        }
        Verb::Get => ("GET", format!("{},{}", trimmed(one), event::FETCHED), None),
        Verb::Delete => ("DELETE", one, None),
    };
    let etag = change.etag.clone().filter(|etag| !etag.contains(char::is_control));
    Part { method, path, body, if_match: etag.filter(|_| method == "PUT") }
}

fn read_part(change: &Change, reply: Option<Reply>, token: &Secret) -> Result<Answer, Stop> {
    #[derive(Deserialize)]
    struct Version {
        etag: Option<String>,
        sequence: Option<i32>,
        #[serde(flatten)]
        rest: OwnFields,
    }
    let unreadable = || {
        Stop::from(CallError::Garbled("Google's batch reply was unreadable or incomplete".into()))
    };
    let reply = reply.ok_or_else(unreadable)?;
    match reply.status {
        204 => Ok(Answer::Done { etag: None, sequence: None }),
        200 => match reply.json().ok_or_else(unreadable)? {
            Version { etag, sequence, rest } if change.verb() == Verb::Get => {
                let is_deleted = rest.get("status").is_some_and(|status| status == "cancelled");
                Ok(Answer::Found {
                    is_deleted,
                    etag,
                    sequence,
                    own_fields: event::own_fields(rest),
                })
            }
            Version { etag: None, .. } => Err(unreadable()),
            Version { etag, sequence, .. } => Ok(Answer::Done { etag, sequence }),
        },
        _ => errors::read(&reply, token),
    }
}

fn escape(text: &str) -> percent_encoding::PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}
