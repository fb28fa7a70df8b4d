//! A throwaway Postgres server on a loopback port.

mod clients;
mod settings;
mod standby;
mod upgrade;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::Prefix;
use crate::command::copy_tree;
use crate::wait::{PATIENCE, until};

pub const HOST: &str = "127.0.0.1";

pub(crate) type Settings = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
pub enum Shutdown {
    Fast,
    /// No checkpoint: the next start is a crash recovery.
    Immediate,
    /// SIGKILL to the postmaster alone, whose children must notice by themselves.
    Kill,
}

/// Stopped and removed on drop. Only a [`Sandbox`](crate::Sandbox) makes one that loads our library,
/// so that no worker ever runs with a real provider's address.
pub struct Server {
    prefix: Prefix,
    folder: TempDir,
    port: u16,
    settings: Mutex<Settings>,
    // A child rather than pg_ctl's orphan: Ctrl-C reaches it, and its end can be waited for.
    postmaster: Mutex<Option<Child>>,
}

impl Server {
    pub(crate) fn launch(prefix: &Prefix, settings: Settings) -> Result<Self> {
        let server = Self::empty(prefix, settings)?;
        copy_tree(&prefix.template(), &server.data_dir())?;
        server.include_settings()?;
        server.start()?;
        Ok(server)
    }

    fn empty(prefix: &Prefix, settings: Settings) -> Result<Self> {
        Ok(Self {
            prefix: prefix.borrowed(),
            folder: prefix.folder("server")?,
            port: free_port()?,
            settings: Mutex::new(settings),
            postmaster: Mutex::new(None),
        })
    }

    /// Starts a stopped server on the same port, and waits until it takes connections.
    pub fn start(&self) -> Result<()> {
        let mut postmaster = lock(&self.postmaster);
        ensure!(postmaster.is_none(), "the server is running already");
        self.write_settings()?;
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let mut postgres = self.prefix.server_program("postgres");
        postgres.arg("-D").arg(self.data_dir());
        let child = postgres.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        let child = postmaster.insert(child);

        let started = until("the server has started", PATIENCE, || {
            if let Some(status) = child.try_wait()? {
                bail!("the server stopped ({status})");
            }
            Ok(self.is_ready(child.id()))
        });
        if child.try_wait()?.is_some() {
            *postmaster = None;
        }
        started.with_context(|| format!("cannot start the server:\n{}", self.log_tail(20)))
    }

    /// Stops the server if it is running, and waits until it has gone.
    pub fn stop(&self, how: Shutdown) -> Result<()> {
        let mut postmaster = lock(&self.postmaster);
        let Some(child) = postmaster.as_mut() else { return Ok(()) };
        let signal = match how {
            Shutdown::Fast => Signal::SIGINT,
            Shutdown::Immediate => Signal::SIGQUIT,
            Shutdown::Kill => Signal::SIGKILL,
        };
        if child.try_wait()?.is_none() {
            kill(Pid::from_raw(child.id().cast_signed()), signal)?;
            until("the server has stopped", PATIENCE, || Ok(child.try_wait()?.is_some()))?;
        }
        *postmaster = None;
        Ok(())
    }

    pub fn restart(&self, how: Shutdown) -> Result<()> {
        self.stop(how)?;
        self.start()
    }

    /// `None` while stopped.
    pub fn postmaster_pid(&self) -> Option<u32> {
        lock(&self.postmaster).as_ref().map(Child::id)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn prefix(&self) -> &Prefix {
        &self.prefix
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder.path().join("server.log")
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<&str> = log.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    /// The lines of the log that tell of a crashed process.
    pub fn crashes(&self) -> Vec<String> {
        const SIGNS: [&str; 4] = [
            "was terminated by signal",
            "terminating any other active server processes",
            "PANIC:",
            "TRAP:",
        ];
        let crashed = |line: &&str| SIGNS.iter().any(|sign| line.contains(sign));
        self.log().lines().filter(crashed).map(str::to_owned).collect()
    }

    /// Reads the pid file as pg_ctl does: the pid is on its first line and the state on its eighth.
    fn is_ready(&self, pid: u32) -> bool {
        let text = fs::read_to_string(self.data_dir().join("postmaster.pid")).unwrap_or_default();
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        lines.first() == Some(&pid.to_string().as_str()) && lines.get(7) == Some(&"ready")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.stop(Shutdown::Immediate) {
            eprintln!("warning: {error:#}");
        }
    }
}

/// A failed test must still be able to stop its server.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From below the range that the kernel hands out, so that no connection takes it during a restart.
/// Browsers and `fetch` refuse 10080.
pub(crate) fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(10_100..32_000))
        .take(100)
        .find(|port| TcpListener::bind((HOST, *port)).is_ok())
        .context("found no free port on the loopback interface")
}
