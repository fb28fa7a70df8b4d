//! Which of the students' messages a preview shows. The extension words them.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Report;

/// How many messages are shown, and how many people are asked about to find them.
const MESSAGES: usize = 3;
const ASKED: usize = 6;

#[derive(Deserialize, Serialize)]
pub struct Message {
    pub to: String,
    /// Both are none if nothing is sent, and `reason` then says why.
    pub title: Option<String>,
    pub body: Option<String>,
    pub reason: Option<String>,
}

impl Report {
    pub fn people_to_sample(&self) -> Vec<Uuid> {
        self.affected.iter().take(ASKED).map(|person| person.user_id).collect()
    }

    /// From the messages of those people, in their order.
    pub fn samples(&self, mut messages: Vec<Message>) -> Vec<Message> {
        for (message, person) in messages.iter_mut().zip(&self.affected) {
            if message.body.is_none() && person.joins_or_leaves {
                message.reason = Some("joining and leaving are no news".into());
            }
        }
        messages.sort_by_key(|message| message.body.is_none());
        messages.truncate(MESSAGES);
        messages
    }

    /// Its line in the office's history.
    pub fn summary(&self) -> String {
        let mut files: Vec<_> = self.files.iter().map(|origin| &*origin.file).collect();
        files.dedup();
        let counts = &self.counts;
        let parts = [
            (counts.classes_added, "added"),
            (counts.classes_moved, "moved"),
            (counts.classes_lost, "lost"),
            (counts.classes_edited, "edited"),
        ];
        let parts = parts.iter().filter(|(count, _)| *count > 0 && !self.is_first);
        let parts: Vec<_> = parts.map(|(count, verb)| format!("{count} {verb}")).collect();
        let classes = (!parts.is_empty()).then(|| format!(" (classes: {})", parts.join(", ")));
        format!("Imported {}{}", crate::some_of(&files, 5), classes.unwrap_or_default())
    }
}
