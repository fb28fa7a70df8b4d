//! How much of the source's time the looks may take.

use std::time::{Duration, Instant};

use super::Group;

/// Of one core, by [`Group`]. Together they leave a tenth of 5% for the probes and the writes.
const SHARES: [f64; 2] = [0.034, 0.011];
/// Seconds that may be saved up, so that a burst of edits is not slowed.
const MOST_SAVED: [f64; 2] = [1.5, 0.5];

pub struct Pace {
    /// Seconds of the source's time in hand, or owed.
    balances: [f64; 2],
    at: Instant,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { balances: MOST_SAVED, at: now }
    }

    /// What news cannot save goes to the slow tables.
    pub fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.at).as_secs_f64();
        let [news, slow] = [0, 1].map(|group| self.balances[group] + SHARES[group] * elapsed);
        let spare = (news - MOST_SAVED[0]).max(0.0);
        self.balances = [news - spare, (slow + spare).min(MOST_SAVED[1])];
        self.at = now;
    }

    pub fn spend(&mut self, group: Group, time: Duration) {
        self.balances[group as usize] -= time.as_secs_f64();
    }

    /// Whether the group owes no more than `overdraft`.
    pub fn allows(&self, group: Group, overdraft: Duration) -> bool {
        self.balances[group as usize] >= -overdraft.as_secs_f64()
    }
}
