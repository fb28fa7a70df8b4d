//! The notify worker's claims are on frozen calls. Its messages are split without one.

use attendrix_rules::Instant;
use uuid::Uuid;

use super::{Pushes, store};
use crate::error::Result;
use crate::worker::Kind;
use crate::worker::claims::{Claims, Ruling, Ticket};

impl Claims for Pushes {
    const KIND: Kind = Kind::Notify;

    fn renew(tickets: &[&Ticket]) -> Result<()> {
        store::renew_calls(&tickets.iter().map(|ticket| ticket.claim).collect::<Vec<_>>())
    }

    fn set_back(rulings: &[Ruling]) -> Result<()> {
        let (messages, calls): (Vec<_>, Vec<_>) =
            rulings.iter().partition(|ruling| ruling.ticket.msg_id.is_some());
        if !calls.is_empty() {
            store::set_back_calls(&calls)?;
        }
        messages.into_iter().try_for_each(Self::set_back_message)
    }

    fn stray_suspects(kept: &[Uuid]) -> Result<Vec<Ticket>> {
        store::stray_suspects(kept)
    }

    fn release(kept: &[Uuid], crashed: bool) -> Result<()> {
        store::release_calls(kept, crashed)
    }

    fn next_suspect() -> Result<Option<Instant>> {
        store::next_suspect()
    }
}
