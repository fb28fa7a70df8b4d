//! The way in: a queue's messages become jobs or log rows, in the transaction that deletes them.

use attendrix_rules::retry::{Failure, History};
use attendrix_rules::text::one_line;
use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::claim::{Claim, Work};
use super::{Feature, Turn, store, transaction};
use crate::error::Result;

/// Messages that are taken in one transaction, at most.
const MOST_MESSAGES: usize = 2000;

#[derive(Serialize)]
pub struct Message<T> {
    pub msg_id: i64,
    #[serde(flatten)]
    pub body: T,
    #[serde(skip)]
    history: History,
}

/// A message that can never be taken, and is still in the queue.
#[derive(Deserialize)]
pub struct Refusal {
    msg_id: i64,
    reason: String,
}

fn claim_on(msg_id: i64, history: History) -> Claim {
    Claim { work: Work::Message(msg_id), history, ..Claim::default() }
}

impl<F: Feature> Turn<F> {
    /// Has `take` store and delete the due messages. One that cannot be parsed, or that `take`
    /// refuses, is a dead letter. Returns whether more are due.
    pub fn take_messages<T>(
        &mut self,
        parse: impl Fn(&str) -> Result<T, String>,
        take: impl Fn(&[Message<T>]) -> Result<Vec<Refusal>>,
    ) -> Result<bool> {
        let read =
            transaction::run("reading the queue", || store::read_messages(F::KIND, MOST_MESSAGES))?;
        self.wake_at(if read.more { Some(Utc::now()) } else { read.next_at });
        let (mut messages, mut failures) = (Vec::new(), Vec::new());
        for store::Unparsed { msg_id, body, history } in read.messages {
            // Anyone may send a message with any headers, and bad ones must not spoil its batch.
            let history = serde_json::from_value(history).unwrap_or_default();
            let too_large = || "the message is too large: the limit is 8 MB".to_owned();
            match body.as_deref().ok_or_else(too_large).and_then(&parse) {
                Ok(body) => messages.push(Message { msg_id, body, history }),
                // The reason may quote the message.
                Err(why) => {
                    failures.push((claim_on(msg_id, history), Failure::Fatal(one_line(&why))))
                }
            }
        }
        let failed = transaction::isolate(&messages, |part| {
            for Refusal { msg_id, reason } in transaction::run("taking messages", || take(part))? {
                failures.push((claim_on(msg_id, History::default()), Failure::Fatal(reason)));
            }
            Ok(())
        })?;
        for (index, error) in &failed {
            let Message { msg_id, history, .. } = messages[*index];
            failures.push((claim_on(msg_id, history), error.into()));
        }
        self.fail(&failures)?;
        Ok(read.more)
    }
}
