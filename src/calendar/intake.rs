//! Splits messages about many students into one for each, in the transaction that deletes them.

use std::time::Duration;

use attendrix_rules::message::Audience;

use super::Calendars;
use super::store::{self, Outlook};
use crate::error::Result;
use crate::worker::{Turn, transaction};

/// Messages that are split in one turn.
const MOST_AUDIENCES: usize = 500;

pub(super) fn split(turn: &mut Turn<Calendars>) -> Result<Outlook> {
    let mut outlook = transaction::run("reading the queue", || store::outlook(MOST_AUDIENCES))?;
    turn.wake_at(outlook.next_at);
    let (mut audiences, mut setbacks) = (Vec::new(), Vec::new());
    for message in outlook.audiences.drain(..) {
        turn.wake_in(Duration::ZERO);
        match message.parse(Audience::parse) {
            Ok(audience) => audiences.push((message.ticket, audience)),
            Err(setback) => setbacks.push((message.ticket, setback)),
        }
    }
    let failed = transaction::isolate(&audiences, |part| {
        transaction::run("splitting messages", || store::split_messages(part))
    })?;
    setbacks
        .extend(failed.iter().map(|(index, error)| (audiences[*index].0.clone(), error.into())));
    turn.set_back(&setbacks)?;
    Ok(outlook)
}
