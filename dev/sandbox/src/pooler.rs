//! The real PgBouncer in front of a source, in transaction mode, with one connection for all.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::server::free_port;
use crate::{DATABASE, HOST, Source};

/// Killed on drop.
pub struct Pooler {
    port: u16,
    _daemon: Daemon,
    _folder: TempDir,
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
        command.arg("pgbouncer.ini").current_dir(&folder);
        let daemon = Daemon::start("pooler", &mut command, "process up", false)?;
        Ok(Self { port, _daemon: daemon, _folder: folder })
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}
