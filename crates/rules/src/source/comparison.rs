//! Comparing one table with its mirror, a slice of its key at a time: first as a whole, then by
//! buckets, and only the rows of the buckets that differ are fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cost, Shape};

/// What a look should take. A migration may have to wait for one.
const LOOK_TIME: Duration = Duration::from_millis(70);
const LOOK_BYTES: usize = 2 << 20;
const FIRST_SLICE: u32 = 8000;
const FIRST_FETCH: u32 = 2000;
/// With no index to serve it, a slice costs a scan of the table whatever its size.
const MOST_ROWS: u32 = 250_000;
const ROWS_TO_A_BUCKET: u64 = 32;
const MOST_BUCKETS: u64 = 2048;

/// A place in the order of a table's key. `None` is before its first row, or after its last.
pub type Bound = Option<Vec<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// Enough to find what was deleted.
    Keys,
    Contents,
}

/// Put to both sides. The slice is the mirror's next `rows` rows.
#[derive(Clone, Debug, Serialize)]
pub struct DigestsQuestion {
    pub after: Bound,
    pub rows: u32,
    /// The source reads no further, however many more it has in the slice.
    pub most: u32,
    pub depth: Depth,
    pub buckets: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Digests {
    pub rows: u64,
    /// An empty bucket is left out.
    pub sums: BTreeMap<u32, i64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RowsQuestion {
    pub after: Bound,
    pub until: Bound,
    pub buckets: u32,
    pub differing: Vec<u32>,
    pub most: u32,
}

pub enum Question {
    Digests(DigestsQuestion),
    Rows(RowsQuestion),
}

#[derive(Clone, Debug)]
enum Stage {
    Digests { buckets: u32 },
    Rows { until: Bound, buckets: u32, differing: Vec<u32> },
    Done,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    pub depth: Depth,
    /// How many slices are behind it.
    pub slices: u32,
    is_ordered: bool,
    after: Bound,
    stage: Stage,
    slice_rows: u32,
    fetch_rows: u32,
}

impl Comparison {
    pub fn new(shape: &Shape, depth: Depth) -> Self {
        Self {
            depth,
            slices: 0,
            is_ordered: shape.is_ordered,
            after: None,
            stage: if shape.needs_copy { all_rows(None) } else { Stage::Digests { buckets: 1 } },
            slice_rows: if shape.is_ordered { FIRST_SLICE } else { MOST_ROWS },
            fetch_rows: FIRST_FETCH,
        }
    }

    /// `None` at the end of the table.
    pub fn question(&self) -> Option<Question> {
        let after = self.after.clone();
        Some(match self.stage.clone() {
            Stage::Digests { buckets } => Question::Digests(DigestsQuestion {
                after,
                rows: self.slice_rows,
                most: self.most_read(),
                depth: self.depth,
                buckets,
            }),
            Stage::Rows { until, buckets, differing } => Question::Rows(RowsQuestion {
                after,
                until,
                buckets,
                differing,
                most: self.fetch_rows,
            }),
            Stage::Done => return None,
        })
    }

    pub fn take_digests(&mut self, until: Bound, mine: &Digests, theirs: &Digests, cost: Cost) {
        let Stage::Digests { buckets } = self.stage else { return };
        let is_cut_short = theirs.rows >= u64::from(self.most_read());
        let differing = differing_buckets(mine, theirs);
        if self.is_ordered && (until.is_some() || cost.time > LOOK_TIME) {
            self.slice_rows = self.resized(self.slice_rows, cost);
        }
        if is_cut_short {
            self.stage = all_rows(until);
        } else if differing.is_empty() {
            self.end_slice(until);
        } else if buckets == 1 && mine.rows.min(theirs.rows) > 2 * ROWS_TO_A_BUCKET {
            let buckets = (theirs.rows / ROWS_TO_A_BUCKET).min(MOST_BUCKETS) as u32;
            self.stage = Stage::Digests { buckets };
        } else {
            self.stage = Stage::Rows { until, buckets, differing };
        }
    }

    /// `last` is the place of the last row, if more may follow it.
    pub fn take_rows(&mut self, last: Bound, cost: Cost) {
        let Stage::Rows { until, .. } = &self.stage else { return };
        if last.is_none() {
            return self.end_slice(until.clone());
        }
        self.after = last;
        self.fetch_rows = self.resized(self.fetch_rows, cost);
    }

    /// After a look that took too long or brought too much. False if it cannot be made smaller.
    pub fn shrink(&mut self) -> bool {
        let rows = match self.stage {
            Stage::Rows { .. } => &mut self.fetch_rows,
            _ if self.is_ordered => &mut self.slice_rows,
            _ => return false,
        };
        let before = std::mem::replace(rows, rows.div_ceil(16));
        *rows < before
    }

    fn most_read(&self) -> u32 {
        self.slice_rows + self.slice_rows / 2 + 1
    }

    fn end_slice(&mut self, until: Bound) {
        self.stage = if until.is_none() { Stage::Done } else { Stage::Digests { buckets: 1 } };
        (self.after, self.slices) = (until, self.slices + 1);
    }

    fn resized(&self, rows: u32, cost: Cost) -> u32 {
        let by_time = if self.is_ordered { LOOK_TIME.div_duration_f64(cost.time) } else { 2.0 };
        let by_bytes = LOOK_BYTES as f64 / cost.bytes as f64;
        // A busy source is slow for any size, and must not be asked a row at a time.
        let factor = by_time.max(500.0 / f64::from(rows)).min(by_bytes).min(2.0);
        ((f64::from(rows) * factor) as u32).clamp(1, MOST_ROWS)
    }
}

fn all_rows(until: Bound) -> Stage {
    Stage::Rows { until, buckets: 1, differing: vec![0] }
}

fn differing_buckets(mine: &Digests, theirs: &Digests) -> Vec<u32> {
    let buckets: BTreeSet<u32> = mine.sums.keys().chain(theirs.sums.keys()).copied().collect();
    buckets.into_iter().filter(|at| mine.sums.get(at) != theirs.sums.get(at)).collect()
}
