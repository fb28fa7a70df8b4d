//! aiosmtpd, a mail server that is not ours. `mail_server.py` says how it is scripted.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use attendrix_sandbox::workspace;
use serde_json::Value;

use crate::{OrFail, World};

pub struct MailServer {
    process: Child,
    folder: PathBuf,
    /// Where it gives out tokens for XOAUTH2.
    pub token_url: String,
}

impl MailServer {
    /// With STARTTLS and a login.
    pub fn open_for(world: &World) -> Self {
        let mut server = Self::closed_for(world, "starttls");
        server.open();
        server
    }

    /// Points the world at a server that refuses connections until it is opened.
    pub fn closed_for(world: &World, security: &str) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).or_fail();
        let certificate = world.write_file("cert.pem", &identity.cert.pem()).or_fail();
        world.write_file("key.pem", &identity.signing_key.serialize_pem()).or_fail();
        world.write_file("script", "{}").or_fail();
        let folder = certificate.parent().unwrap().to_owned();

        let mut python = Command::new("python3");
        python.args(["-W", "ignore"]).arg(workspace::root().join("tests/support/mail_server.py"));
        python.arg(&folder).arg(security).stdin(Stdio::piped()).stdout(Stdio::piped());
        let log = fs::File::create(folder.join("mail_server.log")).or_fail();
        let process = python.stderr(log).spawn().or_fail();
        let mut server = Self { process, folder, token_url: String::new() };
        let mut ports = String::new();
        BufReader::new(server.process.stdout.take().unwrap()).read_line(&mut ports).or_fail();
        let (port, token_port) = ports.trim().split_once(' ').expect("two ports");
        server.token_url = format!("http://127.0.0.1:{token_port}/token");

        world.set_secret("SMTP_USER", Some("reports")).or_fail();
        world.set_secret("SMTP_PASSWORD", Some("correct-horse")).or_fail();
        world.set("attendrix.ca_file", certificate.to_str().unwrap());
        world.set("attendrix.email_from", "Attendance Office <reports@example.edu>");
        let url = match security {
            "tls" => format!("smtps://127.0.0.1:{port}"),
            _ => format!("smtp://127.0.0.1:{port}?tls=required"),
        };
        world.set("attendrix.smtp_url", &url);
        // A worker in the middle of a turn would make a report without knowing of the server.
        world.terminate_worker("job");
        server
    }

    pub fn open(&mut self) {
        self.process.stdin.as_mut().unwrap().write_all(b"\n").or_fail();
    }

    pub fn script(&self, orders: &Value) {
        fs::write(self.folder.join("draft"), orders.to_string()).or_fail();
        fs::rename(self.folder.join("draft"), self.folder.join("script")).or_fail();
    }

    pub fn mails(&self) -> Vec<Value> {
        self.lines("mails")
    }

    pub fn mails_to(&self, address: &str) -> Vec<Value> {
        self.mails().into_iter().filter(|mail| mail["to"][0] == address).collect()
    }

    /// The recipient of each mail, sorted.
    pub fn recipients(&self) -> Vec<String> {
        let address = |mail: &Value| mail["to"][0].as_str().unwrap().to_owned();
        let mut addresses: Vec<_> = self.mails().iter().map(address).collect();
        addresses.sort();
        addresses
    }

    pub fn tries(&self, address: &str) -> usize {
        self.lines("tries").iter().filter(|tried| *tried == address).count()
    }

    /// The grant type of each token that was given out.
    pub fn grants(&self) -> Vec<Value> {
        self.lines("grants")
    }

    fn lines(&self, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).or_fail()).collect()
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: cannot stop the mail server: {error}");
        }
        if std::thread::panicking() {
            let log = fs::read_to_string(self.folder.join("mail_server.log")).unwrap_or_default();
            eprintln!("---- the mail server's log ----\n{log}");
        }
    }
}
