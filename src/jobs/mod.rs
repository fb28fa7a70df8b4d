//! The job worker: it runs the summary generator, and fetches NASA's picture of the day.

mod apod;
mod functions;
mod generator;
mod store;
mod summary;

use std::time::Duration;

use attendrix_rules::apod::Picture;
use attendrix_rules::message;
use attendrix_rules::retry::Setback;
use attendrix_rules::summary::PeriodType;
use chrono::NaiveDate;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Result;
use crate::worker::claims::{Claims, Message, Ruling};
use crate::worker::{Done, Feature, Kind, Report, Turn, transaction};

const NASA: &str = "nasa";
const SUMMARY_SERVICE: &str = "summary_service";
const SERVICE_CALLS: usize = 4;

#[derive(Default)]
pub struct Jobs;

/// A message on `scheduled_job_queue`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case", tag = "job")]
enum Order {
    Summary(RunName),
    Apod {
        /// The day in New York whose entry is worth waiting for.
        day: Option<NaiveDate>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunName {
    organisation_id: String,
    period_type: PeriodType,
    period_key: String,
}

pub enum Call {
    Summary(summary::ServiceCall),
    Apod(apod::Fetch),
}

pub enum Outcome {
    Summary(Value),
    Apod { pictures: Vec<Picture>, refusals: Vec<String> },
}

impl Claims for Jobs {
    const KIND: Kind = Kind::Job;

    fn after_setback(ruling: &Ruling) -> Result<()> {
        store::note_summary_setback(ruling)
    }
}

impl Feature for Jobs {
    const PROVIDERS: &'static [&'static str] = &[NASA, SUMMARY_SERVICE];
    type Call = Call;
    type Outcome = Outcome;

    fn threads() -> usize {
        SERVICE_CALLS + 1
    }

    /// One message a turn, so that the loop settles and reports between two SQL generators.
    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        let Some(message) = claim(turn)? else { return Ok(()) };
        turn.wake_in(Duration::ZERO);
        let started = message.parse(message::parse).and_then(|order| match order {
            Order::Summary(run) => summary::start(turn, &message.ticket, &run),
            Order::Apod { day } => {
                apod::start(turn, &message.ticket, day).map_err(|error| Setback::from(&error))
            }
        });
        started.or_else(|setback| turn.set_back(&[(message.ticket, setback)]))
    }

    fn call(call: &Call) -> Report<Outcome> {
        match call {
            Call::Summary(call) => call.run().map(Outcome::Summary),
            Call::Apod(fetch) => fetch.run(),
        }
    }

    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()> {
        done.iter().try_for_each(|Done { job, report, .. }| match &report.outcome {
            Some(Outcome::Summary(result)) => summary::finish(&job.ticket, result),
            Some(Outcome::Apod { pictures, refusals }) => {
                store::settle_apod(&job.ticket, pictures, refusals, report.setback.is_none())
            }
            None => Ok(()),
        })
    }
}

fn claim(turn: &mut Turn<Jobs>) -> Result<Option<Message>> {
    if turn.room_despite_breaker() == 0 {
        return Ok(None);
    }
    let busy = turn.in_flight().filter_map(|job| job.ticket.msg_id).collect();
    let mut has_room = |provider, most| {
        turn.in_flight().filter(|job| job.provider == provider).count() < most
            && turn.room(provider) > 0
    };
    let room = store::Room {
        for_nasa: has_room(NASA, 1),
        for_service: has_room(SUMMARY_SERVICE, SERVICE_CALLS),
        busy,
        suspects_only: turn.suspects_only(),
    };
    transaction::run("claiming a job", || store::claim_job(&room))
}
