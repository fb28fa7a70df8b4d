//! Base backups, and streaming replication.

use std::fs;

use anyhow::{Result, ensure};

use super::{Server, Shutdown, lock};
use crate::command::{copy_tree, output};
use crate::wait::{PATIENCE, until};

impl Server {
    /// A running, asynchronous hot standby with this server's settings.
    pub fn standby(&self) -> Result<Server> {
        let standby = self.base_backup(&["--write-recovery-conf"])?;
        standby.start()?;
        Ok(standby)
    }

    /// A copy of this server's files as they are now, on a port of its own. It is not started.
    pub fn backup(&self) -> Result<Server> {
        self.base_backup(&[])
    }

    /// Stops this server, gives it the files of a backup that has never run, and starts it.
    pub fn restore(&self, backup: &Server) -> Result<()> {
        self.stop(Shutdown::Immediate)?;
        fs::remove_dir_all(self.data_dir())?;
        copy_tree(&backup.data_dir(), &self.data_dir())?;
        self.start()
    }

    fn base_backup(&self, options: &[&str]) -> Result<Server> {
        let copy = Self::empty(&self.prefix, lock(&self.settings).clone())?;
        output(
            self.prefix
                .server_program("pg_basebackup")
                .envs(self.client_env())
                .args(["--checkpoint=fast", "--no-sync"])
                .args(options)
                .arg("--pgdata")
                .arg(copy.data_dir()),
        )?;
        Ok(copy)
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
