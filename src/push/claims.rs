//! Claims on frozen calls. They are too many, and too short-lived, to be jobs.

use attendrix_rules::Instant;
use uuid::Uuid;

use super::{Pushes, store};
use crate::error::Result;
use crate::worker::claim::{Claim, FailedWork, OwnClaims};

impl OwnClaims for Pushes {
    fn renew(claims: &[Uuid]) -> Result<()> {
        store::renew_calls(claims)
    }

    fn fail(failed: &[&FailedWork]) -> Result<()> {
        store::fail_calls(failed)
    }

    fn stray_suspects(kept: &[Uuid]) -> Result<Vec<Claim>> {
        store::stray_suspects(kept)
    }

    fn release(kept: &[Uuid], crashed: bool) -> Result<()> {
        store::release_calls(kept, crashed)
    }

    fn next_suspect() -> Result<Option<Instant>> {
        store::next_suspect()
    }
}
