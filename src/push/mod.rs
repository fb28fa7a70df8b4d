//! The notify worker: queue messages become log rows, and due rows become calls by a channel.

mod channels;
mod claims;
mod devices;
mod freeze;
mod functions;
mod held;
mod marks;
mod news;
mod retry;
mod settle;
mod store;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use attendrix_clients::channels::{Channel, Parcel, Receipt};
use attendrix_report::NewsMail;
use attendrix_rules::Instant;
use attendrix_rules::breaker::Health;
use attendrix_rules::message::PushMessage;
use attendrix_rules::push::Catalogue;
use attendrix_rules::push::batch::Call;
use attendrix_rules::push::cap::{self, Cap};
use attendrix_rules::push::decide::Content;
use attendrix_rules::push::group::MAX_RECIPIENTS;
use attendrix_rules::push::route::{ChannelKind, Router};
use attendrix_rules::retry::{Failure, History};
use chrono::Utc;
use uuid::Uuid;

use self::channels::Channels;
use self::store::Outlook;
use crate::error::Result;
use crate::jobs::JobKind;
use crate::settings;
use crate::timetable::Patience;
use crate::worker::WorkerKind;
use crate::worker::claim::{Claim, Work};
use crate::worker::{CallResult, Done, Feature, Request, Turn, transaction};

/// The most log rows that are decided in one transaction: enough to fill several calls.
const MOST_ROWS: usize = 3 * MAX_RECIPIENTS;

#[derive(Default)]
pub struct Pushes {
    catalogue: Catalogue,
    catalogue_version: String,
    cap: Cap,
    channels: Channels,
    unmarked: marks::Unmarked,
    /// See `batch::Context`.
    partly_subscribed: HashSet<Uuid>,
    /// The last bulk rows filled whole calls, so the next will probably too.
    broadcasting: bool,
    /// News has been logged, and none of it has left yet.
    has_fresh_news: bool,
    held_reviewed_at: Option<std::time::Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Urgent,
    /// Calls that are frozen: for another try, or for room on their channel.
    Waiting,
    Bulk,
}

impl Feature for Pushes {
    const KIND: WorkerKind = WorkerKind::Notify;
    const PLANS_BY_KEY: bool = true;
    const WAITS_FOR_PUBLISHING: Patience = Patience::Short;
    const PROVIDERS: &'static [&'static str] = &ChannelKind::NAMES;
    type Call = (Arc<dyn Channel>, Parcel);
    type Answer = Receipt;

    fn threads() -> usize {
        settings::PUSH_CONCURRENCY.get()
    }

    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        self.channels.refresh(turn)?;
        self.unmarked.mark_slow(turn)?;
        let more_to_read = turn.take_messages(parse_message, store::log_messages)?;
        // One in a turn, so that urgent pushes need not wait for many.
        turn.run_jobs(JobKind::SendAnnouncement, 1, store::send_announcement)?;
        self.review_held(turn)?;
        let mut outlook = transaction::run("looking for due pushes", || self.look_ahead())?;
        if outlook.has_news {
            match transaction::run("logging news", || {
                store::log_news().and_then(|()| store::outlook())
            }) {
                Ok(later) => (outlook, self.has_fresh_news) = (later, true),
                Err(error) => turn.note_error(&error),
            }
        }
        let pace_setter = self.channels.pace_setter(turn)?;
        // A probe prefers new work, since a call that has failed may be at fault itself.
        let lanes = match pace_setter.is_some_and(|kind| turn.room(kind.name()) == 1) {
            true => [Lane::Urgent, Lane::Bulk, Lane::Waiting],
            false => [Lane::Urgent, Lane::Waiting, Lane::Bulk],
        };
        for lane in lanes {
            if lane == Lane::Waiting {
                for (kind, due_at) in outlook.waiting.iter().flatten() {
                    if is_due(turn, Some(*due_at)) {
                        let calls = self.reclaim(turn, *kind)?;
                        self.submit(turn, calls)?;
                    }
                }
            } else if is_due(turn, if lane == Lane::Urgent { outlook.urgent } else { outlook.bulk })
                && !turn.suspects_only()
                // The queue is first in, first out: an urgent message may be behind those just read.
                && !(more_to_read && lane == Lane::Bulk)
            {
                let calls = self.freeze(turn, lane, pace_setter)?;
                self.submit(turn, calls)?;
            }
        }
        Ok(())
    }

    fn call((channel, parcel): &Self::Call) -> CallResult<Receipt> {
        let now = Utc::now();
        if now >= parcel.call.expires_at {
            return CallResult::failed(
                Failure::wait("it expired while it waited for a connection"),
                Health::Unknown,
            );
        }
        channel.send(parcel, now).into()
    }

    /// Each push service has a breaker of its own, and that of the channel only shows their trouble.
    fn ignores_breaker((_, parcel): &Self::Call) -> bool {
        parcel.call.channel == Some(ChannelKind::WebPush)
    }

    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()> {
        let (mut finished, mut rejected) = (Vec::new(), Vec::new());
        for Done { request, result, .. } in done {
            let (call, Some(receipt)) = (&request.call.1.call, &result.answer) else { continue };
            settle::note_devices(call, receipt, result.failure.is_none())?;
            match result.failure {
                None => finished.push((call, receipt)),
                Some(Failure::Fatal(_)) => rejected.push((call, receipt)),
                Some(_) => {}
            }
        }
        self.finish(&finished, &rejected)
    }
}

/// If not, it asks for a turn when it is.
fn is_due(turn: &mut Turn<Pushes>, due_at: Option<Instant>) -> bool {
    let is_due = due_at.is_some_and(|at| at <= Utc::now());
    turn.wake_at(due_at.filter(|_| !is_due));
    is_due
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

    /// Looks up where these students can be reached now, if any channel in use has addresses.
    fn router(&self, students: impl Iterator<Item = Uuid>) -> Result<Router<'_>> {
        let in_use = &self.channels.in_use[..];
        let addresses = match in_use {
            [] | [ChannelKind::OneSignal] => HashMap::new(),
            _ => store::addresses(&students.collect::<Vec<_>>(), in_use)?,
        };
        Ok(Router { catalogue: &self.catalogue, in_use, addresses })
    }

    /// Hands claimed calls to their channels' threads.
    fn submit(&mut self, turn: &mut Turn<Self>, mut calls: Vec<(Call, History)>) -> Result<()> {
        add_secrets(&mut calls)?;
        let (mut requests, mut failures) = (Vec::new(), Vec::new());
        for (call, history) in calls {
            let kind = call.channel.expect("only a call with a channel is claimed");
            let client = self.channels.client(kind).expect("only a channel with a client has room");
            let claim = Claim::of_call(&call, history);
            let mail = match (kind == ChannelKind::Email).then(|| news_mail(&call)).transpose() {
                Ok(mail) => mail,
                Err(error) => {
                    failures.push((claim, Failure::from(&error)));
                    continue;
                }
            };
            requests.push(Request {
                claim,
                provider: kind.name(),
                urgent: call.content.urgent,
                call: (Arc::clone(client), Parcel { call, mail }),
            });
            self.channels.spend(kind);
        }
        turn.submit(requests);
        turn.fail(&failures)
    }
}

fn news_mail(call: &Call) -> Result<Box<NewsMail>> {
    transaction::run("beginning a mail", || {
        // A mail that has left must not hold a link that a crash has undone.
        transaction::commit_durably();
        let facts = store::news_mail(call.user_ids[0], &call.dedup_keys[0])?;
        Ok(facts.in_local_time(settings::default_zone()?).into())
    })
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
    let contents: Vec<&mut Content> = of_reports.collect();
    if !contents.is_empty() {
        let whole = transaction::run("making links", || {
            transaction::commit_durably();
            store::with_secrets(&contents)
        })?;
        contents.into_iter().zip(whole).for_each(|(content, whole)| *content = whole);
    }
    Ok(())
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
