//! Lets announcements leave when they are due, one in a turn.

use std::time::Duration;

use attendrix_rules::Instant;
use chrono::Utc;

use super::{Pushes, store};
use crate::worker::{Turn, transaction};

pub(super) fn send(turn: &mut Turn<Pushes>, due_at: Option<Instant>) {
    if due_at.is_none_or(|at| at > Utc::now()) {
        return turn.wake_at(due_at);
    }
    match transaction::run("sending an announcement", store::send_announcement) {
        Ok(true) => turn.wake_in(Duration::ZERO),
        // Its author is editing it. Their commit brings a turn, and after a rollback the poll does.
        Ok(false) => {}
        Err(error) => turn.note_error(&error),
    }
}
