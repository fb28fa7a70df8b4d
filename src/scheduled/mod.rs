//! The job worker: it runs the summary generator, mails reports and links to sign in, and fetches
//! NASA's picture of the day.

mod apod;
mod email;
mod functions;
mod generator;
mod sign_in;
mod store;
mod summary;

use attendrix_clients::Provider;
use attendrix_clients::nasa::Nasa;
use attendrix_clients::smtp::Smtp;
use attendrix_clients::smtp::login::KeptToken;
use attendrix_clients::summary_service::SummaryService;
use attendrix_rules::apod::Picture;
use attendrix_rules::message;
use attendrix_rules::retry::Failure;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::error::Result;
use crate::jobs::JobKind;
use crate::timetable::Patience;
use crate::worker::claim::{FailedWork, OwnClaims};
use crate::worker::jobs::Job;
use crate::worker::mail_turns::{self, MailKind};
use crate::worker::{CallResult, Done, Feature, Request, Turn, WorkerKind, transaction};

const SERVICE_CALLS: usize = 4;
/// A crash can repeat each mail that is on its way.
const MAILS: usize = 1;

#[derive(Default)]
pub struct Scheduled {
    mail_token: KeptToken,
}

/// A message on `scheduled_job_queue`, and then its job's args.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case", tag = "job")]
enum Args {
    Summary(RunName),
    Email(MailName),
    Apod {
        /// The day in New York whose entry is worth waiting for.
        day: Option<NaiveDate>,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct RunName {
    organisation_id: String,
    period_type: RunType,
    period_key: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum RunType {
    HalfYear,
    Quarterly,
    Semester,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct MailName {
    user_id: Uuid,
    period_key: String,
}

pub enum ScheduledCall {
    Email(Box<email::Delivery>),
    SignIn(Box<sign_in::Delivery>),
    Summary(summary::ServiceCall),
    Apod(apod::Fetch),
}

pub enum ScheduledAnswer {
    /// The mail server's reply.
    Email(String),
    SignIn,
    Summary(Value),
    Apod {
        pictures: Vec<Picture>,
        refusals: Vec<String>,
    },
}

impl OwnClaims for Scheduled {}

impl Feature for Scheduled {
    const KIND: WorkerKind = WorkerKind::Scheduled;
    /// A summary reads whole tables.
    const PLANS_BY_KEY: bool = false;
    const WAITS_FOR_PUBLISHING: Patience = Patience::Full;
    const PROVIDERS: &'static [&'static str] = &[Nasa::NAME, SummaryService::NAME, Smtp::NAME];
    type Call = ScheduledCall;
    type Answer = ScheduledAnswer;

    fn threads() -> usize {
        SERVICE_CALLS
    }

    /// One job a turn, so that the loop settles and reports between two SQL generators.
    fn plan(&mut self, turn: &mut Turn<Self>) -> Result<()> {
        turn.take_messages(message::parse::<Args>, store::queue_jobs)?;
        let Some(job) = self.claim(turn)? else { return Ok(()) };
        let started = self.start(turn, &job);
        let claim = job.to_claim();
        match started {
            Ok(None) => {}
            Ok(Some(call)) => {
                let provider = match call {
                    ScheduledCall::Email(_) | ScheduledCall::SignIn(_) => Smtp::NAME,
                    ScheduledCall::Summary(_) => SummaryService::NAME,
                    ScheduledCall::Apod(_) => Nasa::NAME,
                };
                mail_kind(job.kind).into_iter().for_each(mail_turns::note_mail);
                turn.submit([Request { claim, provider, urgent: false, call }]);
            }
            Err(failure) => turn.fail(&[(claim, failure)])?,
        }
        Ok(())
    }

    fn call(call: &ScheduledCall) -> CallResult<ScheduledAnswer> {
        match call {
            ScheduledCall::Summary(call) => call.run().map(ScheduledAnswer::Summary),
            ScheduledCall::Email(delivery) => delivery.run().map(ScheduledAnswer::Email),
            ScheduledCall::SignIn(delivery) => delivery.run().map(|_| ScheduledAnswer::SignIn),
            ScheduledCall::Apod(fetch) => fetch.run(),
        }
    }

    fn settle(&mut self, done: &[&Done<Self>]) -> Result<()> {
        for Done { request, result, .. } in done {
            let (Some(job), Some(answer)) = (request.claim.job(), &result.answer) else { continue };
            match answer {
                ScheduledAnswer::Summary(returned) => store::finish_summary(job, returned)?,
                ScheduledAnswer::Email(reply) => store::note_mail(job, "accepted", reply, None)?,
                ScheduledAnswer::SignIn => {}
                ScheduledAnswer::Apod { pictures, refusals } => {
                    store::store_pictures(pictures, refusals)?
                }
            }
            if result.failure.is_none() {
                transaction::commit_durably();
                job.finish()?;
            }
        }
        Ok(())
    }

    fn after_failure(job: &Job, FailedWork { retry, .. }: &FailedWork) -> Result<()> {
        match job.kind {
            JobKind::RunSummary => store::note_summary_failure(job, retry),
            JobKind::SendMail => {
                let outcome = if retry.delay.is_some() { "pending" } else { "failed" };
                store::note_mail(job, outcome, &retry.reason, Some(retry.history.attempts))
            }
            _ => Ok(()),
        }
    }
}

impl Scheduled {
    fn start(&self, turn: &mut Turn<Self>, job: &Job) -> Result<Option<ScheduledCall>, Failure> {
        if job.kind == JobKind::SendSignInLink {
            return sign_in::start(turn, job, &self.mail_token);
        }
        match Args::deserialize(&job.args).map_err(|why| Failure::Fatal(why.to_string()))? {
            Args::Summary(run) => summary::start(turn, job, &run),
            Args::Email(_) => email::start(turn, job, &self.mail_token),
            Args::Apod { day } => apod::start(turn, day).map(Some).map_err(|error| (&error).into()),
        }
    }

    fn claim(&mut self, turn: &mut Turn<Self>) -> Result<Option<Job>> {
        let has_room = |turn: &mut Turn<Self>, kind, provider, most| {
            turn.jobs_in_flight(kind).count() < most && turn.room(provider) > 0
        };
        use JobKind::{FetchPicture, RunSummary, SendMail, SendSignInLink};
        for kind in [SendSignInLink, RunSummary, FetchPicture, SendMail] {
            let may_start = turn.is_due(kind)
                && match kind {
                    FetchPicture => has_room(turn, kind, Nasa::NAME, 1),
                    SendMail | SendSignInLink => {
                        may_mail(turn, kind) && has_room(turn, kind, Smtp::NAME, MAILS)
                    }
                    _ if transaction::run("looking at the generator", store::has_service)? => {
                        has_room(turn, kind, SummaryService::NAME, SERVICE_CALLS)
                    }
                    // A SQL generator holds the main thread, so no call may be in flight.
                    _ => turn.in_flight().next().is_none(),
                };
            if let Some(job) = turn.claim_jobs(kind, usize::from(may_start))?.pop() {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}

fn mail_kind(job: JobKind) -> Option<MailKind> {
    match job {
        JobKind::SendSignInLink => Some(MailKind::SignIn),
        JobKind::SendMail => Some(MailKind::Report),
        _ => None,
    }
}

fn may_mail(turn: &mut Turn<Scheduled>, job: JobKind) -> bool {
    let wait = mail_kind(job).and_then(mail_turns::wait_for_turn).filter(|wait| !wait.is_zero());
    wait.inspect(|wait| turn.wake_in(*wait)).is_none()
}
