//! The notify worker: queue messages become log rows, due rows become calls to OneSignal.

mod claims;
mod freeze;
mod functions;
mod held;
mod news;
mod retry;
mod store;

use std::sync::Arc;

use attendrix_clients::Provider;
use attendrix_clients::onesignal::{OneSignal, Sent};
use attendrix_rules::breaker::Health;
use attendrix_rules::message::PushMessage;
use attendrix_rules::pacing::Pacer;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::cap::{self, Cap};
use attendrix_rules::push::group::MAX_RECIPIENTS;
use attendrix_rules::push::{Catalogue, Text};
use attendrix_rules::retry::{Failure, History};
use chrono::Utc;

use self::store::{Answer, Outlook};
use crate::error::Result;
use crate::jobs::JobKind;
use crate::settings;
use crate::timetable::Patience;
use crate::worker::WorkerKind;
use crate::worker::claim::{Claim, Work};
use crate::worker::{CallResult, Done, Feature, Request, Turn, transaction};

const PROVIDER: &str = OneSignal::NAME;
/// Calls frozen ahead for each thread, so that threads stay busy while the next batch is decided.
const AHEAD: usize = 8;
/// The most log rows that are decided in one transaction: enough to fill several calls.
const MOST_ROWS: usize = 3 * MAX_RECIPIENTS;

#[derive(Default)]
pub struct Pushes {
    catalogue: Catalogue,
    catalogue_version: String,
    cap: Cap,
    pacer: Pacer,
    /// The last bulk rows filled whole calls, so the next will probably too.
    broadcasting: bool,
    held_reviewed_at: Option<std::time::Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Urgent,
    Retry,
    Bulk,
}

impl Feature for Pushes {
    const KIND: WorkerKind = WorkerKind::Notify;
    const PLANS_BY_KEY: bool = true;
    const WAITS_FOR_PUBLISHING: Patience = Patience::Short;
    const PROVIDERS: &'static [&'static str] = &[PROVIDER];
    type Call = (Arc<OneSignal>, Call);
    type Answer = Sent;

    fn threads() -> usize {
        settings::PUSH_CONCURRENCY.get()
    }

    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        let more_to_read = turn.take_messages(parse_message, store::log_messages)?;
        // One in a turn, so that urgent pushes need not wait for many.
        turn.run_jobs(JobKind::SendAnnouncement, 1, store::send_announcement)?;
        self.review_held(turn)?;
        let mut outlook = transaction::run("looking for due pushes", || self.look_ahead())?;
        if outlook.has_news {
            match transaction::run("logging news", || {
                store::log_news().and_then(|()| store::outlook())
            }) {
                Ok(later) => outlook = later,
                Err(error) => turn.note_error(&error),
            }
        }
        let http = turn.http()?;
        let client = Arc::new(turn.credentials.onesignal(http)?);

        let (urgent, retry, bulk) = (
            (Lane::Urgent, outlook.urgent),
            (Lane::Retry, outlook.retry),
            (Lane::Bulk, outlook.bulk),
        );
        // A probe prefers new work, since a call that has failed may be at fault itself.
        let lanes =
            if turn.room(PROVIDER) == 1 { [urgent, bulk, retry] } else { [urgent, retry, bulk] };
        for (lane, due_at) in lanes {
            if due_at.is_none_or(|at| at > Utc::now()) {
                turn.wake_at(due_at);
                continue;
            }
            // The queue is first in, first out: an urgent message may be behind those just read.
            if (turn.suspects_only() && lane != Lane::Retry) || (more_to_read && lane == Lane::Bulk)
            {
                continue;
            }
            let room = self.room(turn, lane);
            if room == 0 {
                continue;
            }
            let mut calls = match lane {
                Lane::Retry => self.reclaim(turn, room)?,
                _ => self.freeze(turn, lane == Lane::Urgent, room)?,
            };
            add_secrets(&mut calls)?;
            self.pacer.spend(calls.len());
            turn.submit(calls.into_iter().map(|(call, history)| request(&client, call, history)));
        }
        Ok(())
    }

    fn call((client, call): &Self::Call) -> CallResult<Sent> {
        let now = Utc::now();
        if now >= call.expires_at {
            return CallResult::failed(
                Failure::wait("it expired while it waited for a connection"),
                Health::Unknown,
            );
        }
        client.call((call, now)).into()
    }

    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()> {
        let answers = done.iter().filter_map(|done| {
            let (onesignal_id, unsubscribed, errors) = match done.result.answer.as_ref()? {
                Sent::Created { message_id, unsubscribed, errors } => {
                    (Some(message_id.as_str()), &unsubscribed[..], errors.as_deref())
                }
                Sent::NobodySubscribed => (None, &[][..], None),
            };
            let idempotency_key = done.request.claim.id;
            Some(Answer { idempotency_key, onesignal_id, unsubscribed, errors })
        });
        store::settle(&answers.collect::<Vec<_>>())
    }
}

impl Pushes {
    /// Also brings the templates and the cap up to date.
    fn look_ahead(&mut self) -> Result<Outlook> {
        let outlook = store::outlook()?;
        if outlook.catalogue_version != self.catalogue_version {
            self.catalogue = store::catalogue(None)?;
            self.catalogue_version.clone_from(&outlook.catalogue_version);
        }
        let limit = settings::PUSH_CAP.get();
        if limit != self.cap.limit {
            let mut cap = Cap::new(limit);
            for push in store::recent_pushes(cap::WINDOW)? {
                cap.record(push.user_id, push.at);
            }
            self.cap = cap;
        }
        Ok(outlook)
    }

    /// How many calls may be claimed now. If none, a reply or a timer brings the next turn.
    fn room(&mut self, turn: &mut Turn<Self>, lane: Lane) -> usize {
        // Any one second holds at most 85% of the limit at the steady rate, two bursts of 3%, and
        // the 8% that may have been waiting for a thread.
        let limit = settings::PUSH_RATE.get();
        let burst = (limit * 3 / 100).max(1);
        self.pacer.set(calls_per_minute(), burst as u32);
        let by_rate = self.pacer.available();
        if by_rate < burst.div_ceil(2) {
            turn.wake_in(self.pacer.time_until(burst.div_ceil(2)));
            return 0;
        }
        let most_waiting = if limit == 0 {
            AHEAD * Self::threads()
        } else {
            (limit * 8 / 100).clamp(1, AHEAD * Self::threads())
        };
        // Bulk that waits for a thread takes no room from urgent calls, which go ahead of it.
        let waiting = match lane {
            Lane::Urgent => {
                turn.waiting().min(turn.in_flight().filter(|request| request.urgent).count())
            }
            _ => turn.waiting(),
        };
        // Few large batches cost less than many small ones.
        if waiting > most_waiting / 2 {
            return 0;
        }
        (most_waiting - waiting).min(by_rate).min(turn.room(PROVIDER))
    }
}

fn parse_message(json: &str) -> Result<PushMessage, String> {
    let mut message = PushMessage::parse(json)?;
    // Every later step then walks the indexes on students in order.
    message.user_ids.sort_unstable();
    Ok(message)
}

/// What is stored of a report's push has only the id of its link, so that no dump holds a secret.
fn add_secrets(calls: &mut [(Call, History)]) -> Result<()> {
    let contents = calls.iter_mut().map(|(call, _)| &mut call.content);
    let of_reports = contents.filter(|content| content.notification_type == "summary_ready");
    let texts: Vec<&mut Text> = of_reports.map(|content| &mut content.text).collect();
    if !texts.is_empty() {
        let whole = transaction::run("making links", || {
            transaction::commit_durably();
            store::with_secrets(&texts)
        })?;
        texts.into_iter().zip(whole).for_each(|(text, whole)| *text = whole);
    }
    Ok(())
}

/// The steady rate; 0 where pacing is lifted.
fn calls_per_minute() -> u32 {
    (settings::PUSH_RATE.get() * 60 * 85 / 100) as u32
}

impl Claim {
    fn of_call(call: &Call, history: History) -> Self {
        Self {
            work: Work::Own,
            id: call.idempotency_key,
            history,
            expires_at: Some(call.expires_at),
        }
    }
}

fn request(client: &Arc<OneSignal>, call: Call, history: History) -> Request<Pushes> {
    Request {
        claim: Claim::of_call(&call, history),
        provider: PROVIDER,
        urgent: call.content.urgent,
        call: (Arc::clone(client), call),
    }
}
