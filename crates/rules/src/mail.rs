//! Whether a report's mail is still to go, when its turn comes.

use serde::Deserialize;

/// The reader and the report as they are now.
#[derive(Clone, Debug, Deserialize)]
pub struct MailFacts {
    pub has_expired: bool,
    /// Why the log says that it has not left yet.
    pub last_reason: String,
    pub email_is_on: bool,
    /// The app still shows the reader.
    pub is_known: bool,
    pub has_report: bool,
    pub is_wanted: bool,
    pub has_address: bool,
}

#[derive(Debug, PartialEq)]
pub enum MailDecision {
    Send,
    Wait(&'static str),
    /// An outcome of `attendrix.email_log`, and its reason.
    Drop(&'static str, String),
}

pub fn decide(mail: &MailFacts) -> MailDecision {
    let drop = |outcome, reason: &str| MailDecision::Drop(outcome, reason.to_owned());
    if mail.has_expired {
        drop("expired", &format!("it expired before it could be sent: {}", mail.last_reason))
    } else if !mail.email_is_on {
        drop("switched_off", "attendrix.smtp_url is no longer set")
    } else if !mail.is_known {
        // Their report is hidden with them, and comes back with them.
        MailDecision::Wait("the reader is missing from the app")
    } else if !mail.has_report {
        drop("obsolete", "the report is gone, or is no longer theirs")
    } else if !mail.is_wanted {
        drop("switched_off", "the reader has unsubscribed")
    } else if !mail.has_address {
        drop("no_address", "the app has no e-mail address for the reader")
    } else {
        MailDecision::Send
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reason_that_holds_decides() {
        type Change = fn(&mut MailFacts);
        // Each case keeps the changes of those before it.
        let cases: [(Change, &str); 7] = [
            (|_| {}, "Send"),
            (|mail| mail.has_address = false, "no_address"),
            (|mail| mail.is_wanted = false, "has unsubscribed"),
            (|mail| mail.has_report = false, "obsolete"),
            (|mail| mail.is_known = false, "Wait"),
            (|mail| mail.email_is_on = false, "smtp_url"),
            (|mail| mail.has_expired = true, "before it could be sent: an outage"),
        ];
        let mut mail = MailFacts {
            has_expired: false,
            last_reason: "an outage".into(),
            email_is_on: true,
            is_known: true,
            has_report: true,
            is_wanted: true,
            has_address: true,
        };
        for (change, words) in cases {
            change(&mut mail);
            let decision = format!("{:?}", decide(&mail));
            assert!(decision.contains(words), "{decision}");
        }
    }
}
