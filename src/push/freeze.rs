//! Decides due log rows, and commits each call's recipients, text and key before its first attempt.

use std::collections::HashSet;
use std::time::Duration;

use attendrix_rules::push::batch::{self, Batch, Call, Context};
use attendrix_rules::push::decide::Candidate;
use attendrix_rules::push::group::MAX_RECIPIENTS;
use attendrix_rules::push::route::ChannelKind;
use attendrix_rules::retry::{Failure, History};
use chrono::Utc;

use super::channels::calls_per_minute;
use super::news::BatchNews;
use super::store::{self, FailedRow};
use super::{Lane, MOST_ROWS, Pushes};
use crate::error::{Blame, Result};
use crate::settings;
use crate::worker::claim::{Claim, FailedWork};
use crate::worker::{Turn, transaction};

/// Enough rows to see whether they share their text.
const FEWEST_ROWS: usize = 32;
/// So few that they are on their way while the rest of a large class is worded.
const FIRST_OF_NEWS: usize = 12;
/// The calls of one transaction, where no channel sets the pace.
const AT_ONCE: usize = 512;

/// What one lane may freeze now.
#[derive(Clone, Copy)]
struct Room {
    urgent: bool,
    calls: usize,
    /// By channel, how many of those can be made at once. The others wait.
    claims: [usize; ChannelKind::ALL.len()],
    marks_now: bool,
}

#[derive(Default)]
struct Frozen {
    claimed: Vec<Call>,
    unclaimed: Vec<Call>,
    /// Whether the claimed calls have marked their rows.
    is_marked: bool,
}

impl Pushes {
    /// Returns the calls that it has claimed too.
    pub(super) fn freeze(
        &mut self,
        turn: &mut Turn<Self>,
        lane: Lane,
        pace_setter: Option<ChannelKind>,
    ) -> Result<Vec<(Call, History)>> {
        let claims = ChannelKind::ALL.map(|kind| match self.channels.client(kind) {
            // Mail always waits its turn.
            Some(_) if kind != ChannelKind::Email => self.channels.room(turn, kind, lane),
            _ => 0,
        });
        let calls = pace_setter.map_or(AT_ONCE, |kind| claims[kind as usize]);
        if calls == 0 {
            return Ok(Vec::new());
        }
        let urgent = lane == Lane::Urgent;
        let room = Room { urgent, calls, claims, marks_now: false };
        let broadcasting = !urgent && std::mem::take(&mut self.broadcasting);
        let is_first_of_news = std::mem::take(&mut self.has_fresh_news) && urgent;
        let busy = self.unmarked.calls(turn);
        let mut found_any = true;
        let frozen = transaction::run("deciding pushes", || {
            if let Some(frozen) = self.freeze_backlog(turn, room, &busy)? {
                return Ok(frozen);
            }
            let mut limit = match (is_first_of_news, broadcasting) {
                (true, _) => FIRST_OF_NEWS,
                (_, true) => MOST_ROWS,
                _ => calls.clamp(FEWEST_ROWS, MOST_ROWS),
            };
            loop {
                let mut candidates = store::due_pushes(urgent, limit, &busy)?;
                found_any = !candidates.is_empty();
                let (mut batch, tellings) = self.decide(turn, &mut candidates)?;
                let more = candidates.len() == limit && !is_first_of_news;
                let sharing = batch.calls.iter().any(|call| call.user_ids.len() * 4 >= limit);
                if more && limit < MOST_ROWS && (sharing || batch.calls.len() * 4 <= limit) {
                    limit = (limit * 16).min(MOST_ROWS);
                    continue;
                }
                // A call that is not full may find more recipients among the rows not yet read.
                let can_grow = |call: &Call| {
                    call.channel.is_some_and(|kind| call.user_ids.len() < kind.most_recipients())
                };
                let is_full = |call: &Call| call.user_ids.len() == MAX_RECIPIENTS;
                if more && !urgent && batch.calls.iter().any(is_full) {
                    batch.calls.retain(|call| !can_grow(call));
                    self.broadcasting = true;
                }
                return save(batch, tellings, &mut { room });
            }
        });
        // Otherwise only the busy rows are due, whose answers or marks bring the next turn.
        if found_any || busy.is_empty() {
            turn.wake_in(Duration::ZERO);
        }
        match frozen {
            Err(error) if error.blame() == Blame::Work => self.set_aside_culprits(turn, room),
            other => other.map(|frozen| self.count(frozen)),
        }
    }

    /// Words reminders without a name, if names would make them late.
    fn freeze_backlog(
        &self,
        turn: &Turn<Self>,
        room: Room,
        busy: &[&Call],
    ) -> Result<Option<Frozen>> {
        // By no other channel does a shared text save a call.
        let pace = f64::from(calls_per_minute(ChannelKind::OneSignal)) / 60.0;
        if pace == 0.0 || !self.channels.in_use.contains(&ChannelKind::OneSignal) {
            return Ok(None);
        }
        // A subject takes a call for each tone, and what does not fit is decided again.
        let mut candidates =
            store::backlogged_reminders(room.urgent, pace, room.calls.div_ceil(3), MOST_ROWS)?;
        if !candidates.is_empty() {
            let rows = busy.iter().flat_map(|call| call.user_ids.iter().zip(&call.dedup_keys));
            let rows: HashSet<_> = rows.collect();
            candidates.retain(|one| !rows.contains(&(&one.user_id, &one.dedup_key)));
        }
        if candidates.is_empty() {
            return Ok(None);
        }
        candidates.iter_mut().for_each(|candidate| candidate.full_name = None);
        let (batch, tellings) = self.decide(turn, &mut candidates)?;
        // Were these rows left due, they would stand first in line for the next look at the backlog.
        save(batch, tellings, &mut Room { marks_now: true, ..room }).map(Some)
    }

    fn decide(
        &self,
        turn: &Turn<Self>,
        candidates: &mut Vec<Candidate>,
    ) -> Result<(Batch, BatchNews)> {
        let now = Utc::now();
        let tellings = BatchNews::word(candidates, &self.catalogue, now)?;
        let subjects: HashSet<_> =
            candidates.iter().filter_map(|candidate| candidate.subject.as_ref()).collect();
        let under_way = turn.in_flight().map(|request| &request.call.1.call).filter_map(|call| {
            let subject =
                call.content.subject.as_ref().filter(|subject| subjects.contains(subject))?;
            Some(call.user_ids.iter().map(|student| (*student, subject.clone())))
        });
        let context = Context {
            router: &self.router(candidates.iter().map(|candidate| candidate.user_id))?,
            partly_subscribed: &self.partly_subscribed,
            cap: &self.cap,
            under_way: &under_way.flatten().collect(),
            default_zone: settings::default_zone()?,
            now,
        };
        Ok((batch::plan(candidates, &context), tellings))
    }

    fn count(&mut self, Frozen { claimed, unclaimed, is_marked }: Frozen) -> Vec<(Call, History)> {
        if !is_marked {
            self.unmarked.add(&claimed);
        }
        for call in claimed.iter().chain(&unclaimed) {
            call.user_ids.iter().for_each(|student| self.cap.record(*student, call.frozen_at));
        }
        claimed.into_iter().map(|call| (call, History::default())).collect()
    }

    /// After an error in a batch, finds the rows that cause it, as when a team's view fails for
    /// one student. They spend an attempt; the others go ahead.
    fn set_aside_culprits(
        &mut self,
        turn: &mut Turn<Self>,
        mut room: Room,
    ) -> Result<Vec<(Call, History)>> {
        self.unmarked.mark_all()?;
        let keys =
            transaction::run("listing due pushes", || store::due_keys(room.urgent, MOST_ROWS))?;
        let mut calls = Vec::new();
        let failed = transaction::isolate(&keys, |part| {
            let mut left = room;
            let frozen = transaction::run("deciding pushes apart", || {
                let mut candidates = store::named_pushes(part)?;
                let (batch, tellings) = self.decide(turn, &mut candidates)?;
                save(batch, tellings, &mut left)
            })?;
            room = left;
            calls.extend(self.count(frozen));
            Ok(())
        })?;
        let failed_work = failed.iter().map(|(index, error)| {
            let key = &keys[*index];
            let history = History { attempts: key.attempts, ..History::default() };
            let claim = Claim { history, ..Claim::default() };
            let retry = FailedWork::new(&claim, &Failure::from(error), None).retry;
            FailedRow {
                user_id: key.user_id,
                dedup_key: &key.dedup_key,
                attempts: retry.history.attempts,
                reason: retry.reason,
                delay: retry.delay,
            }
        });
        let failed_work: Vec<_> = failed_work.collect();
        transaction::run("rescheduling pushes", || store::fail_log_rows(&failed_work))?;
        Ok(calls)
    }
}

/// Calls past the room are dropped, and their rows stay due.
fn save(mut batch: Batch, tellings: BatchNews, room: &mut Room) -> Result<Frozen> {
    batch.calls.retain(|call| call.channel.is_none() || take_one(&mut room.calls));
    let is_marked = room.marks_now || !tellings.is_empty();
    tellings.record(&mut batch)?;
    if !batch.set_aside.is_empty() {
        store::set_aside(&batch.set_aside)?;
    }
    let unreachable: Vec<_> = batch.calls.extract_if(.., |call| call.channel.is_none()).collect();
    if !unreachable.is_empty() {
        store::log_unreachable(&unreachable)?;
        // The inbox shows their words from now on.
        transaction::commit_durably();
    }
    let (claimed, unclaimed): (Vec<_>, Vec<_>) = batch.calls.into_iter().partition(|call| {
        call.channel.is_some_and(|kind| take_one(&mut room.claims[kind as usize]))
    });
    for (calls, is_claimed) in [(&claimed, true), (&unclaimed, false)] {
        if !calls.is_empty() {
            store::freeze(calls, is_claimed, is_marked || !is_claimed)?;
            transaction::commit_durably();
        }
    }
    Ok(Frozen { claimed, unclaimed, is_marked })
}

fn take_one(left: &mut usize) -> bool {
    left.checked_sub(1).map(|fewer| *left = fewer).is_some()
}
