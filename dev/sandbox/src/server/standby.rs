//! Streaming replication.

use anyhow::{Result, ensure};

use super::{Server, lock};
use crate::command::output;
use crate::wait::{PATIENCE, until};

impl Server {
    /// A running, asynchronous hot standby with this server's settings.
    pub fn standby(&self) -> Result<Server> {
        let standby = Self::empty(&self.prefix, lock(&self.settings).clone())?;
        output(
            self.prefix
                .server_program("pg_basebackup")
                .envs(self.client_env())
                .args(["--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--pgdata"])
                .arg(standby.data_dir()),
        )?;
        standby.start()?;
        Ok(standby)
    }

    /// Waits until this standby has replayed all that `primary` has written so far.
    pub fn catch_up_with(&self, primary: &Server) -> Result<()> {
        let position: String =
            primary.connect()?.query_one("SELECT pg_current_wal_lsn()::text", &[])?.get(0);
        let mut db = self.connect()?;
        until("the standby has caught up", PATIENCE, || {
            let replayed = "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn";
            Ok(db.query_one(replayed, &[&position])?.try_get(0)?)
        })
    }

    pub fn promote(&self) -> Result<()> {
        let promoted: bool = self.connect()?.query_one("SELECT pg_promote()", &[])?.get(0);
        ensure!(promoted, "the standby was not promoted:\n{}", self.log_tail(20));
        Ok(())
    }
}
