//! What Google holds: accounts, grants, calendars and events.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Instant,
};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde_json::{Map, Value};

use super::{Consent, GoogleOptions, event_body::Content, oauth::Code};
use crate::{GoogleCounts, http::Window};

#[derive(Default)]
pub(super) struct Store {
    pub options: GoogleOptions,
    pub counts: GoogleCounts,
    pub users: BTreeMap<String, User>,
    pub calendars: HashMap<String, StoredCalendar>,
    pub consents: VecDeque<Consent>,
    pub codes: HashMap<String, Code>,
    pub refresh_tokens: HashMap<String, Grant>,
    pub access_tokens: HashMap<String, (Grant, Instant)>,
    pub window: Window,
}

#[derive(Default)]
pub(super) struct User {
    /// Raised by each revocation, which thereby ends every token issued before it.
    pub generation: u32,
    pub revoked: bool,
    /// Whether this grant already has a refresh token, so that another needs `prompt=consent`.
    pub offline: bool,
    pub calendars: Vec<String>,
    pub window: Window,
}

impl User {
    pub fn revoke(&mut self) {
        self.generation += 1;
        self.revoked = true;
        self.offline = false;
    }
}

/// What a token stands for.
#[derive(Clone)]
pub(super) struct Grant {
    pub account: String,
    pub generation: u32,
    pub scope: String,
}

pub(super) struct StoredCalendar {
    pub id: String,
    pub owner: String,
    pub generation: u32,
    pub summary: String,
    pub description: Option<String>,
    pub zone: Tz,
    pub list_entry: Map<String, Value>,
    pub deleted: bool,
    pub events: BTreeMap<Box<str>, StoredEvent>,
    pub live: u64,
    /// Counts the writes; ETags and sync tokens are readings of it.
    pub clock: u64,
    pub sync_epoch: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Confirmed,
    Tentative,
    Cancelled,
    Stuck,
}

pub(super) struct StoredEvent {
    pub content: Content,
    pub status: Status,
    pub sequence: u32,
    pub changed: u64,
    pub created: DateTime<Utc>,
    pub updated: DateTime<Utc>,
}

impl StoredEvent {
    pub fn is_live(&self) -> bool {
        matches!(self.status, Status::Confirmed | Status::Tentative)
    }

    pub fn body(&self) -> Value {
        serde_json::from_str(&self.content.json).expect("stored as JSON")
    }

    pub fn etag(&self) -> String {
        etag(self.changed)
    }
}

pub(super) fn etag(clock: u64) -> String {
    format!("\"{}\"", 3_590_000_000_000_000 + clock)
}

impl StoredCalendar {
    /// Inserts or replaces. Moving an event raises its sequence, whatever was sent.
    pub fn put(&mut self, id: &str, content: Content, status: Status, sequence: u32) {
        let now = Utc::now();
        self.clock += 1;
        let mut event = StoredEvent {
            content,
            status,
            sequence,
            changed: self.clock,
            created: now,
            updated: now,
        };
        if let Some(old) = self.events.get(id) {
            let moved =
                (old.content.start, old.content.end) != (event.content.start, event.content.end);
            event.sequence = sequence.max(old.sequence.saturating_add(moved.into()));
            event.created = old.created;
            self.live -= u64::from(old.is_live());
        }
        self.live += u64::from(event.is_live());
        self.events.insert(id.into(), event);
    }

    pub fn set_status(&mut self, id: &str, status: Status) {
        self.put(id, self.events[id].content.clone(), status, 0);
    }
}

impl Store {
    pub fn user(&mut self, name: &str) -> &mut User {
        self.users.entry(name.into()).or_default()
    }

    pub fn stands(&self, grant: &Grant) -> bool {
        self.users.get(&grant.account).map_or(0, |user| user.generation) == grant.generation
    }

    pub fn calendars_of(&self, name: &str) -> impl Iterator<Item = &StoredCalendar> {
        let ids = self.users.get(name).map_or(&[][..], |user| &user.calendars);
        ids.iter().map(|id| &self.calendars[id])
    }

    pub fn add_calendar(&mut self, owner: &str, id: &str, summary: &str, zone: Tz) {
        assert!(!self.calendars.contains_key(id), "the calendar id {id} is taken");
        let user = self.user(owner);
        user.calendars.push(id.into());
        let calendar = StoredCalendar {
            id: id.into(),
            owner: owner.into(),
            generation: user.generation,
            summary: summary.into(),
            description: None,
            zone,
            list_entry: Map::new(),
            deleted: false,
            events: BTreeMap::new(),
            live: 0,
            clock: 0,
            sync_epoch: 0,
        };
        self.calendars.insert(id.into(), calendar);
        self.counts.calendars += 1;
    }

    pub fn delete_calendar(&mut self, id: &str) {
        let owner = self.change(id, |calendar| {
            (calendar.deleted, calendar.live) = (true, 0);
            calendar.events.clear();
            calendar.owner.clone()
        });
        self.user(&owner).calendars.retain(|own| own != id);
        self.counts.calendars -= 1;
    }

    /// The one way to change a calendar, so that the count of live events stays true.
    pub fn change<T>(&mut self, id: &str, act: impl FnOnce(&mut StoredCalendar) -> T) -> T {
        let live = self.calendars.get_mut(id).filter(|calendar| !calendar.deleted);
        let calendar = live.unwrap_or_else(|| panic!("there is no calendar {id}"));
        self.counts.events -= calendar.live;
        let result = act(calendar);
        self.counts.events += calendar.live;
        result
    }
}
