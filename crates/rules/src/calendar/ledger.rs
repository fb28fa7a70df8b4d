//! The life of one event id at Google: which call comes next, and what each answer changes.

use serde::{Deserialize, Serialize};

use super::Event;

/// Calls for one event that may each be answered "try another way" before it is set aside.
const MAX_DETOURS: u8 = 6;

/// What we know of an event id.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdState {
    /// Google has not confirmed that it knows the id.
    Free,
    /// Google knows the id, whether the event is live or deleted.
    Taken,
    /// Taken, and our sequence number for it is behind.
    Behind,
    /// A write was forbidden. The id is stuck if its event is deleted, which a get will show.
    Barred,
}

/// One difference between the timetable and the ledger.
#[derive(Clone, Debug, Deserialize)]
pub struct Change {
    pub item_id: String,
    pub event_id: String,
    pub id_state: IdState,
    pub sequence: i32,
    pub detours: u8,
    /// None if the event must go.
    pub event: Option<Event>,
    /// What the ledger records once Google holds `event`.
    pub content_hash: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb<'a> {
    Insert(&'a Event),
    /// Also revives a deleted event.
    Update(&'a Event),
    Get,
    Delete,
}

/// Google's answer to one call about an event.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done {
        etag: Option<String>,
        sequence: Option<i32>,
    },
    /// A get showed the event as deleted.
    Deleted {
        sequence: Option<i32>,
    },
    /// 409 `duplicate`.
    Duplicate,
    /// 404 while the calendar exists, or 410.
    Missing,
    /// 403 `forbidden` while the calendar exists.
    Forbidden,
    StaleSequence,
    /// Any other 400.
    Invalid(String),
    /// The call may or may not have landed, and says nothing about the event.
    Unsettled,
}

/// An event's ledger row after an answer.
#[derive(Debug, PartialEq, Serialize)]
pub struct Entry {
    pub item_id: String,
    pub event_id: String,
    pub id_state: IdState,
    pub sequence: i32,
    /// Beside a refusal, 0 means that the content was at fault, and more that a repair may try again.
    pub detours: u8,
    /// Set when nothing more is to be sent for this content.
    pub content_hash: Option<i64>,
    pub etag: Option<String>,
    /// Why Google does not hold this content.
    pub refusal: Option<String>,
}

impl Change {
    pub fn verb(&self) -> Verb<'_> {
        match (&self.event, self.id_state) {
            (_, IdState::Barred) => Verb::Get,
            (None, _) => Verb::Delete,
            (Some(event), IdState::Free) => Verb::Insert(event),
            (Some(event), IdState::Taken) => Verb::Update(event),
            (Some(_), IdState::Behind) => Verb::Get,
        }
    }

    pub fn after(&self, answer: &Answer) -> Entry {
        let same = Entry {
            item_id: self.item_id.clone(),
            event_id: self.event_id.clone(),
            id_state: self.id_state,
            sequence: self.sequence,
            detours: self.detours,
            content_hash: None,
            etag: None,
            refusal: None,
        };
        let content_hash = Some(self.content_hash);
        let detours = self.detours.saturating_add(1);
        let entry = match (self.verb(), answer) {
            (_, Answer::Unsettled) => return same,
            (_, Answer::Invalid(why)) => {
                Entry { content_hash, detours: 0, refusal: Some(why.clone()), ..same }
            }
            (_, Answer::Deleted { .. } | Answer::Missing | Answer::Forbidden)
                if self.id_state == IdState::Barred =>
            {
                match self.event {
                    None => Entry { id_state: IdState::Taken, content_hash, detours: 0, ..same },
                    // The next id follows from the stuck one, so a repeat after a crash arrives at the same.
                    Some(_) => Entry {
                        event_id: super::event_id(&self.event_id, "next"),
                        id_state: IdState::Free,
                        sequence: 0,
                        ..same
                    },
                }
            }
            (Verb::Get, Answer::Done { sequence, .. } | Answer::Deleted { sequence }) => {
                Entry { id_state: IdState::Taken, sequence: sequence.unwrap_or(0), ..same }
            }
            (_, Answer::Done { etag, sequence }) => Entry {
                id_state: IdState::Taken,
                sequence: sequence.unwrap_or(self.sequence),
                detours: 0,
                content_hash,
                etag: etag.clone(),
                ..same
            },
            (Verb::Delete, Answer::Missing | Answer::Deleted { .. }) => {
                Entry { content_hash, detours: 0, ..same }
            }
            (_, Answer::Duplicate | Answer::Deleted { .. }) => {
                Entry { id_state: IdState::Taken, detours, ..same }
            }
            (_, Answer::StaleSequence) => Entry { id_state: IdState::Behind, detours, ..same },
            (_, Answer::Missing) => Entry { id_state: IdState::Free, sequence: 0, detours, ..same },
            (Verb::Insert(_), Answer::Forbidden) => Entry { detours, ..same },
            // A new id at once would double the event if it is still live.
            (_, Answer::Forbidden) => Entry { id_state: IdState::Barred, detours, ..same },
        };
        if entry.detours < MAX_DETOURS {
            return entry;
        }
        let refusal = Some(format!(
            "Google turned down {MAX_DETOURS} calls for this event, the last as {answer:?}"
        ));
        Entry { content_hash, refusal, ..entry }
    }
}
