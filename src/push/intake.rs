//! Splits queue messages into log rows, in the transaction that deletes them.

use attendrix_rules::message::PushMessage;
use attendrix_rules::retry::Setback;
use chrono::Utc;

use super::Pushes;
use super::store::{self, Parsed, Refusal};
use crate::error::Result;
use crate::worker::{Turn, transaction};

/// Messages that are split in one transaction, at most.
const MOST_MESSAGES: usize = 2000;

/// Returns whether more messages are due.
pub(super) fn split(turn: &mut Turn<Pushes>) -> Result<bool> {
    let read = transaction::run("reading the queue", || store::read_messages(MOST_MESSAGES))?;
    turn.wake_at(if read.more { Some(Utc::now()) } else { read.next_at });
    let (mut tickets, mut parsed, mut setbacks) = (Vec::new(), Vec::new(), Vec::new());
    for message in read.messages {
        match message.parse(PushMessage::parse) {
            Ok(mut body) => {
                // Every later step then walks the indexes on students in order.
                if let PushMessage::Notice(notice) = &mut body {
                    notice.user_ids.sort_unstable();
                }
                parsed.push(Parsed { msg_id: message.ticket.msg_id, body });
                tickets.push(message.ticket);
            }
            Err(setback) => setbacks.push((message.ticket, setback)),
        }
    }
    let failed = transaction::isolate(&parsed, |part| {
        let refused = transaction::run("splitting messages", || log(part))?;
        for Refusal { msg_id, reason } in refused {
            let ticket = tickets.iter().find(|ticket| ticket.msg_id == Some(msg_id));
            setbacks.extend(ticket.map(|ticket| (ticket.clone(), Setback::Fatal(reason))));
        }
        Ok(())
    })?;
    setbacks.extend(failed.iter().map(|(index, error)| (tickets[*index].clone(), error.into())));
    turn.set_back(&setbacks)?;
    Ok(read.more)
}

fn log(messages: &[Parsed]) -> Result<Vec<Refusal>> {
    let (notices, changes): (Vec<_>, Vec<_>) =
        messages.iter().partition(|message| matches!(message.body, PushMessage::Notice(_)));
    let refused = if notices.is_empty() { Vec::new() } else { store::split_notices(&notices)? };
    if !changes.is_empty() {
        store::split_changes(&changes)?;
    }
    Ok(refused)
}
