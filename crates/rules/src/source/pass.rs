//! One pass over some tables. What its looks find is staged, and applied in one transaction.
//!
//! A glance brings every row that was written since the last. So the mirror can only be wrong by
//! holding rows that were deleted, and then it has more than the glance counted. That takes a
//! comparison, whose slices are of different instants; a closing glance makes them of one again.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::comparison::{Comparison, Question};
use super::{Bound, Cost, Depth, Digests, DigestsQuestion, RowsQuestion, Shape};

/// More new rows than this are left to a comparison, which fetches only those that differ.
const MOST_RECENT: u64 = 5000;
/// Of the slow tables, a glance reads this many pages at a time.
const PAGES_TO_A_LOOK: u64 = 4096;
/// And this many when it hashes them.
const PAGES_TO_A_CHECK: u64 = 512;
/// Before a table that keeps losing rows is applied as it is, and left to the next pass.
const MOST_COMPARISONS: u32 = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Glance {
    pub parts: Vec<Part>,
    /// The outbox is read in the same snapshot as the tables that news depends on.
    pub with_calls: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub table: String,
    /// A `pg_snapshot`. Rows that it did not see are recent.
    pub since: Option<String>,
    /// With more recent rows than this, none is sent.
    pub most: u64,
    pub first_page: u64,
    pub end_page: Option<u64>,
    pub with_digest: bool,
}

/// What a glance found in one part.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Tally {
    pub rows: u64,
    pub recent: u64,
    /// A sum of the hashes of all its rows.
    pub digest: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    pub rows: u64,
    pub digest: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Apply {
    pub tables: Vec<Change>,
    /// The mirrors will be as the source was at one instant.
    pub is_exact: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub table: String,
    /// The slices of any other are out of date.
    pub comparison: u32,
    /// What the mirror should come to.
    pub summary: Summary,
    /// Otherwise nothing is applied unless it does.
    pub may_differ: bool,
    /// A digest that verifies the mirror, if it has the same.
    pub check: Option<i64>,
    /// Kept with the mirror, for the next worker.
    pub since: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Applied {
    pub is_done: bool,
    pub differing: Vec<String>,
    pub verified: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Glance(Glance),
    Digests { table: String, question: DigestsQuestion },
    Rows { table: String, comparison: u32, question: RowsQuestion },
    Apply(Apply),
}

impl Step {
    /// The one table that it is about, if it is.
    pub fn table(&self) -> Option<String> {
        match self {
            Self::Digests { table, .. } | Self::Rows { table, .. } => Some(table.clone()),
            Self::Glance(_) | Self::Apply(_) => None,
        }
    }
}

pub enum Answer {
    Glance { snapshot: String, tallies: Vec<Tally>, has_calls: bool },
    Digests { until: Bound, mine: Digests, theirs: Digests },
    Rows { last: Bound },
    Applied(Applied),
}

/// What is known of a mirror between passes.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// The mirror has every row that this snapshot saw.
    pub since: Option<String>,
    /// The mirror was last found to match this.
    pub summary: Option<Summary>,
}

pub(super) struct Member {
    pub shape: Shape,
    pub known: Known,
    /// The latest. Without `comparisons`, it is the table's turn in the rotation.
    pub comparison: Option<Comparison>,
    pub comparisons: u32,
    /// That turn ends after this slice.
    last_slice: u32,
    /// Of the latest glance: its first snapshot, and the sum of its parts.
    snapshot: Option<String>,
    summary: Summary,
    has_overflowed: bool,
    has_staged: bool,
    /// The digest so far, if the opening glance is to verify it.
    check: Option<i64>,
    /// `None` unless it was to.
    pub is_verified: Option<bool>,
}

impl Member {
    pub fn new(shape: Shape, known: Known) -> Self {
        Self {
            shape,
            summary: known.summary.unwrap_or_default(),
            known,
            comparison: None,
            comparisons: 0,
            last_slice: u32::MAX,
            snapshot: None,
            has_overflowed: false,
            has_staged: false,
            check: None,
            is_verified: None,
        }
    }

    /// Takes the comparison some slices further.
    pub fn rotate(&mut self, comparison: Comparison, slices: u32) {
        self.last_slice = comparison.slices + slices;
        self.comparison = Some(comparison);
    }

    /// Has the glance hash all of a large table. That reads it in the order of its pages, at a fifth
    /// of the cost of slices, but cannot say where it differs. False if the table is not one for that.
    pub fn verify_by_pages(&mut self) -> bool {
        let is_fit =
            self.shape.is_slow && self.shape.has_xmin && self.shape.pages > PAGES_TO_A_CHECK;
        (self.check, self.is_verified) = is_fit.then_some((0, false)).unzip();
        is_fit
    }

    fn may_compare(&self) -> bool {
        let is_lenient = self.shape.is_slow || self.shape.needs_copy;
        self.comparisons < if is_lenient { 1 } else { MOST_COMPARISONS }
    }

    /// Anew, so no less deeply than the comparison whose findings it replaces.
    fn compare(&mut self, depth: Depth) {
        let earlier = self.comparison.as_ref().filter(|_| self.comparisons > 0);
        let depth = earlier.map_or(depth, |earlier| earlier.depth.max(depth));
        self.comparison = Some(Comparison::new(&self.shape, depth));
        (self.comparisons, self.last_slice) = (self.comparisons + 1, u32::MAX);
    }

    fn question(&self) -> Option<Question> {
        self.comparison.as_ref().filter(|under_way| under_way.slices < self.last_slice)?.question()
    }

    /// Its parts, each with the pages that it reads.
    fn parts(&self) -> Vec<(Part, u64)> {
        let Shape { name, is_slow, is_keyed, has_xmin, pages, longest, .. } = &self.shape;
        let most = if self.check.is_some() { PAGES_TO_A_CHECK } else { PAGES_TO_A_LOOK };
        let count = if *is_slow && *has_xmin { pages.div_ceil(most).max(1) } else { 1 };
        let step = longest.div_ceil(count);
        let part = |at: u64| Part {
            table: name.clone(),
            since: self.known.since.clone().filter(|_| *has_xmin),
            most: if *is_keyed { MOST_RECENT } else { 0 },
            first_page: at * step,
            end_page: (at + 1 < count).then_some((at + 1) * step),
            with_digest: !has_xmin || self.check.is_some(),
        };
        (0..count).map(|at| (part(at), pages / count)).collect()
    }

    /// A look that shows whether this table alone can be read.
    pub fn trial(&self) -> Glance {
        let parts = self.parts().into_iter().take(1).map(|(part, _)| Part { since: None, ..part });
        Glance { parts: parts.collect(), with_calls: false }
    }
}

pub struct Pass {
    pub(super) members: Vec<Member>,
    pub(super) has_calls: bool,
    with_calls: bool,
    /// What is left of the glance that is under way.
    glances: VecDeque<Glance>,
    needs_closing: bool,
    is_applied: bool,
}

impl Pass {
    /// Fills the mirrors of these tables, and does no more.
    pub fn copying(shapes: impl IntoIterator<Item = Shape>) -> Self {
        let members = shapes.into_iter().map(|shape| Member::new(shape, Known::default()));
        Self::new(members.collect(), false, false)
    }

    /// While nothing has been committed, a pass glances only if its rotation finds something.
    pub(super) fn new(members: Vec<Member>, with_calls: bool, is_quiet: bool) -> Self {
        let mut pass = Self {
            members,
            has_calls: false,
            with_calls,
            glances: VecDeque::new(),
            needs_closing: false,
            is_applied: false,
        };
        if !is_quiet || pass.members.iter().any(|member| member.check.is_some()) {
            pass.begin_glance();
        }
        pass
    }

    /// The same until it is answered. `None` once the pass is over.
    pub fn step(&self) -> Option<Step> {
        if let Some(glance) = self.glances.front() {
            return Some(Step::Glance(glance.clone()));
        }
        let asking = self.members.iter().find_map(|member| Some((member, member.question()?)));
        if let Some((member, question)) = asking {
            let (table, comparison) = (member.shape.name.clone(), member.comparisons);
            return Some(match question {
                Question::Digests(question) => Step::Digests { table, question },
                Question::Rows(question) => Step::Rows { table, comparison, question },
            });
        }
        let changed = self.members.iter().filter(|member| {
            member.has_staged
                || member.comparisons > 0
                || member.check.is_some()
                || member.known.summary != Some(member.summary)
        });
        let change = |member: &Member| Change {
            table: member.shape.name.clone(),
            comparison: member.comparisons,
            summary: member.summary,
            may_differ: !member.may_compare(),
            check: member.check,
            since: member.known.since.clone(),
        };
        let tables: Vec<_> = changed.map(change).collect();
        let is_exact = !self.members.iter().any(|member| member.has_overflowed);
        let has_work = !tables.is_empty() || self.has_calls;
        (has_work && !self.is_applied).then_some(Step::Apply(Apply { tables, is_exact }))
    }

    /// Takes the answer to [`Self::step`].
    pub fn answer(&mut self, answer: Answer, cost: Cost) {
        match answer {
            Answer::Glance { snapshot, tallies, has_calls } => {
                self.has_calls = has_calls;
                self.take_glance(&snapshot, &tallies);
            }
            Answer::Digests { until, mine, theirs } => {
                if let Some(comparison) = self.comparing() {
                    comparison.take_digests(until, &mine, &theirs, cost);
                }
            }
            Answer::Rows { last } => {
                self.needs_closing = true;
                if let Some(member) = self.asking() {
                    member.has_staged = true;
                }
                if let Some(comparison) = self.comparing() {
                    comparison.take_rows(last, cost);
                }
            }
            Answer::Applied(applied) => self.take_applied(&applied),
        }
        if self.needs_closing && self.glances.is_empty() && self.asking().is_none() {
            self.members.iter_mut().for_each(|member| member.check = None);
            self.begin_glance();
        }
    }

    /// After a slice that took too long or brought too much. False if it cannot be made smaller.
    pub fn shrink(&mut self) -> bool {
        self.glances.is_empty() && self.comparing().is_some_and(Comparison::shrink)
    }

    fn asking(&mut self) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.question().is_some())
    }

    fn comparing(&mut self) -> Option<&mut Comparison> {
        self.asking()?.comparison.as_mut()
    }

    /// The tables that news depends on are read in one look, however large they are.
    fn begin_glance(&mut self) {
        let mut looks = vec![(Vec::new(), 0)];
        for member in &mut self.members {
            (member.snapshot, member.summary, member.has_overflowed) = Default::default();
            for (part, pages) in member.parts() {
                let pages = if member.shape.is_slow { pages } else { 0 };
                let is_apart = |other: &Part| other.table != part.table;
                let has_room = |(parts, read): &&mut (Vec<Part>, u64)| {
                    parts.is_empty()
                        || read + pages <= PAGES_TO_A_LOOK && parts.iter().all(is_apart)
                };
                match looks.last_mut().filter(has_room) {
                    Some((parts, read)) => {
                        parts.push(part);
                        *read += pages;
                    }
                    None => looks.push((vec![part], pages)),
                }
            }
        }
        let with_calls = self.with_calls;
        self.glances = looks.into_iter().map(|(parts, _)| Glance { parts, with_calls }).collect();
        self.needs_closing = false;
    }

    fn take_glance(&mut self, snapshot: &str, tallies: &[Tally]) {
        let Some(glance) = self.glances.pop_front() else { return };
        for (part, tally) in glance.parts.iter().zip(tallies) {
            for member in self.members.iter_mut().filter(|member| member.shape.name == part.table) {
                member.snapshot.get_or_insert_with(|| snapshot.to_owned());
                member.summary.rows += tally.rows;
                match &mut member.check {
                    Some(sum) => *sum += tally.digest.unwrap_or(0),
                    None => member.summary.digest = tally.digest,
                }
                member.has_overflowed |= tally.recent > part.most;
                member.has_staged |= (1..=part.most).contains(&tally.recent);
            }
        }
        if !self.glances.is_empty() {
            return;
        }
        for member in &mut self.members {
            if member.known.since.is_none() || member.has_overflowed {
                if !member.may_compare() {
                    continue;
                }
                member.compare(Depth::Contents);
                self.needs_closing = true;
            }
            member.known.since = member.snapshot.clone();
        }
    }

    fn take_applied(&mut self, applied: &Applied) {
        self.is_applied = applied.is_done;
        for member in &mut self.members {
            let differs = applied.differing.contains(&member.shape.name);
            if applied.is_done {
                member.known.summary = Some(member.summary).filter(|_| !differs);
                member.is_verified =
                    member.is_verified.map(|_| applied.verified.contains(&member.shape.name));
            } else if differs && member.may_compare() {
                member.compare(if member.shape.has_xmin { Depth::Keys } else { Depth::Contents });
                self.needs_closing = true;
            }
        }
    }
}
