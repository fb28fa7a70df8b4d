//! Lets go of pushes that are held for quiet hours which the student has since changed, and of
//! calls that have expired while they waited.

use std::time::{Duration, Instant};

use super::{Pushes, store};
use crate::error::{Blame, Result};
use crate::settings;
use crate::worker::{Turn, transaction};

/// Each look reads the preferences of every student with a held push.
const POLLS_BETWEEN_LOOKS: u32 = 15;
const LONGEST_GAP: Duration = Duration::from_secs(30);

impl Pushes {
    pub(super) fn review_held(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        let gap = (settings::POLL_INTERVAL.get() * POLLS_BETWEEN_LOOKS).min(LONGEST_GAP);
        if let Some(left) = self.held_reviewed_at.and_then(|at| gap.checked_sub(at.elapsed())) {
            turn.wake_in(left);
            return Ok(());
        }
        self.held_reviewed_at = Some(Instant::now());
        turn.wake_in(gap);
        let review =
            || store::expire_waiting_calls().and_then(|()| store::release_from_quiet_hours());
        match transaction::run("reviewing held pushes", review) {
            // Pushes that are due must still leave.
            Err(error) if error.blame() != Blame::Surroundings => {
                pgrx::warning!("attendrix could not review the held pushes: {error}");
                Ok(())
            }
            other => other,
        }
    }
}
