//! Decides due log rows, and commits each call's recipients, text and key before its first attempt.

use std::collections::HashSet;
use std::time::Duration;

use attendrix_rules::push::batch::{self, Batch, Call, Context};
use attendrix_rules::push::decide::Candidate;
use attendrix_rules::push::group::MAX_RECIPIENTS;
use attendrix_rules::retry::{Failure, History};
use chrono::Utc;

use super::news::BatchNews;
use super::store::{self, FailedRow};
use super::{MOST_ROWS, Pushes, calls_per_minute};
use crate::error::{Blame, Result};
use crate::settings;
use crate::worker::claim::{Claim, FailedWork};
use crate::worker::{Turn, transaction};

/// Enough rows to see whether they share their text.
const FEWEST_ROWS: usize = 32;

impl Pushes {
    /// Freezes at most `room` calls.
    pub(super) fn freeze(
        &mut self,
        turn: &mut Turn<Self>,
        urgent: bool,
        room: usize,
    ) -> Result<Vec<(Call, History)>> {
        let broadcasting = !urgent && std::mem::take(&mut self.broadcasting);
        let frozen = transaction::run("deciding pushes", || {
            if let Some(calls) = self.freeze_backlog(turn, urgent, room)? {
                return Ok(calls);
            }
            let mut limit =
                if broadcasting { MOST_ROWS } else { room.clamp(FEWEST_ROWS, MOST_ROWS) };
            loop {
                let mut candidates = store::due_pushes(urgent, limit)?;
                let (mut batch, tellings) = self.decide(turn, &mut candidates)?;
                let more = candidates.len() == limit;
                let sharing = batch.calls.iter().any(|call| call.user_ids.len() * 4 >= limit);
                if more && limit < MOST_ROWS && (sharing || batch.calls.len() * 4 <= limit) {
                    limit = (limit * 16).min(MOST_ROWS);
                    continue;
                }
                // A call that is not full may find more recipients among the rows not yet read.
                let is_full = |call: &Call| call.user_ids.len() == MAX_RECIPIENTS;
                if more && !urgent && batch.calls.iter().any(is_full) {
                    batch.calls.retain(is_full);
                    self.broadcasting = true;
                }
                batch.calls.truncate(room);
                return save(batch, tellings);
            }
        });
        turn.wake_in(Duration::ZERO);
        match frozen {
            Err(error) if error.blame() == Blame::Work => {
                self.set_aside_culprits(turn, urgent, room)
            }
            other => other.map(|calls| self.count(calls)),
        }
    }

    /// Words reminders without a name, if names would make them late.
    fn freeze_backlog(
        &self,
        turn: &Turn<Self>,
        urgent: bool,
        room: usize,
    ) -> Result<Option<Vec<Call>>> {
        let pace = f64::from(calls_per_minute()) / 60.0;
        if pace == 0.0 {
            return Ok(None);
        }
        // A subject takes a call for each tone, and what does not fit is decided again.
        let mut candidates =
            store::backlogged_reminders(urgent, pace, room.div_ceil(3), MOST_ROWS)?;
        if candidates.is_empty() {
            return Ok(None);
        }
        candidates.iter_mut().for_each(|candidate| candidate.full_name = None);
        let (mut batch, tellings) = self.decide(turn, &mut candidates)?;
        batch.calls.truncate(room);
        save(batch, tellings).map(Some)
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
        let under_way = turn.in_flight().map(|request| &request.call.1).filter_map(|call| {
            let subject =
                call.content.subject.as_ref().filter(|subject| subjects.contains(subject))?;
            Some(call.user_ids.iter().map(|student| (*student, subject.clone())))
        });
        let context = Context {
            catalogue: &self.catalogue,
            cap: &self.cap,
            under_way: &under_way.flatten().collect(),
            default_zone: settings::default_zone()?,
            now,
        };
        Ok((batch::plan(candidates, &context), tellings))
    }

    fn count(&mut self, calls: Vec<Call>) -> Vec<(Call, History)> {
        for call in &calls {
            call.user_ids.iter().for_each(|student| self.cap.record(*student, call.frozen_at));
        }
        calls.into_iter().map(|call| (call, History::default())).collect()
    }

    /// After an error in a batch, finds the rows that cause it, as when a team's view fails for
    /// one student. They spend an attempt; the others go ahead.
    fn set_aside_culprits(
        &mut self,
        turn: &mut Turn<Self>,
        urgent: bool,
        room: usize,
    ) -> Result<Vec<(Call, History)>> {
        let keys = transaction::run("listing due pushes", || store::due_keys(urgent, MOST_ROWS))?;
        let mut calls = Vec::new();
        let failed = transaction::isolate(&keys, |part| {
            let frozen = transaction::run("deciding pushes apart", || {
                let mut candidates = store::named_pushes(part)?;
                let (mut batch, tellings) = self.decide(turn, &mut candidates)?;
                batch.calls.truncate(room - calls.len());
                save(batch, tellings)
            })?;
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

fn save(mut batch: Batch, tellings: BatchNews) -> Result<Vec<Call>> {
    tellings.record(&mut batch)?;
    if !batch.set_aside.is_empty() {
        store::set_aside(&batch.set_aside)?;
    }
    if !batch.calls.is_empty() {
        store::freeze(&batch.calls)?;
        transaction::commit_durably();
    }
    Ok(batch.calls)
}
