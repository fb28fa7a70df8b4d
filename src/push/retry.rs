//! Claims frozen calls for another attempt, with the same key, recipients and text.

use std::time::Duration;

use attendrix_rules::Instant;
use attendrix_rules::push::batch::{self, Call};
use attendrix_rules::push::decide::Candidate;
use attendrix_rules::retry::History;
use chrono::Utc;
use serde::Deserialize;
use serde_json::json;

use super::Pushes;
use crate::error::Result;
use crate::worker::claims::Ticket;
use crate::worker::{Turn, transaction};
use crate::{db, settings};

#[derive(Deserialize)]
struct Claimed {
    call: Call,
    history: History,
    /// When it was last counted against its recipients' caps.
    counted_at: Instant,
}

impl Pushes {
    pub(super) fn reclaim(
        &mut self,
        turn: &mut Turn<Self>,
        room: usize,
    ) -> Result<Vec<(Call, History)>> {
        let now = Utc::now();
        let busy: Vec<_> = turn.in_flight().map(|job| job.ticket.claim).collect();
        let request =
            json!({"room": room, "busy": busy, "suspects_only": turn.suspects_only(), "at": now});
        let claimed: Vec<Claimed> = transaction::run("claiming retries", || {
            // The call's own commit may never have reached a standby. And if the call brings the
            // server down, the next start must know that it was running.
            transaction::commit_durably();
            db::query("SELECT attendrix_impl.claim_push_retries($1)", request)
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
                let recipients: Vec<Vec<Candidate>> =
                    db::query("SELECT attendrix_impl.call_recipients($1)", keys)?;
                let (mut wanted, mut withdrawn) = (Vec::new(), Vec::new());
                for (claimed, recipients) in part.iter().zip(recipients) {
                    let Claimed { call, counted_at, .. } = claimed;
                    match batch::reconsider(call, &recipients, &self.catalogue, zone, now)
                        .or_else(|| batch::count_again(call, *counted_at, &mut self.cap, now))
                    {
                        None => wanted.push(claimed),
                        Some(why) => withdrawn.push((call.idempotency_key, why)),
                    }
                }
                db::run("SELECT attendrix_impl.withdraw_pushes($1)", withdrawn)?;
                Ok(wanted)
            })?;
            calls.extend(wanted.iter().map(|claimed| (claimed.call.clone(), claimed.history)));
            Ok(())
        })?;
        let setbacks = failed.iter().map(|(index, error)| {
            let Claimed { call, history, .. } = &claimed[*index];
            (Ticket::of_call(call, *history), error.into())
        });
        turn.set_back(&setbacks.collect::<Vec<_>>())?;
        Ok(calls)
    }
}
