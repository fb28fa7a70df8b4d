//! A server's settings. They live in a file, because `ALTER SYSTEM` refuses those of a library that
//! is not loaded.

use std::fs::{self, File};
use std::io::Write;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::{HOST, Server, lock};
use crate::wait::{PATIENCE, until};

const FILE: &str = "sandbox.conf";

impl Server {
    /// Changes a setting and reloads. On return every process has been signalled.
    /// A value that the server refuses is an error, and is taken back.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let before = lock(&self.settings).insert(name.to_owned(), value.to_owned());
        self.write_settings()?;
        let refusal = self.connect_to("postgres")?.query_opt(
            "SELECT error FROM pg_file_settings WHERE name = $1 AND error IS NOT NULL LIMIT 1",
            &[&name],
        )?;
        if let Some(row) = refusal {
            match before {
                Some(before) => lock(&self.settings).insert(name.to_owned(), before),
                None => lock(&self.settings).remove(name),
            };
            self.write_settings()?;
            bail!("the server refused {name} = '{value}': {}", row.get::<_, &str>(0));
        }
        self.reload()
    }

    /// Changes a setting from the next start or reload on.
    pub fn configure(&self, name: &str, value: &str) -> Result<()> {
        lock(&self.settings).insert(name.to_owned(), value.to_owned());
        self.write_settings()
    }

    pub fn reload(&self) -> Result<()> {
        // A new session inherits the postmaster's load time.
        let loaded_at = || -> Result<DateTime<Utc>> {
            Ok(self.connect_to("postgres")?.query_one("SELECT pg_conf_load_time()", &[])?.get(0))
        };
        let before = loaded_at()?;
        self.connect_to("postgres")?.batch_execute("SELECT pg_reload_conf()")?;
        until("the server has reloaded", PATIENCE, || Ok(loaded_at()? > before))
    }

    pub(super) fn include_settings(&self) -> Result<()> {
        let mut conf =
            File::options().append(true).open(self.data_dir().join("postgresql.conf"))?;
        Ok(writeln!(conf, "include '{FILE}'")?)
    }

    pub(super) fn write_settings(&self) -> Result<()> {
        let mut text = format!(
            "listen_addresses = '{HOST}'\nport = {}\nunix_socket_directories = ''\n",
            self.port
        );
        let settings = lock(&self.settings);
        for (name, value) in settings.iter() {
            text += &format!("{name} = '{}'\n", value.replace('\\', r"\\").replace('\'', "''"));
        }
        // By rename, so that a reload never reads half a file and resets the providers' addresses.
        let (path, draft) = (self.data_dir().join(FILE), self.folder.path().join(FILE));
        fs::write(&draft, text)?;
        self.prefix.account.own(&draft)?;
        Ok(fs::rename(draft, path)?)
    }
}
