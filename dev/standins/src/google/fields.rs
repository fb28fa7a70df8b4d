//! The `fields` parameter: whatever is not named is left out of the reply.

use std::collections::BTreeMap;

use serde_json::Value;

use super::errors::malformed;
use crate::{Route, http::Answer};

/// Each selected name, and what is selected inside it. An empty selection keeps everything.
#[derive(Default)]
pub(super) struct Selection(BTreeMap<String, Selection>);

/// The names that may follow `parent`, separated by spaces; `None` where any may.
fn names_in(parent: &str) -> Option<&'static str> {
    Some(match parent {
        "items" => {
            "kind etag id status htmlLink created updated summary description location colorId creator organizer \
             start end transparency visibility iCalUID sequence reminders extendedProperties source eventType \
             recurrence recurringEventId attendees"
        }
        "list" => {
            "kind etag summary description updated timeZone accessRole defaultReminders nextPageToken \
             nextSyncToken items"
        }
        "calendar" => "kind etag id summary description location timeZone dataOwner",
        "entry" => {
            "kind etag id summary summaryOverride description timeZone dataOwner accessRole colorId \
             backgroundColor foregroundColor selected hidden defaultReminders"
        }
        "start" | "end" => "date dateTime timeZone",
        "reminders" => "useDefault overrides",
        "extendedProperties" => "private shared",
        _ => return None,
    })
}

impl Selection {
    pub fn parse(text: &str, route: Route) -> Answer<Selection> {
        let root = match route {
            Route::EventList => "list",
            Route::CalendarListPatch => "entry",
            _ if route.is_event() => "items",
            _ => "calendar",
        };
        let mut selection = Selection::default();
        match selection.read_list(text, root, 0) {
            Some("") => Ok(selection),
            _ => Err(malformed("invalidParameter", &format!("Invalid field selection {text}"))),
        }
    }

    /// Reads `a,b/c,d(e,f)` and returns the text after it.
    fn read_list<'a>(&mut self, mut text: &'a str, parent: &str, depth: u8) -> Option<&'a str> {
        loop {
            let rest = self.read_path(text, parent, depth)?;
            let Some(next) = rest.strip_prefix(',') else { return Some(rest) };
            text = next;
        }
    }

    fn read_path<'a>(&mut self, text: &'a str, parent: &str, depth: u8) -> Option<&'a str> {
        let (name, rest) = text.split_at(text.find([',', '/', '(', ')']).unwrap_or(text.len()));
        let known = name == "*"
            || names_in(parent).is_none_or(|names| names.split(' ').any(|known| known == name));
        if name.is_empty() || !known || depth > 8 {
            return None;
        }
        let inner = self.0.entry(name.into()).or_default();
        match rest.split_at_checked(1) {
            Some(("/", rest)) => inner.read_path(rest, name, depth + 1),
            Some(("(", rest)) => inner.read_list(rest, name, depth + 1)?.strip_prefix(')'),
            _ => Some(rest),
        }
    }

    pub fn trim(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.trim(item)),
            Value::Object(fields) => fields.retain(|name, value| {
                self.0.get(name).or(self.0.get("*")).inspect(|inner| inner.trim(value)).is_some()
            }),
            _ => {}
        }
    }
}
