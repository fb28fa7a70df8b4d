//! News of the timetable in a batch: worded before the decision, and noted with it.

use std::collections::{BTreeSet, HashMap, HashSet};

use attendrix_rules::Instant;
use attendrix_rules::news::{self, Telling, Worded};
use attendrix_rules::push::Catalogue;
use attendrix_rules::push::batch::Batch;
use attendrix_rules::push::decide::{Candidate, Outcome};
use uuid::Uuid;

use super::store;
use crate::error::Result;
use crate::settings;

/// A lone change makes a list or two, which it is quicker to store than to ask about.
const FEW_LISTS: usize = 8;
/// The changes that one statement stores. Postgres takes ten times their size to read them.
const MOST_WEIGHT: usize = 1000;

#[derive(Default)]
pub(super) struct BatchNews(Worded);

impl BatchNews {
    /// Takes out the candidates whose news does not fit this batch. They stay due.
    pub fn word(
        candidates: &mut Vec<Candidate>,
        catalogue: &Catalogue,
        now: Instant,
    ) -> Result<Self> {
        let of_news = candidates.iter().filter(|candidate| candidate.is_news());
        let students: Vec<Uuid> = of_news.map(|candidate| candidate.user_id).collect();
        if students.is_empty() {
            return Ok(Self::default());
        }
        let input = store::news_input(&students, false)?;
        let left_out: HashSet<&Uuid> = input.left_out.iter().collect();
        candidates.retain(|one| !(one.is_news() && left_out.contains(&one.user_id)));
        Ok(Self(news::word(candidates, &input, catalogue, settings::default_zone()?, now)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.tellings.is_empty()
    }

    /// News that waits, or that fails, stays owed. A row with nothing to tell leaves the batch.
    pub fn record(self, batch: &mut Batch) -> Result<()> {
        let Worded { tellings, lists } = self.0;
        let mut owed: HashMap<Uuid, Telling> =
            tellings.into_iter().map(|telling| (telling.user_id, telling)).collect();
        if owed.is_empty() {
            return Ok(());
        }
        let mut take = |student: &Uuid, key: &String| {
            owed.get(student).filter(|telling| telling.dedup_key == *key)?;
            owed.remove(student)
        };
        let recipients =
            batch.calls.iter().flat_map(|call| call.user_ids.iter().zip(&call.dedup_keys));
        let mut tellings: Vec<_> =
            recipients.filter_map(|(student, key)| take(student, key)).collect();
        let sent = tellings.iter().flat_map(|telling| telling.change_lists.iter().flatten());
        let mut ids = Vec::from_iter(sent.copied().collect::<BTreeSet<_>>());

        batch.set_aside.retain(|row| {
            let Some(telling) = take(&row.user_id, &row.dedup_key) else { return true };
            let is_empty = telling.is_empty;
            tellings.extend(match row.why.outcome {
                Outcome::Held | Outcome::Failed if !is_empty => None,
                Outcome::BeforeCutover => Some(telling.dropped()),
                _ => Some(telling.unsent()),
            });
            !is_empty
        });
        if ids.len() > FEW_LISTS {
            ids = store::new_change_lists(&ids)?;
        }
        let lists: Vec<_> = ids.iter().map(|id| &*lists[id]).collect();
        let (mut tellings, mut lists) = (&tellings[..], &lists[..]);
        while !tellings.is_empty() || !lists.is_empty() {
            let (some_tellings, some_lists) =
                (portion(&mut tellings, Telling::weight), portion(&mut lists, |one| one.weight()));
            store::record_news(some_tellings, some_lists)?;
        }
        Ok(())
    }
}

/// Takes from the front what one statement may store.
fn portion<'a, T>(rest: &mut &'a [T], weight: impl Fn(&T) -> usize) -> &'a [T] {
    let mut total = 0;
    let fills = |one| {
        total += weight(one);
        total >= MOST_WEIGHT
    };
    let (taken, left) = rest.split_at(rest.iter().position(fills).map_or(rest.len(), |at| at + 1));
    *rest = left;
    taken
}
