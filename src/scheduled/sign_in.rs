//! One link to sign in, by e-mail. `sql/code/pages/sign_in.sql` is its other half.

use attendrix_clients::Provider;
use attendrix_clients::smtp::login::KeptToken;
use attendrix_clients::smtp::{Mail, Smtp};
use attendrix_rules::breaker::Health;
use attendrix_rules::retry::Failure;
use uuid::Uuid;

use super::store::{self, SignInLink};
use super::{Scheduled, ScheduledCall};
use crate::worker::jobs::Job;
use crate::worker::{CallResult, Turn, transaction};

pub struct Delivery {
    smtp: Smtp,
    link: SignInLink,
}

/// None if the link has expired, and the job is then finished.
pub(super) fn start(
    turn: &mut Turn<Scheduled>,
    job: &Job,
    token: &KeptToken,
) -> Result<Option<ScheduledCall>, Failure> {
    let link = transaction::run("making a link to sign in", || {
        // A mail that has left must not hold a link that a crash has undone.
        transaction::commit_durably();
        let link = if job.lock()? { store::sign_in_link(job)? } else { None };
        if link.is_none() {
            job.finish()?;
        }
        Ok(link)
    });
    let Some(link) = link.map_err(|error| Failure::from(&error))? else { return Ok(None) };
    let smtp = turn.http().and_then(|http| turn.credentials.smtp(http, token.clone()));
    let smtp = smtp.map_err(|error| Failure::from(&error))?;
    Ok(Some(ScheduledCall::SignIn(Box::new(Delivery { smtp, link }))))
}

impl Delivery {
    pub(super) fn run(&self) -> CallResult<String> {
        let written = match attendrix_report::sign_in_mail(&self.link.url) {
            Ok(written) => written,
            Err(why) => {
                return CallResult::failed(Failure::Fatal(why.to_string()), Health::Unknown);
            }
        };
        let mail = Mail {
            // Each try has a new secret, so no mail program may take it for a copy of the last.
            id: Uuid::new_v4(),
            to: self.link.address.clone(),
            subject: written.subject,
            text: written.text,
            html: written.html,
            csv: None,
            unsubscribe_url: None,
        };
        self.smtp.call(mail).into()
    }
}
