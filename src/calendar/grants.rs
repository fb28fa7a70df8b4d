//! Getting and ending a student's grant at Google: the jobs `connect_google` and `revoke_grant`.

use std::sync::Arc;

use attendrix_clients::google::Stop;
use attendrix_clients::google::calendar::Session;
use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;
use attendrix_rules::secrets::Secret;
use serde::Deserialize;
use uuid::Uuid;

use super::{CalendarAnswer, CalendarCall, Calendars, Client, GRANT_THREADS, PROVIDER, store};
use crate::error::Result;
use crate::jobs::JobKind;
use crate::worker::jobs::Job;
use crate::worker::{CallResult, Request, Turn, transaction};

/// The code and the verifier are sealed.
#[derive(Deserialize)]
pub struct Connect {
    pub user_id: Uuid,
    code: String,
    verifier: String,
    redirect_uri: String,
    /// An earlier consent of the student's is pending. The latest must win, so it goes last.
    follows_another: bool,
}

pub struct Grant {
    pub email: String,
    pub subject: String,
    pub sealed_token: String,
}

#[derive(Deserialize)]
pub struct Revocation {
    user_id: Uuid,
    /// Sealed. None once the sweep has given it up.
    refresh_token: Option<String>,
    /// The calendar to remove first.
    calendar_id: Option<String>,
    /// False if another connection shares the grant.
    revoke: bool,
    /// Why it must not run yet.
    wait: Option<String>,
}

/// These jobs are tried even while Google's breaker is open, and never wait behind syncs.
pub(super) fn start(turn: &mut Turn<Calendars>, client: &Arc<Client>) -> Result<()> {
    for kind in [JobKind::ConnectGoogle, JobKind::RevokeGrant] {
        let busy = turn.in_flight().filter(|request| request.urgent).count();
        for job in turn.claim_jobs(kind, GRANT_THREADS.saturating_sub(busy))? {
            let claim = job.to_claim();
            match prepare(&job, client) {
                Ok(call) => turn.submit(call.map(|call| Request {
                    claim,
                    provider: PROVIDER,
                    urgent: true,
                    call: (Arc::clone(client), call),
                })),
                Err(failure) => turn.fail(&[(claim, failure)])?,
            }
        }
    }
    Ok(())
}

/// None if nothing was left to do, and the job is finished.
fn prepare(job: &Job, client: &Client) -> Result<Option<CalendarCall>, Failure> {
    let planned = transaction::run(job.kind.name(), || {
        let call = match job.kind {
            JobKind::ConnectGoogle => store::plan_connect(job)?.map(Connect::in_turn),
            _ => store::plan_revocation(job)?.map(|revocation| revocation.open(client)),
        };
        if call.is_none() {
            job.finish()?;
        }
        Ok(call)
    });
    planned.map_err(|error| Failure::from(&error))?.transpose()
}

impl Connect {
    fn in_turn(self) -> Result<CalendarCall, Failure> {
        match self.follows_another {
            true => Err(Failure::wait("the student's earlier consent goes first")),
            false => Ok(CalendarCall::Connect(self)),
        }
    }

    pub(super) fn run(&self, client: &Client) -> CallResult<CalendarAnswer> {
        let open = |sealed| client.keyring.open(self.user_id, sealed);
        let (Ok(code), Ok(verifier)) = (open(&self.code), open(&self.verifier)) else {
            return without_a_call(CalendarAnswer::NotGranted("expired_state"));
        };
        let exchanged = client.google.exchange(&code, &verifier, &self.redirect_uri);
        CallResult::from(exchanged).map(|answer| match answer {
            Ok(grant) => CalendarAnswer::Granted(Grant {
                sealed_token: client.keyring.seal(self.user_id, &grant.refresh_token),
                subject: grant.subject,
                email: grant.email,
            }),
            Err(error) => CalendarAnswer::NotGranted(error),
        })
    }
}

impl Revocation {
    fn open(self, client: &Client) -> Result<CalendarCall, Failure> {
        let Some(sealed) = &self.refresh_token else {
            let why = "the token was erased before Google confirmed its revocation; the student \
                       can remove the app's access in their Google account";
            return Err(Failure::Fatal(why.into()));
        };
        let token = client.keyring.open(self.user_id, sealed).map_err(Failure::wait)?;
        match &self.wait {
            Some(why) => Err(Failure::wait(why)),
            None => Ok(CalendarCall::Revoke(self, token)),
        }
    }

    pub(super) fn run(&self, client: &Client, token: &Secret) -> CallResult<CalendarAnswer> {
        // The calendar first: revoking takes away the right to delete it.
        let removed = (self.calendar_id.as_ref())
            .map(|id| Session::new(&client.google, token.clone(), None).delete_calendar(id));
        match removed {
            Some(Err(Stop::Provider(error))) => Err(error).into(),
            Some(Err(Stop::Slow(reason, at_least))) => {
                CallResult::failed(Failure::Wait { reason, at_least }, Health::Up)
            }
            _ if self.revoke => {
                client.google.revoke(token).map(|()| CalendarAnswer::Revoked).into()
            }
            _ => without_a_call(CalendarAnswer::Revoked),
        }
    }
}

fn without_a_call(answer: CalendarAnswer) -> CallResult<CalendarAnswer> {
    CallResult { health: Health::Unknown, ..CallResult::done(answer) }
}
