//! What follows a channel's answer: the log is told, dead devices go, and those whom it could not
//! reach are passed on to their next channel.

use std::collections::HashSet;

use attendrix_clients::channels::Receipt;
use attendrix_rules::push::batch::{self, Call};
use uuid::Uuid;

use super::Pushes;
use super::store::{self, Answer};
use crate::error::Result;
use crate::worker::transaction;

type Answered<'a> = (&'a Call, &'a Receipt);

impl Pushes {
    /// Ends the `finished` calls, inside the caller's transaction, and those of the `rejected` whose
    /// student has another channel. The rest of those are left to become dead letters.
    pub(super) fn finish(
        &mut self,
        finished: &[Answered<'_>],
        rejected: &[Answered<'_>],
    ) -> Result<()> {
        let passed_on = self.pass_on(finished.iter().chain(rejected))?;
        let replaced =
            rejected.iter().filter(|(call, _)| passed_on.contains(&call.idempotency_key));
        let answers: Vec<_> = (finished.iter().chain(replaced))
            .map(|(call, receipt)| Answer { idempotency_key: call.idempotency_key, receipt })
            .collect();
        if answers.is_empty() { Ok(()) } else { store::settle(&answers) }
    }

    /// Returns the calls that any recipient has gone on from.
    fn pass_on<'a>(
        &mut self,
        answered: impl Iterator<Item = &'a Answered<'a>>,
    ) -> Result<HashSet<Uuid>> {
        let in_use = &self.channels.in_use;
        let may_go_on = |(call, receipt): &&Answered<'_>| {
            !receipt.unreached.is_empty() && in_use.iter().any(|kind| Some(*kind) != call.channel)
        };
        let unfinished: Vec<_> = answered.filter(may_go_on).collect();
        if unfinished.is_empty() {
            return Ok(HashSet::new());
        }
        let students = unfinished.iter().flat_map(|(_, receipt)| &receipt.unreached);
        let router = self.router(students.copied())?;
        let onward = unfinished.iter().flat_map(|(call, receipt)| {
            let calls = batch::pass_on(call, &receipt.unreached, &router);
            calls.into_iter().map(|next| (call.idempotency_key, next))
        });
        let onward: Vec<_> = onward.collect();
        store::pass_on(&onward)?;
        // OneSignal has created a message, and listed these as skipped.
        let skipped = unfinished.iter().filter(|(_, receipt)| receipt.onesignal_id.is_some());
        self.partly_subscribed.extend(skipped.flat_map(|(_, receipt)| &receipt.unreached));
        Ok(onward.into_iter().map(|(earlier, _)| earlier).collect())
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
    if !receipt.refusals.is_empty() {
        store::note_refusals(&receipt.refusals)?;
    }
    if !is_finished && !receipt.reached_devices.is_empty() {
        store::note_reached_devices(key, &receipt.reached_devices, receipt.remark.as_deref())?;
    }
    Ok(())
}
