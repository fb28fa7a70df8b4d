//! One run of the summary generator. `sql/code/scheduled/summary_work.sql` is its other half.

use attendrix_clients::Provider;
use attendrix_clients::summary_service::SummaryService;
use attendrix_rules::endpoint;
use attendrix_rules::retry::Failure;
use serde_json::{Value, json};
use uuid::Uuid;

use super::generator::SqlGenerator;
use super::store::{self, Next};
use super::{RunName, Scheduled, ScheduledCall};
use crate::error::{Blame, Error, Result};
use crate::worker::jobs::Job;
use crate::worker::{CallResult, Turn, transaction};
use crate::{credentials, settings};

pub struct ServiceCall {
    service: SummaryService,
    idempotency_key: Uuid,
    request: Value,
}

/// Takes the run lock, then runs a SQL generator here or returns the call to a service.
pub(super) fn start(
    turn: &mut Turn<Scheduled>,
    job: &Job,
    run: &RunName,
) -> Result<Option<ScheduledCall>, Failure> {
    let next = transaction::run("beginning a summary", || {
        // Otherwise a generator that crashes the server would leave no claim to count against it.
        transaction::commit_durably();
        let next = if job.lock()? { store::begin_summary(job)? } else { Next::Nothing };
        if let Next::Nothing = next {
            job.finish()?;
        }
        Ok(next)
    });
    match next.map_err(|error| Failure::from(&error))? {
        Next::Nothing => Ok(None),
        Next::Wait { reason } => Err(Failure::wait(reason)),
        Next::GiveUp { reason } => Err(Failure::Fatal(reason)),
        // No claim can be renewed while a generator holds the main thread.
        Next::CallFunction { .. } if turn.in_flight().next().is_some() => {
            Err(Failure::wait("a SQL generator waits for the calls in flight"))
        }
        Next::CallFunction { generator, request } => {
            generate(job, run, &generator, &request).map(|()| None)
        }
        Next::CallService { url, idempotency_key, request } => {
            let service = service(turn, url).map_err(|error| Failure::from(&error))?;
            Ok(Some(ScheduledCall::Summary(ServiceCall { service, idempotency_key, request })))
        }
    }
}

fn generate(
    job: &Job,
    run: &RunName,
    generator: &SqlGenerator,
    request: &Value,
) -> Result<(), Failure> {
    let what = format!("generating summary {} of {}", run.period_key, run.organisation_id);
    transaction::run_within(settings::SUMMARY_TIMEOUT.get(), &what, || {
        if job.lock()? && store::pin_run_lock(job)? {
            transaction::commit_durably();
            store::finish_summary(job, &generator.call(request)?)?;
            job.finish()?;
        }
        Ok(())
    })
    .map_err(|error| match error.blame() {
        Blame::Contention => Failure::from(&error),
        // A missing table or privilege is the generator's own fault here, not the server's.
        Blame::Surroundings | Blame::Work => Failure::Retryable(error.to_string()),
    })
}

fn service(turn: &Turn<Scheduled>, url: String) -> Result<SummaryService> {
    endpoint::check(&url).map_err(|why| Error::not_ready(format!("the summary service: {why}")))?;
    Ok(SummaryService {
        http: credentials::http(settings::SUMMARY_TIMEOUT.get(), 1)?,
        url,
        // The token is optional but the file is not, so that a restored copy calls nobody.
        token: turn.credentials.secrets()?.get("SUMMARY_SERVICE_TOKEN").cloned(),
    })
}

impl ServiceCall {
    pub(super) fn run(&self) -> CallResult<Value> {
        let status = self.service.call((self.idempotency_key, &self.request));
        status.map(|status| json!({"http_status": status})).into()
    }
}
