//! The real PgBouncer in front of a source, in transaction mode, with one connection for all.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::server::free_port;
use crate::wait::{PATIENCE, until};
use crate::{DATABASE, HOST, Source};

/// Killed on drop.
pub struct Pooler {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Pooler {
    pub fn before(source: &Source) -> Result<Self> {
        let prefix = source.server.prefix();
        let (folder, port) = (prefix.folder("pooler")?, free_port()?);
        let users = [Source::ROLE, Source::READER];
        let users = users.map(|user| format!("\"{user}\" \"{}\"\n", source.password()));
        fs::write(folder.path().join("users.txt"), users.concat())?;
        let settings = format!(
            "[databases]\n{DATABASE} = host={HOST} port={}\n[pgbouncer]\nlisten_addr = {HOST}\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n\
             auth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 1\n\
             server_login_retry = 1\n",
            source.server.port()
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings)?;

        // A copy, since the servers' user may have no way into the checkout.
        let program = folder.path().join("pgbouncer");
        let found = crate::command::output(Command::new("sh").args(["-c", "command -v pgbouncer"]));
        crate::command::run(Command::new("cp").arg(found?.trim()).arg(&program))?;
        let mut command = Command::new(program);
        prefix.account.run_as(&mut command);
        let log = File::create(folder.path().join("log"))?;
        command.arg("pgbouncer.ini").current_dir(&folder).stdin(Stdio::null()).stderr(log);
        let process = command.spawn().context("cannot run pgbouncer")?;
        let mut pooler = Self { process, port, folder };
        until("the pooler listens", PATIENCE, || {
            if let Some(status) = pooler.process.try_wait()? {
                bail!("the pooler stopped ({status}):\n{}", pooler.log());
            }
            Ok(pooler.log().contains("process up"))
        })?;
        Ok(pooler)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: cannot stop the pooler: {error}");
        }
    }
}
