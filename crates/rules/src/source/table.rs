//! What is known of one table between passes: how fresh it is, why it cannot be read, and how far
//! its verification has got.

use std::time::{Duration, Instant};

use super::comparison::Comparison;
use super::pass::{Known, Member};
use super::{Depth, Group, Shape};

/// Before a large table is verified by slices.
const MOST_CHECKS: u32 = 3;

/// It reads as what follows a table's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("is locked at the source")]
    Locked,
    /// It took too long, or brought too much.
    #[error("is too large to read: {0}")]
    TooMuch(String),
    #[error("cannot be mirrored: {0}")]
    Refused(String),
}

#[derive(Debug)]
pub struct TableReport {
    pub name: String,
    pub is_slow: bool,
    pub is_stopped: bool,
    /// Whether its group's instant holds for it.
    pub is_current: bool,
    pub fault: Option<String>,
    /// Said once.
    pub verified: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Table {
    pub shape: Shape,
    pub known: Known,
    pub is_current: bool,
    /// Its last failure, with the time of the first, until a pass has gone through.
    pub fault: Option<(ReadError, Instant)>,
    failures: u32,
    /// It is in no pass until a trial, which is due then, has gone through.
    pub trial_at: Option<Instant>,
    /// When the last whole comparison began.
    pub verified: Option<Instant>,
    pub is_verification_new: bool,
    rotation: Option<(Instant, Comparison)>,
    /// Checks by pages that have failed since, as one does if a row is deleted meanwhile.
    failed_checks: u32,
}

impl Table {
    pub fn knowing(known: Known) -> Self {
        Self { known, ..Self::default() }
    }

    pub fn group(&self) -> Group {
        if self.shape.is_slow { Group::Slow } else { Group::News }
    }

    pub fn is_readable_in(&self, group: Group) -> bool {
        self.group() == group && !self.shape.is_stopped && self.trial_at.is_none()
    }

    fn take_verification(&mut self, member: &Member, began: Instant) {
        let mut verified = (member.is_verified == Some(true)).then_some(began);
        self.failed_checks += u32::from(member.is_verified == Some(false));
        if let Some(comparison) = member.comparison.clone().filter(|it| it.depth == Depth::Contents)
        {
            let rotation = self.rotation.take().filter(|_| member.comparisons == 0);
            let since = rotation.map_or(began, |(since, _)| since);
            match comparison.question() {
                Some(_) => self.rotation = Some((since, comparison)),
                None => verified = Some(since),
            }
        }
        if verified.is_some() {
            (self.verified, self.is_verification_new, self.failed_checks) = (verified, true, 0);
        }
    }

    pub fn member(&self) -> Member {
        Member::new(self.shape.clone(), self.known.clone())
    }

    /// With its turn in the rotation.
    pub fn rotating_member(&self) -> Member {
        let mut member = self.member();
        if !(self.failed_checks < MOST_CHECKS && member.verify_by_pages()) {
            let begun = self.rotation.as_ref().map(|(_, comparison)| comparison.clone());
            let comparison = begun.unwrap_or_else(|| Comparison::new(&self.shape, Depth::Contents));
            member.rotate(comparison, if self.shape.is_slow { 8 } else { 1 });
        }
        member
    }

    /// A pass that began then has gone through with it.
    pub fn take_pass(&mut self, member: &Member, began: Instant) {
        (self.known, self.fault, self.failures) = (member.known.clone(), None, 0);
        self.take_verification(member, began);
    }

    /// Leaves it out of the passes. A lock is tried at each poll, and any other fault less and less.
    pub fn blame(&mut self, why: ReadError, poll: Duration, now: Instant) {
        let earlier = self.fault.take().filter(|(earlier, _)| *earlier == why);
        let polls = if why == ReadError::Locked { 1 } else { 2 << self.failures.min(4) };
        self.fault = Some((why, earlier.map_or(now, |(_, since)| since)));
        (self.failures, self.trial_at) = (self.failures + 1, Some(now + poll * polls));
    }

    pub fn report(&self) -> TableReport {
        TableReport {
            name: self.shape.name.clone(),
            is_slow: self.shape.is_slow,
            is_stopped: self.shape.is_stopped,
            is_current: self.is_current && self.trial_at.is_none(),
            fault: match &self.fault {
                // Most migrations are over by then.
                Some((ReadError::Locked, _)) if self.failures < 3 => None,
                fault => fault.as_ref().map(|(failure, _)| failure.to_string()),
            },
            verified: self.verified.filter(|_| self.is_verification_new),
        }
    }
}
