//! Moving to a later major version.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::{Server, free_port, lock};
use crate::command::output;
use crate::{Prefix, SUPERUSER};

impl Server {
    /// What `pg_upgrade` makes of this stopped server: another, also stopped, with its settings.
    pub fn pg_upgrade(&self, newer: &Prefix) -> Result<Server> {
        ensure!(self.postmaster_pid().is_none(), "pg_upgrade needs a stopped server");
        let new = Self::empty(newer, lock(&self.settings).clone())?;
        newer.initdb(&new.data_dir())?;
        new.include_settings()?;
        new.write_settings()?;

        let mut pg_upgrade = newer.server_program("pg_upgrade");
        // It puts its sockets and its scripts in the current folder.
        pg_upgrade.current_dir(new.folder.path()).args(["--no-sync", "--username", SUPERUSER]);
        for (side, server) in [("old", self), ("new", &new)] {
            pg_upgrade.arg(format!("--{side}-bindir")).arg(&server.prefix.pg().bin_dir);
            pg_upgrade.arg(format!("--{side}-datadir")).arg(server.data_dir());
            pg_upgrade.arg(format!("--{side}-port={}", free_port()?));
        }
        output(&mut pg_upgrade).with_context(|| new.errors_of_pg_upgrade())?;
        Ok(new)
    }

    /// From its logs, which go with the server's folder.
    fn errors_of_pg_upgrade(&self) -> String {
        let within = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        let runs = within(self.data_dir().join("pg_upgrade_output.d"));
        let files = runs.flat_map(|run| within(run.path().join("log")));
        let texts = files.filter_map(|file| fs::read_to_string(file.path()).ok());
        let text: String = texts.collect();
        text.lines().filter(|line| line.contains("ERROR:")).collect::<Vec<_>>().join("\n")
    }
}
