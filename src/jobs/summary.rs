//! One run of the summary generator. `sql/code/jobs/summary_work.sql` is its other half.

use std::time::Duration;

use attendrix_clients::summary_service::{Answer, SummaryService};
use attendrix_rules::breaker::Health;
use attendrix_rules::endpoint;
use attendrix_rules::retry::Setback;
use serde_json::{Value, json};
use uuid::Uuid;

use super::generator::SqlGenerator;
use super::store::{self, Next};
use super::{Call, Jobs, RunName, SUMMARY_SERVICE};
use crate::error::{Blame, Error, Result};
use crate::worker::claims::Ticket;
use crate::worker::{Job, Report, Turn, transaction};
use crate::{credentials, settings};

const BUSY_PAUSE: Duration = Duration::from_secs(1);

pub struct ServiceCall {
    service: SummaryService,
    idempotency_key: Uuid,
    request: Value,
}

/// Takes the run lock, then runs a SQL generator here or hands a service's call to the pool.
pub(super) fn start(turn: &mut Turn<Jobs>, ticket: &Ticket, run: &RunName) -> Result<(), Setback> {
    let next = transaction::run("beginning a summary", || {
        // Otherwise a generator that crashes the server would leave no claim to count against it.
        transaction::commit_durably();
        store::begin_summary(ticket, run)
    });
    match next.map_err(|error| Setback::from(&error))? {
        Next::Nothing => Ok(()),
        Next::Wait { reason } => Err(Setback::wait(reason)),
        Next::GiveUp { reason } => Err(Setback::Fatal(reason)),
        // No claim can be renewed while a generator holds the main thread.
        Next::CallFunction { .. } if turn.in_flight().next().is_some() => {
            Err(Setback::wait("a SQL generator waits for the calls in flight"))
        }
        Next::CallFunction { generator, request } => generate(ticket, run, &generator, &request),
        Next::CallService { url, idempotency_key, request } => {
            let service = service(turn, url).map_err(|error| Setback::from(&error))?;
            let call = Call::Summary(ServiceCall { service, idempotency_key, request });
            let ticket = ticket.clone();
            turn.submit([Job { ticket, provider: SUMMARY_SERVICE, urgent: false, call }]);
            Ok(())
        }
    }
}

/// Records a success, in the caller's transaction.
pub(super) fn finish(ticket: &Ticket, result: &Value) -> Result<()> {
    transaction::commit_durably();
    store::finish_summary(ticket, result)
}

fn generate(
    ticket: &Ticket,
    run: &RunName,
    generator: &SqlGenerator,
    request: &Value,
) -> Result<(), Setback> {
    let what = format!("generating summary {} of {}", run.period_key, run.organisation_id);
    transaction::run_within(settings::SUMMARY_TIMEOUT.get(), &what, || {
        if store::pin_summary(ticket)? {
            finish(ticket, &generator.call(request)?)?;
        }
        Ok(())
    })
    .map_err(|error| match error.blame() {
        Blame::Contention => Setback::from(&error),
        // A missing table or privilege is the generator's own fault here, not the server's.
        Blame::Surroundings | Blame::Work => Setback::Failed(error.to_string()),
    })
}

fn service(turn: &Turn<Jobs>, url: String) -> Result<SummaryService> {
    endpoint::check(&url).map_err(|why| Error::not_ready(format!("the summary service: {why}")))?;
    Ok(SummaryService {
        http: credentials::http(settings::SUMMARY_TIMEOUT.get(), 1)?,
        url,
        // The token is optional but the file is not, so that a restored copy calls nobody.
        token: turn.credentials.secrets()?.get("SUMMARY_SERVICE_TOKEN").cloned(),
    })
}

impl ServiceCall {
    pub(super) fn run(&self) -> Report<Value> {
        match self.service.generate(self.idempotency_key, &self.request) {
            Ok(Answer::Generated { status }) => Report::done(json!({"http_status": status})),
            Ok(Answer::Busy(reason)) => {
                Report::set_back(Setback::Wait { reason, at_least: BUSY_PAUSE }, Health::Up)
            }
            Ok(Answer::Failed(reason)) => Report::set_back(Setback::Failed(reason), Health::Up),
            Err(trouble) => trouble.into(),
        }
    }
}
