//! A cron expression, read on an organisation's own clocks.

use chrono::NaiveDateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};

use super::Period;
use crate::Instant;
use crate::text::{cut, one_line};
use crate::zone::Zone;

/// The longest gap that an expression leaves in practice is the eight years between two leap days.
const PERIODS_SEARCHED: i32 = 9 * 4;
const MAX_EXPRESSION_BYTES: usize = 500;

pub struct Schedule(Cron);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub period: Period,
    pub due_at: Instant,
}

impl Schedule {
    /// Reads the five fields of cron.
    pub fn parse(expression: &str) -> Result<Self, String> {
        let refuse =
            |why: &str| format!("cron expression \"{}\" {why}", cut(&one_line(expression), 100));
        if !expression.is_ascii() || expression.len() > MAX_EXPRESSION_BYTES {
            return Err(refuse("is invalid: it must be at most 500 ASCII characters"));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron = parser.build().parse(expression);
        let schedule = Self(cron.map_err(|error| refuse(&format!("is invalid: {error}")))?);
        // Without a year field, what fires once fires for ever.
        schedule.first_from(NaiveDateTime::default()).ok_or_else(|| refuse("never fires"))?;
        Ok(schedule)
    }

    /// A period's run is at the first time that the expression names from the period's end on. It
    /// has none if the next period ends first, because a run covers the period just ended.
    pub fn run_of(&self, period: Period, zone: Zone) -> Option<Run> {
        let local = self.first_from(period.plus(1).local_start())?;
        (local < period.plus(2).local_start()).then(|| Run { period, due_at: zone.instant(local) })
    }

    /// The runs of `first` and the periods after it, in order.
    pub fn runs_from(&self, first: Period, zone: Zone) -> impl Iterator<Item = Run> {
        (0..PERIODS_SEARCHED).filter_map(move |ahead| self.run_of(first.plus(ahead), zone))
    }

    /// The first time that the expression names from `start` on.
    pub fn first_run(&self, start: Instant, zone: Zone) -> Option<Instant> {
        self.first_from(zone.local(start)).map(|local| zone.instant(local))
    }

    fn first_from(&self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        self.0.find_next_occurrence(&local, true).ok()
    }
}
