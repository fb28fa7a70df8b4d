//! Splits messages about many students into one for each, in the transaction that deletes them.

use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::message::Audience;
use serde::Deserialize;

use super::Calendars;
use crate::db;
use crate::error::Result;
use crate::worker::claims::Message;
use crate::worker::{Turn, transaction};

#[derive(Deserialize)]
pub(super) struct Outlook {
    audiences: Vec<Message>,
    pub errands_due: bool,
    pub syncs_due: bool,
    /// When the next hidden message appears.
    next_at: Option<Instant>,
}

pub(super) fn split(turn: &mut Turn<Calendars>) -> Result<Outlook> {
    let mut outlook: Outlook = transaction::run("reading the queue", || {
        db::query("SELECT attendrix_impl.calendar_outlook()", ())
    })?;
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
        transaction::run("splitting messages", || {
            db::run("SELECT attendrix_impl.split_calendar_messages($1)", part)
        })
    })?;
    setbacks
        .extend(failed.iter().map(|(index, error)| (audiences[*index].0.clone(), error.into())));
    turn.set_back(&setbacks)?;
    Ok(outlook)
}
