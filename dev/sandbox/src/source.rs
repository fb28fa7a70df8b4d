//! A server that plays hosted Postgres: no library is preloaded, and our role is no superuser.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use postgres::{Client, NoTls};

use crate::wait::until;
use crate::{DATABASE, HOST, Prefix, SUPERUSER, Server, queues};

pub struct Source {
    pub server: Server,
    password: String,
}

impl Source {
    /// It owns the database, and may replicate and create roles.
    pub const ROLE: &str = "app_owner";

    pub fn start(prefix: &Prefix, durable: bool) -> Result<Self> {
        let settings = [
            ("wal_level", "logical"),
            ("max_slot_wal_keep_size", "1GB"),
            ("fsync", if durable { "on" } else { "off" }),
            ("dynamic_shared_memory_type", if durable { "posix" } else { "mmap" }),
            ("timezone", "UTC"),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let server = Server::launch(prefix, settings.into())?;
        let password: String = std::iter::repeat_with(fastrand::alphanumeric).take(20).collect();
        server.connect()?.batch_execute(&format!(
            "CREATE ROLE {role} LOGIN REPLICATION CREATEROLE PASSWORD '{password}';
             ALTER DATABASE {DATABASE} OWNER TO {role}",
            role = Self::ROLE
        ))?;
        let rules =
            format!("host all {SUPERUSER} {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n");
        fs::write(server.data_dir().join("pg_hba.conf"), rules)?;
        server.reload()?;
        Ok(Self { server, password })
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

    /// As an administrator would to save a disk. False if there was none, or it was taken again.
    pub fn drop_slot(&self) -> Result<bool> {
        let drop =
            "SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name)
                    FROM pg_replication_slots WHERE starts_with(slot_name, 'attendrix_')";
        Ok(self.server.connect()?.execute(drop, &[]).is_ok_and(|dropped| dropped > 0))
    }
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
        SELECT EXISTS (SELECT FROM attendrix_impl.source_write WHERE last_error IS NULL)
            OR EXISTS (SELECT FROM attendrix_impl.connection WHERE NOT shown)
            OR EXISTS (SELECT FROM attendrix_source.outbox
                       WHERE id NOT IN (SELECT id FROM attendrix_impl.source_call))";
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
