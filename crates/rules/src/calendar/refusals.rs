//! Whose fault it is when Google's token endpoint refuses a student. The same reply comes for one
//! restricted account and for a blocked project, and only what others are told sets them apart.

use std::collections::HashMap;

use chrono::TimeDelta;
use uuid::Uuid;

use crate::Instant;

/// So many students refused, with no token for anyone in between, blame the project.
pub const MANY: usize = 5;
/// Tries that a student is given while it may turn out that everyone is refused.
const PATIENCE: u32 = 3;
const MEMORY: TimeDelta = TimeDelta::days(1);

/// What a refusal of a student's next request for a token would show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Blame {
    #[default]
    Undecided,
    /// They have been refused again and again, and few others have.
    ProbablyStudent,
    /// Someone else has been given a token since they were first refused.
    Student,
    Project,
}

#[derive(Debug, Default)]
pub struct Refusals {
    by_grant: HashMap<Uuid, Refused>,
    /// A token was last issued at this time or later.
    issued_at: Option<Instant>,
}

#[derive(Debug)]
struct Refused {
    first_at: Instant,
    last_at: Instant,
    times: u32,
}

impl Refusals {
    pub fn blame(&self, grant: Uuid) -> Blame {
        let is_unexplained = |refused: &&Refused| Some(refused.first_at) >= self.issued_at;
        let many = self.by_grant.values().filter(is_unexplained).nth(MANY - 1).is_some();
        match self.by_grant.get(&grant) {
            Some(refused) if !is_unexplained(&refused) => Blame::Student,
            _ if many => Blame::Project,
            Some(refused) if refused.times >= PATIENCE => Blame::ProbablyStudent,
            _ => Blame::Undecided,
        }
    }

    pub fn note_refusal(&mut self, grant: Uuid, now: Instant) {
        self.by_grant.retain(|_, refused| now - refused.last_at < MEMORY);
        let first = Refused { first_at: now, last_at: now, times: 0 };
        let refused = self.by_grant.entry(grant).or_insert(first);
        (refused.last_at, refused.times) = (now, refused.times.saturating_add(1));
    }

    /// `asked_at` is from before the request: a token that was already on its way when the
    /// refusals began proves nothing about them.
    pub fn note_token(&mut self, grant: Uuid, asked_at: Instant) {
        self.by_grant.remove(&grant);
        self.issued_at = self.issued_at.max(Some(asked_at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Instant {
        Instant::UNIX_EPOCH + TimeDelta::seconds(second)
    }

    fn grant(number: usize) -> Uuid {
        Uuid::from_u128(number as u128)
    }

    fn after_refusing(students: usize) -> Refusals {
        let mut refusals = Refusals::default();
        (0..students).for_each(|student| refusals.note_refusal(grant(student), at(10)));
        refusals
    }

    #[test]
    fn a_few_students_never_blame_the_project() {
        let mut refusals = after_refusing(MANY - 1);
        for times in 1..100 {
            let blame = if times < PATIENCE { Blame::Undecided } else { Blame::ProbablyStudent };
            assert_eq!(refusals.blame(grant(0)), blame);
            refusals.note_refusal(grant(0), at(11));
        }
        assert_eq!(refusals.blame(grant(99)), Blame::Undecided);
    }

    #[test]
    fn many_blame_the_project_until_a_later_request_gets_a_token() {
        let mut refusals = after_refusing(MANY);
        refusals.note_token(grant(98), at(9));
        assert_eq!([0, 99].map(|n| refusals.blame(grant(n))), [Blame::Project; 2]);
        refusals.note_token(grant(1), at(11));
        let blames = [0, 1, 99].map(|n| refusals.blame(grant(n)));
        assert_eq!(blames, [Blame::Student, Blame::Undecided, Blame::Undecided]);
    }

    #[test]
    fn old_refusals_are_forgotten() {
        let mut refusals = after_refusing(MANY);
        refusals.note_refusal(grant(99), at(10) + MEMORY);
        assert_eq!(refusals.blame(grant(99)), Blame::Undecided);
    }
}
