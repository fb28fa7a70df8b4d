//! News of the timetable in a batch: worded before the decision, and noted with it.

use std::collections::HashMap;

use attendrix_rules::Instant;
use attendrix_rules::news::{self, Telling};
use attendrix_rules::push::Catalogue;
use attendrix_rules::push::batch::Batch;
use attendrix_rules::push::decide::{Candidate, Outcome};
use uuid::Uuid;

use super::store;
use crate::error::Result;
use crate::settings;

/// A student has at most one row whose news is theirs to be told.
pub(super) struct Tellings(HashMap<Uuid, (String, Telling)>);

impl Tellings {
    pub fn word(candidates: &mut [Candidate], catalogue: &Catalogue, now: Instant) -> Self {
        let window = settings::change_window();
        let worded = candidates.iter_mut().filter_map(|candidate| {
            let telling = news::word(candidate, catalogue, window, now)?;
            Some((candidate.user_id, (candidate.dedup_key.clone(), telling)))
        });
        Self(worded.collect())
    }

    /// News that waits, or that fails, stays owed.
    pub fn record(mut self, batch: &Batch) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut take = |student: &Uuid, key: &String| {
            self.0.get(student).filter(|(own, _)| own == key)?;
            self.0.remove(student).map(|(_, telling)| telling)
        };
        let recipients =
            batch.calls.iter().flat_map(|call| call.user_ids.iter().zip(&call.dedup_keys));
        let mut tellings: Vec<_> =
            recipients.filter_map(|(student, key)| take(student, key)).collect();
        tellings.extend(batch.set_aside.iter().filter_map(|row| {
            let telling = take(&row.user_id, &row.dedup_key)?;
            match row.why.outcome {
                Outcome::Held | Outcome::Failed => None,
                Outcome::BeforeCutover => Some(telling.dropped()),
                _ => Some(telling.unsent()),
            }
        }));
        if tellings.is_empty() { Ok(()) } else { store::record_news(&tellings) }
    }
}
