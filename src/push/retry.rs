//! Claims frozen calls for another attempt, with the same key and text.

use std::time::Duration;

use attendrix_rules::push::batch::{self, Call};
use attendrix_rules::retry::History;
use chrono::Utc;

use super::store::{self, Claimed, Withdrawal};
use super::{MOST_ROWS, Pushes};
use crate::error::Result;
use crate::settings;
use crate::worker::claim::Claim;
use crate::worker::{Turn, transaction};

impl Pushes {
    pub(super) fn reclaim(
        &mut self,
        turn: &mut Turn<Self>,
        room: usize,
    ) -> Result<Vec<(Call, History)>> {
        let now = Utc::now();
        let busy: Vec<_> = turn.in_flight().map(|request| request.claim.id).collect();
        let claimed = transaction::run("claiming retries", || {
            // The call's own commit may never have reached a standby. And if the call brings the
            // server down, the next start must know that it was running.
            transaction::commit_durably();
            store::claim_retries(room, MOST_ROWS, &busy, turn.suspects_only(), now)
        })?;
        if !claimed.is_empty() {
            turn.wake_in(Duration::ZERO);
        }
        let zone = settings::default_zone()?;
        let mut calls = Vec::new();
        let failed = transaction::isolate(&claimed, |part| {
            let wanted = transaction::run("checking retries", || {
                let keys: Vec<_> =
                    part.iter().map(|claimed| claimed.call.idempotency_key).collect();
                let mut recipients_of = store::call_recipients(&keys)?;
                let (mut wanted, mut withdrawn) = (Vec::new(), Vec::new());
                for claimed in part {
                    let mut call = claimed.call.clone();
                    let idempotency_key = call.idempotency_key;
                    let recipients = recipients_of.remove(&idempotency_key).unwrap_or_default();
                    let mut why = batch::reconsider(&call, &recipients, &self.catalogue, zone, now);
                    if why.is_none() {
                        let unwilling =
                            batch::leave_out(&mut call, &recipients, &self.catalogue, zone, now);
                        if !unwilling.is_empty() {
                            store::leave_out(idempotency_key, &unwilling)?;
                            transaction::commit_durably();
                        }
                        why = batch::count_again(&call, claimed.counted_at, &mut self.cap, now);
                    }
                    match why {
                        None => wanted.push((call, claimed.history)),
                        Some(why) => withdrawn.push(Withdrawal { idempotency_key, why }),
                    }
                }
                store::withdraw(&withdrawn)?;
                Ok(wanted)
            })?;
            calls.extend(wanted);
            Ok(())
        })?;
        let failures = failed.iter().map(|(index, error)| {
            let Claimed { call, history, .. } = &claimed[*index];
            (Claim::of_call(call, *history), error.into())
        });
        turn.fail(&failures.collect::<Vec<_>>())?;
        Ok(calls)
    }
}
