//! When a student's news leaves during a burst of edits. The first push goes at once, the second
//! after a short lull, and the third when the burst is over.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::Instant;

/// A class that begins this soon cannot wait for the end of a burst.
pub const IMMINENT: TimeDelta = TimeDelta::hours(1);
/// Such news goes ahead of a burst's end once in this many windows.
const WINDOWS_BETWEEN_BREAKS: i32 = 5;

/// The edits that one student has lately been told of.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Burst {
    pushes: u32,
    changed_at: Instant,
    /// When a push last told of an imminent class.
    imminent_at: Option<Instant>,
}

/// The quiet that ends a burst. It leaves a tenth of the window for the push to arrive.
fn ending(window: TimeDelta) -> TimeDelta {
    window * 9 / 10
}

impl Burst {
    /// The burst that changes from `first` to `last` belong to.
    pub fn of(earlier: Option<Self>, first: Instant, last: Instant, window: TimeDelta) -> Self {
        match earlier.filter(|burst| first - burst.changed_at < ending(window)) {
            Some(burst) => Self { changed_at: last, ..burst },
            None => Self { pushes: 0, changed_at: last, imminent_at: None },
        }
    }

    /// When its next push may leave, if not now.
    pub fn wait(self, imminent: bool, window: TimeDelta, now: Instant) -> Option<Instant> {
        let may_break = imminent
            && self.imminent_at.is_none_or(|at| now - at >= window * WINDOWS_BETWEEN_BREAKS);
        let quiet = match self.pushes {
            0 => return None,
            1 => window / 30,
            _ if may_break => window / 30,
            _ => ending(window),
        };
        Some(self.changed_at + quiet).filter(|at| *at > now)
    }

    /// The burst once a push has left.
    pub fn pushed(self, imminent: bool, window: TimeDelta, now: Instant) -> Option<Self> {
        (now - self.changed_at < ending(window)).then(|| Self {
            pushes: self.pushes + 1,
            imminent_at: if imminent { Some(now) } else { self.imminent_at },
            ..self
        })
    }
}
