//! What follows a channel's answer: the log is told, dead devices go, and those whom it could not
//! reach are passed on to their next channel.

use attendrix_clients::channels::Receipt;
use attendrix_rules::push::batch::{self, Call};
use attendrix_rules::push::route::ChannelKind;

use super::Pushes;
use super::store::{self, Answer};
use crate::error::Result;
use crate::worker::transaction;

impl Pushes {
    /// Ends these calls, inside the caller's transaction.
    pub(super) fn finish(&mut self, finished: &[(&Call, &Receipt)]) -> Result<()> {
        if finished.is_empty() {
            return Ok(());
        }
        let in_use = &self.channels.in_use;
        let may_go_on = |(call, receipt): &&(&Call, &Receipt)| {
            !receipt.unreached.is_empty() && in_use.iter().any(|kind| Some(*kind) != call.channel)
        };
        let unfinished: Vec<_> = finished.iter().filter(may_go_on).collect();
        if !unfinished.is_empty() {
            let students = unfinished.iter().flat_map(|(_, receipt)| &receipt.unreached);
            let router = self.router(students.copied())?;
            let onward = unfinished.iter().flat_map(|(call, receipt)| {
                let calls = batch::pass_on(call, &receipt.unreached, &router);
                calls.into_iter().map(|next| (call.idempotency_key, next))
            });
            store::pass_on(&onward.collect::<Vec<_>>())?;
            for (call, receipt) in unfinished {
                // It has created a message, and listed these as skipped.
                if call.channel == Some(ChannelKind::OneSignal) && receipt.onesignal_id.is_some() {
                    self.partly_subscribed.extend(&receipt.unreached);
                }
            }
        }
        let answers = finished
            .iter()
            .map(|(call, receipt)| Answer { idempotency_key: call.idempotency_key, receipt });
        store::settle(&answers.collect::<Vec<_>>())
    }
}

/// What an attempt has shown of devices holds whether or not its call is finished.
pub(super) fn note_devices(call: &Call, receipt: &Receipt, is_finished: bool) -> Result<()> {
    // Were this commit lost, the push would be sent again, and nothing there could tell.
    if call.channel.is_some_and(|channel| !channel.has_idempotency_key()) {
        transaction::commit_durably();
    }
    let key = call.idempotency_key;
    if !receipt.dead_devices.is_empty() {
        store::remove_dead_devices(key, &receipt.dead_devices)?;
    }
    if !is_finished && !receipt.reached_devices.is_empty() {
        store::note_reached_devices(key, &receipt.reached_devices, receipt.remark.as_deref())?;
    }
    Ok(())
}
