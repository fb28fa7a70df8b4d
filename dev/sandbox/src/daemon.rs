//! A program that listens beside the servers, and says so in its log.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::wait::{PATIENCE, until};

/// Killed on drop.
pub struct Daemon {
    pub process: Child,
    name: &'static str,
    log: NamedTempFile,
}

impl Daemon {
    /// Waits until it has printed `greeting`. Its log is its standard error and, if asked, its output.
    pub fn start(
        name: &'static str,
        command: &mut Command,
        greeting: &str,
        with_stdout: bool,
    ) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let process = command
            .stdin(Stdio::null())
            .stdout(if with_stdout { log.as_file().try_clone()?.into() } else { Stdio::null() })
            .stderr(log.as_file().try_clone()?)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut daemon = Self { process, name, log };
        until(&format!("the {name} listens"), PATIENCE, || {
            if let Some(status) = daemon.process.try_wait()? {
                bail!("the {name} stopped ({status}):\n{}", daemon.log());
            }
            Ok(daemon.log().contains(greeting))
        })?;
        Ok(daemon)
    }

    pub fn log_path(&self) -> &Path {
        self.log.path()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: cannot stop the {}: {error}", self.name);
        }
    }
}
