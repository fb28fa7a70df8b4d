//! Most calls are answered within a moment, and their log rows are then written only once more,
//! with the outcome. Until then such a row is still due, and only this worker knows that it must not
//! be decided again. A call *marks* its rows as `sending` if its answer is slow, and in any case
//! before it loses its claim, as after a failure or a crash.
//!
//! News is marked at once, since a row that is due takes in later changes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use attendrix_rules::push::batch::Call;
use uuid::Uuid;

use super::{Pushes, store};
use crate::error::Result;
use crate::worker::{Turn, transaction};

const PATIENCE: Duration = Duration::from_millis(500);

/// By call, since when.
#[derive(Default)]
pub struct Unmarked(HashMap<Uuid, Instant>);

impl Unmarked {
    pub fn add(&mut self, calls: &[Call]) {
        let now = Instant::now();
        self.0.extend(calls.iter().map(|call| (call.idempotency_key, now)));
    }

    /// The calls under way whose rows are still due.
    pub fn calls<'t>(&self, turn: &'t Turn<Pushes>) -> Vec<&'t Call> {
        let calls = turn.in_flight().map(|request| &request.call.1.call);
        calls.filter(|call| self.0.contains_key(&call.idempotency_key)).collect()
    }

    pub fn mark_slow(&mut self, turn: &mut Turn<Pushes>) -> Result<()> {
        self.0.retain(|claim, _| turn.is_in_flight(claim));
        self.mark(|since| since.elapsed() >= PATIENCE)?;
        if let Some(first) = self.0.values().min() {
            turn.wake_in(PATIENCE.saturating_sub(first.elapsed()));
        }
        Ok(())
    }

    pub fn mark_all(&mut self) -> Result<()> {
        self.mark(|_| true)
    }

    fn mark(&mut self, is_chosen: impl Fn(&Instant) -> bool) -> Result<()> {
        let chosen = self.0.iter().filter(|(_, since)| is_chosen(since));
        let keys: Vec<Uuid> = chosen.map(|(key, _)| *key).collect();
        if !keys.is_empty() {
            transaction::run("marking calls", || store::mark_calls(&keys))?;
            keys.iter().for_each(|key| _ = self.0.remove(key));
        }
        Ok(())
    }
}
