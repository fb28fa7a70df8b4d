//! A server that plays hosted Postgres: no library is preloaded, and our role is no superuser.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use postgres::{Client, NoTls};

use crate::wait::until;
use crate::{DATABASE, HOST, Prefix, SUPERUSER, Server, Shutdown, queues};

pub struct Source {
    pub server: Server,
    password: String,
}

impl Source {
    /// It owns the database, and may create roles.
    pub const ROLE: &str = "app_owner";
    /// It may only read. See [`Self::add_reader`].
    pub const READER: &str = "reader";

    pub fn start(prefix: &Prefix, durable: bool) -> Result<Self> {
        let settings = [
            ("fsync", if durable { "on" } else { "off" }),
            ("dynamic_shared_memory_type", if durable { "posix" } else { "mmap" }),
            ("timezone", "UTC"),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let server = Server::launch(prefix, settings.into())?;
        let password: String = std::iter::repeat_with(fastrand::alphanumeric).take(20).collect();
        server.connect()?.batch_execute(&format!(
            "CREATE ROLE {role} LOGIN CREATEROLE PASSWORD '{password}';
             ALTER DATABASE {DATABASE} OWNER TO {role}",
            role = Self::ROLE
        ))?;
        let rules = format!(
            "host all,replication {SUPERUSER} {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"
        );
        fs::write(server.data_dir().join("pg_hba.conf"), rules)?;
        server.reload()?;
        Ok(Self { server, password })
    }

    /// What a companion of 0.2.0 needs, before it can be updated.
    pub fn allow_replication(&self) -> Result<()> {
        self.server.connect()?.batch_execute(&format!("ALTER ROLE {} REPLICATION", Self::ROLE))?;
        self.server.configure("wal_level", "logical")?;
        self.server.restart(Shutdown::Fast)
    }

    /// A login with the same password, and `SELECT` on all that the app has or will have in `public`.
    pub fn add_reader(&self) -> Result<()> {
        Ok(self.server.connect()?.batch_execute(&format!(
            "CREATE ROLE {reader} LOGIN BYPASSRLS PASSWORD '{}';
             GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader};
             ALTER DEFAULT PRIVILEGES FOR ROLE {} GRANT SELECT ON TABLES TO {reader}",
            self.password,
            Self::ROLE,
            reader = Self::READER
        ))?)
    }

    pub fn reader_url_at(&self, port: u16) -> String {
        self.url_at(port).replacen(Self::ROLE, Self::READER, 1)
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub fn url(&self) -> String {
        self.url_at(self.server.port())
    }

    /// For a way to it that is not the direct one.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://{}:{}@{HOST}:{port}/{DATABASE}", Self::ROLE, self.password)
    }

    /// A session of the app's.
    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.url(), NoTls)?)
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.server.psql();
        psql.env("PGUSER", Self::ROLE).env("PGPASSWORD", &self.password);
        psql
    }
}

/// The mirrors whose rows are not those of the source's tables.
pub fn differing_mirrors(source: &mut Client, companion: &mut Client) -> Result<Vec<String>> {
    let mut differing = Vec::new();
    for row in companion.query("SELECT unnest(tables) FROM attendrix.source", &[])? {
        let (table, columns) = row.get::<_, &str>(0).split_once('(').context("no columns")?;
        let query = format!(
            "SELECT format('%s rows, %s', count(*), md5(convert_to(string_agg(line, '' ORDER BY \
             convert_to(line, 'UTF8')), 'UTF8'))) FROM (SELECT ROW({columns}::text FROM {table}) AS t (line)"
        );
        // A column that the source has lost is a difference too.
        let [theirs, mine] = [&mut *source, &mut *companion].map(|db| {
            db.query_one(&query, &[]).map_or_else(|error| format!("{error:?}"), |row| row.get(0))
        });
        if theirs != mine || !mine.contains(" rows, ") {
            differing.push(format!("{table}: {mine} here, and {theirs} at the source"));
        }
    }
    Ok(differing)
}

/// Waits until a companion's mirrors hold all that its source has committed.
pub fn wait_until_current(companion: &mut Client, limit: Duration) -> Result<()> {
    let now: DateTime<Utc> = companion.query_one("SELECT clock_timestamp()", &[])?.get(0);
    let mut state = String::new();
    until("the mirrors are current", limit, || {
        let query = "SELECT state, coalesce(current_at > $1, false) FROM attendrix.source";
        let row = companion.query_one(query, &[&now])?;
        state = row.get(0);
        Ok(state == "streaming" && row.get(1))
    })
    .with_context(|| format!("the source was {state}"))
}

/// Waits until a companion has done all that its source has given it, and written back.
pub fn wait_until_idle(companion: &mut Client, limit: Duration) -> Result<()> {
    const BUSY: &str = "
        SELECT EXISTS (SELECT FROM attendrix_impl.source_job WHERE last_error IS NULL)
            OR EXISTS (SELECT FROM attendrix_impl.source_call WHERE NOT is_deleted)";
    let is_idle = |db: &mut Client| {
        // In this order, since a call becomes a message, and a sync becomes a write.
        let is_busy = |db: &mut Client| anyhow::Ok(db.query_one(BUSY, &[])?.get::<_, bool>(0));
        Ok(!is_busy(db)? && queues::outstanding(db)? == 0 && !is_busy(db)?)
    };
    // The second round waits for the echo of what the first wrote.
    for _ in 0..2 {
        wait_until_current(companion, limit)?;
        until("the companion is idle", limit, || is_idle(companion))?;
    }
    Ok(())
}
