//! Taking one step of a pass: SQL words the look, the source answers, and what it brought is staged.
//! The worker holds no transaction while it waits. `follow()` takes the same steps inside its own.

use std::collections::BTreeMap;
use std::time::Duration;

use attendrix_rules::source::{
    Answer, Apply, Cost, DigestsQuestion, Glance, Group, ReadError, RowsQuestion, Step, Tally,
};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::link::{Row, Unanswered, too_large};
use super::store::{self, Application, Piece};
use crate::error::{Error, Result};
use crate::settings;
use crate::worker::transaction;

/// A first copy is applied, and compared with all that was published, in one transaction.
const APPLY_LIMIT: Duration = Duration::from_secs(3600);

/// Whose staged rows are whose.
#[derive(Clone, Copy)]
pub enum Lane {
    Worker(Group),
    Follow,
}

impl Lane {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worker(Group::News) => "news",
            Self::Worker(Group::Slow) => "slow",
            Self::Follow => "follow",
        }
    }
}

pub enum StepResult {
    Answered(Answer, Cost),
    CatalogueChanged,
    Failed { culprit: Option<String>, failure: ReadError },
}

pub struct Steps<'a> {
    pub follow_id: Uuid,
    /// As of the plan.
    pub catalogue: &'a str,
    pub ask: &'a mut dyn FnMut(&str) -> Result<Vec<Row>, Unanswered>,
}

/// The values of a look's rows, by their tags.
struct Seen {
    values: BTreeMap<String, Vec<String>>,
    cost: Cost,
}

impl Seen {
    fn take(&mut self, tag: &str) -> Vec<String> {
        self.values.remove(tag).unwrap_or_default()
    }

    fn read<T: DeserializeOwned>(&mut self, tag: &str) -> Result<T> {
        parse(self.take(tag).first().map_or("null", String::as_str))
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Error::not_ready(format!("the source's answer makes no sense: {error}")))
}

/// The cost of a look, whose last row gives the time.
pub fn cost_of(rows: &[Row]) -> Cost {
    let micros = rows.last().and_then(|[_, micros]| micros.parse().ok());
    let bytes = rows.iter().map(|[_, value]| value.len()).sum();
    Cost { time: Duration::from_micros(micros.unwrap_or(0)), bytes }
}

fn local<T>(what: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    transaction::ensure(settings::STATEMENT_TIMEOUT.get(), what, body)
}

impl Steps<'_> {
    pub fn take(&mut self, lane: Lane, step: &Step) -> Result<StepResult> {
        let lane = lane.name();
        let outcome = match step {
            Step::Glance(glance) => self.glance(lane, glance),
            Step::Digests { table, question } => self.digests(lane, table, question),
            Step::Rows { table, comparison, question } => {
                self.rows(lane, table, *comparison, question)
            }
            Step::Apply(pass) => return self.apply(lane, pass),
        };
        outcome.or_else(|why| Ok(StepResult::Failed { culprit: None, failure: failure(why)? }))
    }

    /// Why a table cannot be read, if it cannot.
    pub fn trial(&mut self, glance: &Glance) -> Result<Option<ReadError>> {
        let query = local("wording a look", || store::glance_query(glance))?;
        (self.ask)(&query).err().map(failure).transpose()
    }

    fn look(&mut self, query: &str) -> Result<Seen, Unanswered> {
        let rows = (self.ask)(query)?;
        let mut seen = Seen { values: BTreeMap::new(), cost: cost_of(&rows) };
        for [tag, value] in rows {
            seen.values.entry(tag).or_default().push(value);
        }
        Ok(seen)
    }

    fn glance(&mut self, lane: &str, glance: &Glance) -> Result<StepResult, Unanswered> {
        let mut seen = self.look(&local("wording a look", || store::glance_query(glance))?)?;
        let (snapshot, catalogue, tallies): (String, String, Vec<Tally>) = seen.read("glance")?;
        if catalogue != self.catalogue {
            return Ok(StepResult::CatalogueChanged);
        }
        let calls = seen.take("call");
        let has_calls = !calls.is_empty();
        let mut pieces = vec![Piece { lines: calls, ..Piece::default() }];
        for (number, part) in glance.parts.iter().enumerate() {
            for (are_later, tag) in [(false, number.to_string()), (true, format!("later {number}"))]
            {
                let mirror = Some(part.table.as_str());
                pieces.push(Piece { mirror, lines: seen.take(&tag), are_later, slice: None });
            }
        }
        local("staging rows", || {
            store::outdate_calls(lane)?;
            let mut filled = pieces.into_iter().filter(|piece| !piece.lines.is_empty());
            filled.try_for_each(|piece| store::stage(lane, piece))
        })?;
        Ok(StepResult::Answered(Answer::Glance { snapshot, tallies, has_calls }, seen.cost))
    }

    fn digests(
        &mut self,
        lane: &str,
        table: &str,
        question: &DigestsQuestion,
    ) -> Result<StepResult, Unanswered> {
        let store::Slice { until, mine, query } =
            local("reading a mirror", || store::compare_slice(lane, table, question))?;
        let mut seen = self.look(&query)?;
        let theirs = seen.read("digests")?;
        Ok(StepResult::Answered(Answer::Digests { until, mine, theirs }, seen.cost))
    }

    fn rows(
        &mut self,
        lane: &str,
        table: &str,
        comparison: u32,
        question: &RowsQuestion,
    ) -> Result<StepResult, Unanswered> {
        let mut seen =
            self.look(&local("wording a look", || store::rows_query(table, question))?)?;
        let last: Option<Vec<String>> = seen.read("last")?;
        let covered =
            RowsQuestion { until: last.clone().or(question.until.clone()), ..question.clone() };
        let (lines, slice) = (seen.take("0"), Some((comparison, covered)));
        let piece = Piece { mirror: Some(table), lines, are_later: false, slice };
        local("staging rows", || store::stage(lane, piece))?;
        Ok(StepResult::Answered(Answer::Rows { last }, seen.cost))
    }

    fn apply(&self, lane: &str, pass: &Apply) -> Result<StepResult> {
        let applying = || store::apply(self.follow_id, lane, pass);
        Ok(match transaction::ensure(APPLY_LIMIT, "applying differences", applying)? {
            Application::Made(applied) => {
                StepResult::Answered(Answer::Applied(applied), Cost::default())
            }
            Application::Refused { culprit, why } => {
                StepResult::Failed { culprit: Some(culprit), failure: ReadError::Refused(why) }
            }
        })
    }
}

/// What is wrong with a table, or else an error that is no table's fault.
fn failure(why: Unanswered) -> Result<ReadError> {
    match why {
        Unanswered::Link(error) => Err(error),
        Unanswered::Statement(failure) => Ok(failure),
        Unanswered::TooLarge => Ok(ReadError::TooMuch(too_large())),
    }
}
