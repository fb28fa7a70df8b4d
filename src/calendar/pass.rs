//! One pass for one student: a single step at Google, and what its result means for their sync.

use std::time::Duration;

use attendrix_clients::CallError;
use attendrix_clients::google::Stop;
use attendrix_clients::google::calendar::{Listing, Session};
use attendrix_clients::google::oauth::{AccessToken, Cause, Refusal};
use attendrix_rules::breaker::Health;
use attendrix_rules::calendar::ledger::{Answer, Change, Entry};
use attendrix_rules::calendar::quota;
use attendrix_rules::calendar::refusals::Blame;
use attendrix_rules::retry::Failure;
use attendrix_rules::zone;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Client;
use crate::error::Result;
use crate::settings;
use crate::worker::CallResult;

const RESTRICTED: &str = "Google keeps this app out of the account. Ask its administrator to allow \
                          the app, or connect another account.";

#[derive(Deserialize)]
pub struct Pass {
    pub user_id: Uuid,
    /// Changes whenever the student connects, so that a result from before then counts for nothing.
    pub grant_id: Uuid,
    /// The start of the first change that is left for a later pass.
    pub rest_at: Option<attendrix_rules::Instant>,
    /// Sealed.
    refresh_token: String,
    step: Step,
    #[serde(skip)]
    access_token: Option<AccessToken>,
    /// How long each unit used keeps the student's next pass waiting.
    #[serde(skip)]
    pause_per_unit: Duration,
    /// Whose fault it is, should Google refuse a token.
    #[serde(skip)]
    blame: Blame,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", tag = "do")]
enum Step {
    Create {
        /// A calendar that seemed gone.
        instead_of: Option<String>,
        time_zone: Option<String>,
        #[serde(skip)]
        name: String,
    },
    Colour {
        calendar_id: String,
        colour: String,
    },
    List {
        calendar_id: String,
        sync_token: Option<String>,
    },
    Write {
        calendar_id: String,
        changes: Vec<Change>,
    },
}

/// An `attendrix_impl.pass_answer`, and what only the worker keeps.
#[derive(Default, Serialize)]
pub struct PassAnswer {
    pub calendar_id: Option<String>,
    colour: Option<String>,
    listing: Option<Listing>,
    entries: Option<Vec<Entry>>,
    calendar_gone: bool,
    /// Why the student must connect again.
    grant_lost: Option<&'static str>,
    /// Why Google gives no token for now.
    kept_out: Option<&'static str>,
    /// Sealed.
    pub refresh_token: Option<String>,
    pause_seconds: f64,
    #[serde(skip)]
    pub access_token: Option<AccessToken>,
    #[serde(skip)]
    pub units: usize,
    /// When the pass began, if it was given a new access token.
    #[serde(skip)]
    pub token_asked_at: Option<attendrix_rules::Instant>,
    #[serde(skip)]
    pub token_refused: bool,
}

impl Pass {
    /// Adds what only the main thread can read.
    pub(super) fn prepare(
        &mut self,
        access_token: Option<AccessToken>,
        blame: Blame,
    ) -> Result<()> {
        (self.access_token, self.blame) = (access_token, blame);
        self.pause_per_unit = quota::pause_per_unit(settings::GOOGLE_USER_QUOTA.get());
        if let Step::Create { time_zone, name, .. } = &mut self.step {
            let zone = time_zone
                .as_deref()
                .and_then(|name| zone::parse(name).ok())
                .map_or_else(settings::default_zone, Ok)?;
            *time_zone = Some(zone.name().to_owned());
            *name = settings::CALENDAR_NAME.require()?;
        }
        Ok(())
    }

    /// Quota units that the step is expected to use.
    pub fn units(&self) -> usize {
        if let Step::Write { changes, .. } = &self.step { changes.len() } else { 1 }
    }

    pub(super) fn run(&self, client: &Client) -> CallResult<PassAnswer> {
        let refresh_token = match client.keyring.open(self.user_id, &self.refresh_token) {
            Ok(token) => token,
            // The operator can put the right key back; the student need not connect again.
            Err(why) => return CallResult::failed(Failure::wait(why), Health::Unknown),
        };
        let mut session = Session::new(&client.google, refresh_token, self.access_token.clone());
        let mut learnt = PassAnswer::default();
        let mut progressed = false;
        let began = chrono::Utc::now();
        let stop = match &self.step {
            Step::Create { instead_of, time_zone, name } => {
                // Replacing a calendar that is still there would double every event.
                let old = instead_of.as_ref().map(|id| session.confirm_calendar(id));
                match old {
                    None | Some(Err(Stop::CalendarGone)) => session
                        .create_calendar(name, time_zone.as_deref().unwrap_or("UTC"))
                        .map(|id| learnt.calendar_id = Some(id))
                        .err(),
                    Some(found) => found.err(),
                }
            }
            // A colour that Google does not know is not worth holding up the classes for.
            Step::Colour { calendar_id, colour } => match session.set_colour(calendar_id, colour) {
                Ok(()) | Err(Stop::Rejected(_)) => {
                    learnt.colour = Some(colour.clone());
                    None
                }
                Err(stop) => Some(stop),
            },
            Step::List { calendar_id, sync_token } => session
                .list(calendar_id, sync_token.as_deref())
                .map(|listing| learnt.listing = Some(listing))
                .err(),
            Step::Write { calendar_id, changes } => {
                let (answers, stop) = session.write(calendar_id, changes);
                progressed = answers.iter().any(|answer| *answer != Answer::Unsettled);
                learnt.entries = Some(
                    changes
                        .iter()
                        .zip(&answers)
                        .map(|(change, answer)| change.after(answer))
                        .collect(),
                );
                stop
            }
        };

        learnt.token_asked_at = session.was_issued_token.then_some(began);
        learnt.token_refused = matches!(stop, Some(Stop::NoToken(_)));
        let stop = stop.map(|stop| match stop {
            Stop::NoToken(refusal) => judge(refusal, self.blame),
            other => other,
        });

        let mut pause = self.pause_per_unit * session.units as u32;
        let health = match &stop {
            // Parts that fail beside parts that succeed are no outage, but a rate limit is still one.
            Some(stop) if !(progressed && matches!(stop.health(), Health::Down(_))) => {
                stop.health()
            }
            _ => Health::Up,
        };
        let failure = stop.and_then(|stop| match stop {
            Stop::Provider(error) => Some(error.failure()),
            Stop::Unauthorised => Some(Failure::Retryable(
                "Google refused an access token that it had just issued".into(),
            )),
            Stop::Rejected(why) => Some(Failure::Retryable(why)),
            Stop::NoToken(Refusal { cause: Cause::Restricted, .. })
                if self.blame != Blame::Undecided =>
            {
                learnt.kept_out = Some(RESTRICTED);
                None
            }
            Stop::NoToken(undecided) => Some(Failure::wait(undecided.text)),
            Stop::Slow(reason, at_least) => {
                pause = pause.max(at_least);
                Some(Failure::Wait { reason, at_least })
            }
            Stop::GrantLost(why) => {
                learnt.grant_lost = Some(why);
                None
            }
            Stop::CalendarGone => {
                learnt.calendar_gone = true;
                // Waits grow until an event lands, so a run of lost calendars cannot become a flood.
                Some(Failure::wait("the calendar seems gone; if so, a new one will be made"))
            }
        });
        learnt.pause_seconds = pause.as_secs_f64();
        learnt.refresh_token =
            session.new_refresh_token.map(|token| client.keyring.seal(self.user_id, &token));
        (learnt.access_token, learnt.units) = (session.access_token, session.units);
        CallResult { answer: Some(learnt), failure, progressed, health }
    }
}

/// No refusal costs a token: the first students of an app that is blocked look like restricted ones.
fn judge(refusal: Refusal, blame: Blame) -> Stop {
    match (refusal.cause, blame) {
        (Cause::OtherClient, Blame::Student) => Stop::Rejected(refusal.text),
        (Cause::OtherClient, _) => CallError::Refused(refusal.text).into(),
        (_, Blame::Undecided) => Stop::NoToken(refusal),
        (_, Blame::Project) => CallError::Refused(format!(
            "many students are refused at once, so the app may be blocked or suspended: {}",
            refusal.text
        ))
        .into(),
        (Cause::Restricted, _) => Stop::NoToken(refusal),
        _ => Stop::Rejected(refusal.text),
    }
}
