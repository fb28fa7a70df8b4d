//! Claims frozen calls for an attempt, with the same key and text.

use std::time::Duration;

use attendrix_clients::channels::Receipt;
use attendrix_rules::Instant;
use attendrix_rules::push::batch::{self, Call};
use attendrix_rules::push::route::ChannelKind;
use attendrix_rules::retry::History;
use chrono::Utc;

use super::store::{self, Claimed, Wanted, Withdrawal};
use super::{Lane, MOST_ROWS, Pushes};
use crate::error::Result;
use crate::settings;
use crate::worker::claim::Claim;
use crate::worker::{Turn, transaction};

impl Pushes {
    pub(super) fn reclaim(
        &mut self,
        turn: &mut Turn<Self>,
        channel: ChannelKind,
    ) -> Result<Vec<(Call, History)>> {
        let is_troubled = self.channels.is_troubled(turn, channel);
        // Each would be tried alone, with all other channels waiting for it.
        if turn.suspects_only() && is_troubled && self.channels.in_use != [channel] {
            turn.wake_in(Duration::ZERO);
            return transaction::run("clearing suspects", || store::clear_suspects(channel))
                .map(|()| Vec::new());
        }
        let room = self.channels.room(turn, channel, Lane::Waiting);
        let may_mail = || transaction::run("looking for addresses", store::has_email_addresses);
        if room == 0
            || (channel == ChannelKind::Email
                && self.channels.client(channel).is_some()
                && !may_mail()?)
        {
            return Ok(Vec::new());
        }
        let now = Utc::now();
        let wanted = Wanted {
            channel,
            room,
            most_recipients: MOST_ROWS,
            busy: turn.in_flight().map(|request| request.claim.id).collect(),
            suspects_only: turn.suspects_only(),
            // Otherwise a few urgent calls that are at fault themselves could take every probe.
            by_age: is_troubled && turn.room(channel.name()) == 1,
        };
        let claimed = transaction::run("claiming calls", || {
            // The call's own commit may never have reached a standby. And if the call brings the
            // server down, the next start must know that it was running.
            transaction::commit_durably();
            store::claim_calls(&wanted, now)
        })?;
        if !claimed.is_empty() {
            turn.wake_in(Duration::ZERO);
        }
        let mut calls = Vec::new();
        let failed = transaction::isolate(&claimed, |part| {
            calls.extend(transaction::run("checking calls", || self.check(part, now))?);
            Ok(())
        })?;
        let failures = failed.iter().map(|(index, error)| {
            let Claimed { call, history, .. } = &claimed[*index];
            (Claim::of_call(call, *history), error.into())
        });
        turn.fail(&failures.collect::<Vec<_>>())?;
        Ok(calls)
    }

    /// Returns the calls that are still to be made, with their addresses as they are now.
    fn check(&mut self, claimed: &[Claimed], now: Instant) -> Result<Vec<(Call, History)>> {
        let zone = settings::default_zone()?;
        let keys: Vec<_> = claimed.iter().map(|claimed| claimed.call.idempotency_key).collect();
        let mut recipients_of = store::call_recipients(&keys)?;
        let router = self.router(claimed.iter().map(|claimed| claimed.call.user_ids[0]))?;
        let (mut routed, mut unroutable, mut withdrawn) = (Vec::new(), Vec::new(), Vec::new());
        for claimed in claimed {
            let mut call = claimed.call.clone();
            let (idempotency_key, student) = (call.idempotency_key, call.user_ids[0]);
            let recipients = recipients_of.remove(&idempotency_key).unwrap_or_default();
            if let Some(why) = batch::reconsider(&call, &recipients, &self.catalogue, zone, now) {
                withdrawn.push(Withdrawal { idempotency_key, why });
                continue;
            }
            let unwilling = batch::leave_out(&mut call, &recipients, &self.catalogue, zone, now);
            if !unwilling.is_empty() {
                store::leave_out(idempotency_key, &unwilling)?;
                transaction::commit_durably();
            }
            let kind = &claimed.call.content.notification_type;
            if router.route(student, kind).any(|channel| Some(channel) == call.channel) {
                call.addresses = router.addresses_of(student, call.channel);
                routed.push((call, claimed));
            } else {
                unroutable.push((Receipt::of_no_address(&call, None), call));
            }
        }
        drop(router);
        self.finish(
            &Vec::from_iter(unroutable.iter().map(|(receipt, call)| (call, receipt))),
            &[],
        )?;
        let mut wanted = Vec::new();
        for (call, claimed) in routed {
            match batch::count_again(&call, claimed.counted_at, &mut self.cap, now) {
                None => wanted.push((call, claimed.history)),
                Some(why) => {
                    withdrawn.push(Withdrawal { idempotency_key: call.idempotency_key, why })
                }
            }
        }
        store::withdraw(&withdrawn)?;
        Ok(wanted)
    }
}
