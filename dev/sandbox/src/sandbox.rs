//! A server whose providers are all stand-ins.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use attendrix_standins as standins;
use attendrix_standins::Standins;
use data_encoding::BASE64;
use tempfile::{NamedTempFile, TempDir};

use crate::server::Settings;
use crate::{DATABASE, Gateway, Prefix, Server};

/// The default is a preloaded server with Postgres's own durability and no pacing.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether attendrix is in `shared_preload_libraries`. pg_cron always is, where it exists.
    pub preload: bool,
    /// False turns `fsync` off, which only a crash of the whole machine could show.
    pub durable: bool,
    /// The stand-ins speak HTTPS, and `attendrix.ca_file` trusts them.
    pub tls: bool,
    /// Applied last, so they override the sandbox's own.
    pub settings: Vec<(String, String)>,
}

impl Default for Options {
    fn default() -> Self {
        Self { preload: true, durable: true, tls: false, settings: Vec::new() }
    }
}

pub struct Sandbox {
    // First, so that the workers are gone before the stand-ins' port is free for anyone else.
    pub server: Server,
    pub standins: Standins,
    settings: Settings,
    files: TempDir,
}

impl Sandbox {
    /// Starts the stand-ins, then a server with an empty database.
    pub fn start(prefix: &Prefix, options: &Options) -> Result<Self> {
        let standins = if options.tls { Standins::start_tls() } else { Standins::start() };
        let files = prefix.folder("files")?;
        let mut settings = server_settings(prefix, options);
        settings.extend(provider_settings(standins.url()));

        let secrets = write_private(prefix, files.path(), SECRETS, &secrets_text(&new_secrets()))?;
        settings.insert("attendrix.secrets_file".into(), secrets.display().to_string());
        let key = standins::Fcm::key_file(standins.url()).to_string();
        let key = write_private(prefix, files.path(), "fcm.json", &key)?;
        settings.insert("attendrix.fcm_key_file".into(), key.display().to_string());
        if let Some(pem) = standins.ca_pem() {
            let ca = write_private(prefix, files.path(), "ca.pem", pem)?;
            settings.insert("attendrix.ca_file".into(), ca.display().to_string());
        }
        settings.extend(options.settings.iter().cloned());
        let server = Server::launch(prefix, settings.clone())?;
        let database = server.client_config();
        standins.name_students(move || names(&database).unwrap_or_default());
        Ok(Self { server, standins, settings, files })
    }

    /// A second, empty server with the same stand-ins and secrets, such as a restore needs.
    pub fn another_server(&self) -> Result<Server> {
        Server::launch(self.server.prefix(), self.settings.clone())
    }

    /// Has reports and unsubscribing linked to on this gateway, and all mail sent to the stand-ins.
    pub fn deliver_reports(&self, gateway: &Gateway) -> Result<()> {
        self.deliver_mail(gateway.url())
    }

    pub fn deliver_mail(&self, public_url: &str) -> Result<()> {
        self.server.set("attendrix.public_url", public_url)?;
        self.server.set("attendrix.email_from", "Attendrix <reports@example.edu>")?;
        self.server.set("attendrix.smtp_url", self.standins.smtp_url())
    }

    pub fn secrets_file(&self) -> PathBuf {
        self.files.path().join(SECRETS)
    }

    /// What the secrets file holds now.
    pub fn secrets(&self) -> Result<BTreeMap<String, String>> {
        let text = fs::read_to_string(self.secrets_file())?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Ok(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// Changes or, with `None`, removes one secret, and reloads.
    pub fn set_secret(&self, key: &str, value: Option<&str>) -> Result<()> {
        let mut secrets = self.secrets()?;
        match value {
            Some(value) => secrets.insert(key.to_owned(), value.to_owned()),
            None => secrets.remove(key),
        };
        self.write_secrets(&secrets_text(&secrets))
    }

    /// Replaces the whole secrets file, and reloads.
    pub fn write_secrets(&self, text: &str) -> Result<()> {
        self.write_file(SECRETS, text)?;
        self.server.reload()
    }

    /// Writes a file that only the server's user can read.
    pub fn write_file(&self, name: &str, text: &str) -> Result<PathBuf> {
        write_private(self.server.prefix(), self.files.path(), name, text)
    }
}

const SECRETS: &str = "secrets.env";

/// In a session of its own, since the server may have been restarted since the last.
fn names(database: &postgres::Config) -> Result<Vec<(String, String)>> {
    let mut db = database.connect(postgres::NoTls)?;
    db.batch_execute("SET lock_timeout = '5s'")?;
    let names = "SELECT user_id::text, concat(full_name) FROM attendrix_app.students WHERE role = 'student'";
    Ok(db.query(names, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect())
}

fn server_settings(prefix: &Prefix, options: &Options) -> Settings {
    let has_cron = prefix.pg().has_extension("pg_cron");
    let libraries = [has_cron.then_some("pg_cron"), options.preload.then_some("attendrix_ext")];
    let libraries = libraries.into_iter().flatten().collect::<Vec<_>>().join(",");
    owned([
        ("shared_preload_libraries", libraries.as_str()),
        ("max_worker_processes", "32"),
        ("fsync", if options.durable { "on" } else { "off" }),
        // Kept in the data folder, so that a killed server leaves nothing in /dev/shm.
        ("dynamic_shared_memory_type", if options.durable { "posix" } else { "mmap" }),
        ("timezone", "UTC"),
        ("log_timezone", "UTC"),
        ("log_line_prefix", "%m [%p] %b: "),
        ("cron.database_name", DATABASE),
        // Otherwise pg_cron would connect to `localhost`, which the server may not be on.
        ("cron.use_background_workers", "on"),
        ("cron.max_running_jobs", "10"),
        ("attendrix.database", DATABASE),
        ("attendrix.email_rate", "0"),
        ("attendrix.fcm_rate", "0"),
        ("attendrix.google_quota", "0"),
        ("attendrix.google_user_quota", "0"),
        ("attendrix.push_rate", "0"),
        ("attendrix.web_push_rate", "0"),
        ("attendrix.webhook_rate", "0"),
    ])
}

/// Set even where attendrix is not preloaded, since a restart may preload it.
fn provider_settings(url: &str) -> Settings {
    owned([
        ("attendrix.google_auth_url", &format!("{url}/o/oauth2/v2/auth")),
        ("attendrix.google_oauth_url", url),
        ("attendrix.google_api_url", url),
        // Where a gateway runs, it replaces this with its own callback.
        ("attendrix.google_redirect_uri", &format!("{url}/callback")),
        ("attendrix.onesignal_url", url),
        ("attendrix.fcm_url", url),
        ("attendrix.web_push_hosts", url.split_once("://").map_or(url, |(_, host)| host)),
        ("attendrix.web_push_contact", "timetable@example.edu"),
        ("attendrix.webhook_url", &format!("{url}/webhook")),
        ("attendrix.apod_url", url),
        ("attendrix.apod_legacy_url", url),
    ])
}

fn new_secrets() -> BTreeMap<String, String> {
    let key: [u8; 32] = std::array::from_fn(|_| fastrand::u8(..));
    owned([
        ("GOOGLE_CLIENT_ID", standins::GOOGLE_CLIENT_ID),
        ("GOOGLE_CLIENT_SECRET", standins::GOOGLE_CLIENT_SECRET),
        ("ONESIGNAL_APP_ID", standins::ONESIGNAL_APP_ID),
        ("ONESIGNAL_API_KEY", standins::ONESIGNAL_API_KEY),
        ("VAPID_PRIVATE_KEY", standins::VAPID_PRIVATE_KEY),
        ("WEBHOOK_SECRET", standins::WEBHOOK_SECRET),
        ("NASA_API_KEY", standins::NASA_API_KEY),
        ("SUMMARY_SERVICE_TOKEN", "standin-summary-service-token"),
        ("TOKEN_ENCRYPTION_KEY", &BASE64.encode(&key)),
    ])
}

fn secrets_text(secrets: &BTreeMap<String, String>) -> String {
    secrets.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// Mode 0600, and by rename, so that a worker never reads half a file.
fn write_private(prefix: &Prefix, folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    prefix.account.own(file.path())?;
    let path = folder.join(name);
    file.persist(&path)?;
    Ok(path)
}

fn owned<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
