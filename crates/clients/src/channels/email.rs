//! News by e-mail, through the mail server that reports use.

use std::time::Duration;

use attendrix_rules::Instant;

use super::{Attempt, Channel, Parcel, Receipt};
use crate::smtp::{Mail, Smtp};
use crate::{CallError, Provider};

impl Channel for Smtp {
    fn send(&self, parcel: &Parcel, _now: Instant) -> Attempt {
        let answer = write(parcel).and_then(|mail| match self.call(mail) {
            Ok(_) => Ok(Receipt::default()),
            // The address is no address, or the server knows no such mailbox.
            Err(CallError::Rejected(why)) => Ok(Receipt::of_no_address(&parcel.call, Some(why))),
            Err(error) => Err(error),
        });
        answer.into()
    }
}

fn write(Parcel { call, mail }: &Parcel) -> Result<Mail, CallError> {
    let awaited = || CallError::Busy("the app shows nobody's address".into(), Duration::ZERO);
    let (mail, to) = mail.as_ref().zip(call.addresses.email.clone()).ok_or_else(awaited)?;
    let text = &call.content.text;
    let written = mail.write(&text.title, &text.body, text.deep_link.as_deref());
    let written =
        written.map_err(|why| CallError::Rejected(format!("the mail cannot be written: {why}")))?;
    Ok(Mail {
        id: call.idempotency_key,
        to,
        subject: written.subject,
        text: written.text,
        html: written.html,
        csv: None,
        unsubscribe_url: Some(mail.unsubscribe_url.clone()),
    })
}
