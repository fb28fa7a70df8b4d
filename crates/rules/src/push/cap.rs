//! The per-student cap. OneSignal disables an app that sends more than ten messages per
//! subscription in 15 minutes; holding each student below ten keeps the sum below that too.

use std::collections::HashMap;

use chrono::TimeDelta;
use uuid::Uuid;

use crate::Instant;

/// How long a push counts against the cap.
pub const WINDOW: TimeDelta = TimeDelta::minutes(15);

/// How much of the cap a push may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// A third is kept from it, so that bulk cannot crowd out a cancellation.
    Bulk,
    /// Two places are kept from it, for a reminder and for news of a class within the hour.
    News,
    Urgent,
    /// Counted, but never held. Only a person's decision gives a push this.
    Exempt,
}

impl Priority {
    pub fn of(notification_type: &str, urgent: bool, can_wait: bool) -> Self {
        match (urgent, can_wait) {
            (true, _) if notification_type == "urgent_announcement" => Self::Exempt,
            (false, _) => Self::Bulk,
            (true, true) => Self::News,
            (true, false) => Self::Urgent,
        }
    }
}

/// The times of each student's recent pushes, oldest first.
#[derive(Default)]
pub struct Cap {
    /// Pushes allowed in the window; 0 lifts the cap.
    pub limit: usize,
    recent: HashMap<Uuid, Vec<Instant>>,
    tidied_at: Option<Instant>,
}

impl Cap {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// When the student next has room, if not now. `planned` pushes are about to leave.
    pub fn full_until(
        &self,
        student: Uuid,
        priority: Priority,
        planned: usize,
        now: Instant,
    ) -> Option<Instant> {
        if self.limit == 0 {
            return None;
        }
        let allowed = self.limit
            - match priority {
                Priority::Bulk => self.limit / 3,
                Priority::News => (self.limit / 3).min(2),
                Priority::Urgent => 0,
                Priority::Exempt => return None,
            };
        let Some(left) = allowed.checked_sub(planned + 1) else { return Some(now + WINDOW) };
        let blocking = self.recent.get(&student)?.iter().nth_back(left)?;
        Some(*blocking + WINDOW).filter(|free_at| *free_at > now)
    }

    pub fn record(&mut self, student: Uuid, at: Instant) {
        if self.limit == 0 {
            return;
        }
        if self.tidied_at.is_none_or(|last| at - last > WINDOW) {
            self.recent.retain(|_, times| times.last().is_some_and(|last| at - *last < WINDOW));
            self.tidied_at = Some(at);
        }
        let times = self.recent.entry(student).or_default();
        times.retain(|time| at - *time < WINDOW);
        times.push(at);
    }

    /// Whether a push that was counted `at` that time still takes up room.
    pub fn counts(&self, student: Uuid, at: Instant, now: Instant) -> bool {
        now - at < WINDOW
            && self.recent.get(&student).is_some_and(|times| position(times, at).is_some())
    }

    /// A push counted at `first` is tried again at `now`, and may only then be delivered.
    pub fn postpone(&mut self, student: Uuid, first: Instant, now: Instant) {
        if let Some(times) = self.recent.get_mut(&student)
            && let Some(index) = position(times, first)
        {
            times.remove(index);
        }
        self.record(student, now);
    }
}

/// A time comes back from Postgres rounded.
fn position(times: &[Instant], at: Instant) -> Option<usize> {
    times.iter().position(|time| (*time - at).abs() < TimeDelta::milliseconds(1))
}
