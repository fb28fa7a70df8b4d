//! One report by e-mail. `sql/code/scheduled/email_work.sql` is its other half.

use attendrix_clients::Provider;
use attendrix_clients::smtp::login::KeptToken;
use attendrix_clients::smtp::{Mail, Smtp};
use attendrix_report::Cover;
use attendrix_rules::breaker::Health;
use attendrix_rules::mail::{self, MailDecision};
use attendrix_rules::retry::Failure;

use super::store::{self, MailContents};
use super::{Scheduled, ScheduledCall};
use crate::error::Result;
use crate::worker::jobs::Job;
use crate::worker::{CallResult, Turn, transaction};

pub struct Delivery {
    smtp: Smtp,
    contents: MailContents,
}

/// Looks at the reader and the report as they are now. None if the job is then finished.
pub(super) fn start(
    turn: &mut Turn<Scheduled>,
    job: &Job,
    token: &KeptToken,
) -> Result<Option<ScheduledCall>, Failure> {
    let smtp = turn.http().and_then(|http| turn.credentials.smtp(http, token.clone()));
    let next = transaction::run("beginning a mail", || {
        // A mail that has left must not hold a link that a crash has undone.
        transaction::commit_durably();
        let facts = if job.lock()? { store::mail_facts(job)? } else { None };
        match (facts.as_ref().map(mail::decide), smtp) {
            (Some(MailDecision::Send), Ok(smtp)) => {
                let delivery = Delivery { smtp, contents: store::mail_contents(job)? };
                return Ok(Ok(Some(ScheduledCall::Email(Box::new(delivery)))));
            }
            (Some(MailDecision::Send), Err(error)) => return Ok(Err(Failure::from(&error))),
            (Some(MailDecision::Wait(why)), _) => return Ok(Err(Failure::wait(why))),
            (Some(MailDecision::Drop(outcome, why)), _) => {
                store::note_mail(job, outcome, &why, None)?
            }
            (None, _) => {}
        }
        job.finish().map(|()| Ok(None))
    });
    next.map_err(|error| Failure::from(&error))?
}

impl Delivery {
    pub(super) fn run(&self) -> CallResult<String> {
        match self.write() {
            Ok(mail) => self.smtp.call(mail).into(),
            Err(why) => {
                let why = format!("the mail cannot be written: {why}");
                CallResult::failed(Failure::Fatal(why), Health::Unknown)
            }
        }
    }

    fn write(&self) -> Result<Mail, Box<dyn std::error::Error>> {
        let MailContents { id, address, subject, opening, report_url, unsubscribe_url, report } =
            &self.contents;
        let cover = Cover { opening, report_url, unsubscribe_url };
        Ok(Mail {
            id: *id,
            to: address.clone(),
            subject: subject.clone(),
            text: report.mail_text(&cover)?,
            html: report.mail_html(&cover)?,
            csv: Some((report.file_name(), report.csv()?)),
            unsubscribe_url: Some(unsubscribe_url.clone()),
        })
    }
}
