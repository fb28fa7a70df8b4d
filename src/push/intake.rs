//! Splits queue messages into log rows, in the transaction that deletes them.

use attendrix_rules::Instant;
use attendrix_rules::message::PushMessage;
use attendrix_rules::retry::Setback;
use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::Pushes;
use crate::db;
use crate::error::Result;
use crate::worker::claims::Message;
use crate::worker::{Turn, transaction};

#[derive(Deserialize)]
struct Read {
    messages: Vec<Message>,
    more: bool,
    /// When the next delayed message is due.
    next_at: Option<Instant>,
}

#[derive(Serialize)]
struct Parsed {
    msg_id: Option<i64>,
    #[serde(flatten)]
    body: PushMessage,
}

/// Returns whether more messages are due.
pub(super) fn split(turn: &mut Turn<Pushes>) -> Result<bool> {
    let read: Read = transaction::run("reading the queue", || {
        db::query("SELECT attendrix_impl.read_push_messages()", ())
    })?;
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
        let refused: Vec<(i64, String)> = transaction::run("splitting messages", || {
            db::query("SELECT attendrix_impl.split_push_messages($1)", part)
        })?;
        for (msg_id, why) in refused {
            let ticket = tickets.iter().find(|ticket| ticket.msg_id == Some(msg_id));
            setbacks.extend(ticket.map(|ticket| (ticket.clone(), Setback::Fatal(why))));
        }
        Ok(())
    })?;
    setbacks.extend(failed.iter().map(|(index, error)| (tickets[*index].clone(), error.into())));
    turn.set_back(&setbacks)?;
    Ok(read.more)
}
