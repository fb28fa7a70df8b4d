//! The system user that servers run as. Postgres refuses to be root.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};

/// The user to become, if this process may not run a server itself.
#[derive(Clone, Debug)]
pub struct Account(Option<User>);

impl Account {
    pub fn find() -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self(None));
        }
        // Not `postgres`, who owns the machine's real clusters.
        let user = User::from_name("nobody")?
            .context("Postgres cannot run as root, and there is no user `nobody` to become")?;
        Ok(Self(Some(user)))
    }

    pub fn own(&self, path: &Path) -> Result<()> {
        let Some(user) = &self.0 else { return Ok(()) };
        chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .with_context(|| format!("cannot give {} to {}", path.display(), user.name))
    }

    pub fn run_as(&self, command: &mut Command) {
        if let Some(user) = &self.0 {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir("/");
        }
    }
}
