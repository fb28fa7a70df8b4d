//! Whether anything at all has been committed at the source.

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    xmin: u64,
    xmax: u64,
    running: Vec<u64>,
    is_standby: bool,
}

impl Probe {
    /// Reads a `pg_snapshot`.
    pub fn parse(snapshot: &str, is_standby: bool) -> Option<Self> {
        let [xmin, xmax, running] = snapshot.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            xmin: xmin.parse().ok()?,
            xmax: xmax.parse().ok()?,
            running: running
                .split_terminator(',')
                .map(|id| id.parse().ok())
                .collect::<Option<_>>()?,
            is_standby,
        })
    }

    /// Whether no transaction has ended since `earlier`, but for some of `ours`.
    pub fn is_quiet_since(&self, earlier: &Self, ours: &[u64]) -> bool {
        // A standby does not list its open transactions, so one may end unseen.
        let hides_some = earlier.is_standby && earlier.xmin < earlier.xmax;
        let mut were_open = earlier.running.iter().copied().chain(earlier.xmax..self.xmax);
        self.xmax >= earlier.xmax
            && !hides_some
            && were_open.all(|id| self.running.contains(&id) || ours.contains(&id))
    }
}
