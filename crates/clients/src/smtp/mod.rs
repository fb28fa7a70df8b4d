//! Handing one mail to a mail server, on a connection of its own.

mod addresses;
pub mod login;
mod refusals;

use std::path::Path;
use std::time::Duration;

use attendrix_rules::endpoint::{MailServer, Security};
use attendrix_rules::text::one_line;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};
use lettre::transport::smtp::client::{
    Certificate, CertificateStore, SmtpConnection, TlsParameters,
};
use lettre::transport::smtp::commands::{Data, Mail as MailFrom, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailParameter};
use lettre::{Address, Message};
use uuid::Uuid;

pub use self::addresses::{address, sender};
use self::login::{Login, Proof};
use self::refusals::Fault;
use crate::http::read_roots;
use crate::{CallError, Provider};

/// Until a mail is recorded as accepted, a crash would send it again. So the goodbye is short.
const GOODBYE: Duration = Duration::from_millis(5);

pub struct Smtp {
    server: MailServer,
    tls: TlsParameters,
    login: Option<Login>,
    from: Mailbox,
    timeout: Duration,
}

pub struct Mail {
    /// The left part of its Message-ID.
    pub id: Uuid,
    pub to: String,
    pub subject: String,
    pub text: String,
    pub html: String,
    /// A spreadsheet, after its file's name.
    pub csv: Option<(String, Vec<u8>)>,
    /// None for a mail that its reader has just asked for.
    pub unsubscribe_url: Option<String>,
}

impl Provider for Smtp {
    const NAME: &'static str = "smtp";
    type Request<'a> = Mail;
    /// What the server said as it accepted the mail.
    type Answer = String;

    fn call(&self, mail: Mail) -> Result<String, CallError> {
        let to = address(&mail.to).map_err(CallError::Rejected)?;
        let unwritable = |why| CallError::Rejected(format!("the mail cannot be written: {why}"));
        let message = self.compose(mail, &to).map_err(unwritable)?.formatted();
        let mut connection = self.connect().map_err(|error| self.error(&error))?;
        let answer = self
            .log_in(&mut connection)
            .and_then(|()| self.hand_over(&mut connection, to, &message));
        // Whatever the server makes of the goodbye, the answer stands.
        if connection.set_timeout(Some(GOODBYE)).is_ok() {
            connection.abort();
        }
        answer
    }
}

impl Smtp {
    /// `ca_file` replaces the built-in roots of trust.
    pub fn new(
        server: MailServer,
        from: Mailbox,
        login: Option<Login>,
        timeout: Duration,
        ca_file: Option<&Path>,
    ) -> Result<Self, String> {
        let mut tls = TlsParameters::builder(server.host.clone());
        if let Some(path) = ca_file {
            tls = tls.certificate_store(CertificateStore::None);
            for root in read_roots(path)? {
                let root = Certificate::from_der(root.der().to_vec());
                tls = tls.add_root_certificate(root.map_err(|error| error.to_string())?);
            }
        }
        let tls = tls.build_rustls().map_err(|error| error.to_string())?;
        Ok(Self { server, tls, login, from, timeout })
    }

    fn compose(&self, mail: Mail, to: &Address) -> Result<Message, Box<dyn std::error::Error>> {
        let header = |name, value| HeaderValue::new(HeaderName::new_from_ascii_str(name), value);
        let mut parts = MultiPart::alternative_plain_html(mail.text, mail.html);
        if let Some((name, csv)) = mail.csv {
            let csv =
                Attachment::new(name).body(csv, ContentType::parse("text/csv; charset=utf-8")?);
            parts = MultiPart::mixed().multipart(parts).singlepart(csv);
        }
        let mut message = Message::builder()
            .message_id(Some(format!("<{}@{}>", mail.id, self.from.email.domain())))
            .from(self.from.clone())
            .to(to.clone().into())
            .subject(one_line(&mail.subject))
            .raw_header(header("Auto-Submitted", "auto-generated".into()));
        if let Some(url) = mail.unsubscribe_url {
            message = message
                .raw_header(header("List-Unsubscribe", format!("<{url}>")))
                .raw_header(header("List-Unsubscribe-Post", "List-Unsubscribe=One-Click".into()));
        }
        Ok(message.multipart(parts)?)
    }

    fn connect(&self) -> Result<SmtpConnection, Error> {
        let MailServer { host, port, security } = &self.server;
        let me = ClientId::Domain(self.from.email.domain().to_owned());
        let tls = (*security == Security::Tls).then_some(&self.tls);
        let mut connection =
            SmtpConnection::connect((host.as_str(), *port), Some(self.timeout), &me, tls, None)?;
        if *security == Security::StartTls {
            connection.starttls(&self.tls, &me)?;
        }
        Ok(connection)
    }

    fn log_in(&self, connection: &mut SmtpConnection) -> Result<(), CallError> {
        let Some(Login { user, proof }) = &self.login else { return Ok(()) };
        let (mechanisms, secret) = match proof {
            Proof::Password(password) => (DEFAULT_MECHANISMS, password.clone()),
            Proof::OAuth(oauth) => (&[Mechanism::Xoauth2][..], oauth.access_token()?),
        };
        let login = Credentials::new(user.expose().into(), secret.expose().into());
        connection.auth(mechanisms, &login).map(drop).map_err(|error| {
            if let Proof::OAuth(oauth) = proof {
                oauth.kept.forget(&secret);
            }
            self.error_saying(&error, &secret.blank_in(&error.to_string()))
        })
    }

    /// Step by step, since who is at fault depends on the step that fails.
    fn hand_over(
        &self,
        connection: &mut SmtpConnection,
        to: Address,
        message: &[u8],
    ) -> Result<String, CallError> {
        let mut options = Vec::new();
        if !to.to_string().is_ascii() {
            if !connection.server_info().supports_feature(Extension::SmtpUtfEight) {
                return Err(CallError::Rejected(
                    "the mail server takes only ASCII addresses".into(),
                ));
            }
            options.push(MailParameter::SmtpUtfEight);
        }
        let from = MailFrom::new(Some(self.from.email.clone()), options);
        connection.command(from).map_err(|error| self.error(&error))?;
        let ready =
            connection.command(Rcpt::new(to, vec![])).and_then(|_| connection.command(Data));
        if let Err(error) = ready {
            return self.about_the_mail(&error);
        }
        match connection.message(message) {
            Ok(reply) => {
                let words = reply.first_line().unwrap_or_default();
                Ok(self.quote(&format!("answered {} {words}", reply.code())))
            }
            Err(error) if error.status().is_some() => self.about_the_mail(&error),
            // Each try may deliver a copy, so these must run out.
            Err(error) => Err(CallError::Failed(
                self.quote(&format!("did not say whether it took the mail: {error}")),
            )),
        }
    }

    fn about_the_mail(&self, error: &Error) -> Result<String, CallError> {
        let Some(reply) = error.status().map(u16::from) else { return Err(self.error(error)) };
        let says = |what: &str| self.quote(&format!("{what}: {error}"));
        match refusals::fault(reply, &error.to_string(), self.from.email.as_ref()) {
            Fault::Account if reply == 421 => Err(self.error(error)),
            Fault::Account => Err(CallError::Refused(says("takes no mail from this account"))),
            _ if reply < 500 => Err(CallError::Failed(says("deferred it"))),
            Fault::Mail => Err(CallError::Rejected(says("refused it"))),
            // It is the mail's own fault only if the server takes others meanwhile.
            Fault::Unknown => Err(CallError::Garbled(says("refused it"))),
        }
    }

    /// For an error that any other mail would meet too.
    fn error(&self, error: &Error) -> CallError {
        self.error_saying(error, &error.to_string())
    }

    fn error_saying(&self, error: &Error, words: &str) -> CallError {
        if error.is_permanent() || error.is_client() {
            CallError::Refused(self.quote(&format!("cannot be used: {words}")))
        } else {
            CallError::Outage(self.quote(&format!("could not be reached: {words}")))
        }
    }

    fn quote(&self, words: &str) -> String {
        let blanked = match &self.login {
            Some(Login { proof: Proof::Password(password), .. }) => password.blank_in(words),
            _ => words.to_owned(),
        };
        one_line(&format!("the mail server {blanked}"))
    }
}
