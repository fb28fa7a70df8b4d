//! Which provider and which of its calls a request is for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Google,
    OneSignal,
    Nasa,
    Summary,
    Fcm,
    WebPush,
    Webhook,
    /// Of its faults, a reply refuses the mail with that status, and the rest are as for HTTP.
    Mail,
}

pub(crate) const PROVIDERS: usize = Provider::Mail as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Authorize,
    Token,
    Revoke,
    Batch,
    CalendarInsert,
    CalendarGet,
    CalendarDelete,
    CalendarListPatch,
    EventList,
    EventGet,
    EventInsert,
    EventUpdate,
    EventPatch,
    EventDelete,
    Notifications,
    Apod,
    ApodLegacy,
    Summaries,
    FcmToken,
    FcmSend,
    WebPush,
    Webhook,
    Mail,
}

impl Route {
    pub(crate) fn of(method: &str, segments: &[String]) -> Option<Route> {
        let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
        Some(match (method, &segments[..]) {
            ("POST", ["notifications"]) => Route::Notifications,
            ("GET", ["o", "oauth2", "v2", "auth"]) => Route::Authorize,
            ("POST", ["token"]) => Route::Token,
            ("POST", ["revoke"]) => Route::Revoke,
            ("POST", ["batch", "calendar", "v3"]) => Route::Batch,
            (_, ["calendar", "v3", call @ ..]) => match (method, call) {
                ("POST", ["calendars"]) => Route::CalendarInsert,
                ("GET", ["calendars", _]) => Route::CalendarGet,
                ("DELETE", ["calendars", _]) => Route::CalendarDelete,
                ("PATCH", ["users", "me", "calendarList", _]) => Route::CalendarListPatch,
                ("GET", ["calendars", _, "events"]) => Route::EventList,
                ("POST", ["calendars", _, "events"]) => Route::EventInsert,
                ("GET", ["calendars", _, "events", _]) => Route::EventGet,
                ("PUT", ["calendars", _, "events", _]) => Route::EventUpdate,
                ("PATCH", ["calendars", _, "events", _]) => Route::EventPatch,
                ("DELETE", ["calendars", _, "events", _]) => Route::EventDelete,
                _ => return None,
            },
            ("GET", ["wp-json", "wp", "v2", "apod-basic", day @ ..]) if day.len() < 2 => {
                Route::Apod
            }
            ("GET", ["planetary", "apod"]) => Route::ApodLegacy,
            ("POST", ["summaries"]) => Route::Summaries,
            ("POST", ["fcm", "token"]) => Route::FcmToken,
            ("POST", ["v1", "projects", _, "messages:send"]) => Route::FcmSend,
            ("POST", ["push", _]) => Route::WebPush,
            ("POST", ["webhook"]) => Route::Webhook,
            _ => return None,
        })
    }

    pub fn provider(self) -> Provider {
        match self {
            Route::Notifications => Provider::OneSignal,
            Route::Apod | Route::ApodLegacy => Provider::Nasa,
            Route::Summaries => Provider::Summary,
            Route::FcmToken | Route::FcmSend => Provider::Fcm,
            Route::WebPush => Provider::WebPush,
            Route::Webhook => Provider::Webhook,
            Route::Mail => Provider::Mail,
            _ => Provider::Google,
        }
    }

    /// A call about one event.
    pub(crate) fn is_event(self) -> bool {
        use Route::*;
        matches!(self, EventGet | EventInsert | EventUpdate | EventPatch | EventDelete)
    }

    /// A Calendar call, which may also be a part of a batch.
    pub(crate) fn is_calendar(self) -> bool {
        use Route::*;
        self.is_event()
            || matches!(
                self,
                CalendarInsert | CalendarGet | CalendarDelete | CalendarListPatch | EventList
            )
    }
}
