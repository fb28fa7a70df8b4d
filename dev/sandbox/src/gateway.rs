//! The gateway's real binary, on a loopback port in front of a throwaway server.

use std::iter::repeat_with;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::daemon::Daemon;
use crate::server::free_port;
use crate::wait::{PATIENCE, until};
use crate::{HOST, Profile, Server, programs};

/// Killed on drop.
pub struct Gateway {
    daemon: Daemon,
    url: String,
    jwt_secret: String,
}

impl Gateway {
    /// The gateway's login, which has no rights but those of `attendrix_gateway`.
    pub const USER: &str = "gateway";

    pub fn program() -> PathBuf {
        programs::path(programs::GATEWAY, Profile::Dev)
    }

    /// Creates the login, starts a gateway, and has Google send students back to it. This may come
    /// before `setup()`, which keeps a role that exists.
    pub fn start(server: &Server, arguments: &[&str]) -> Result<Self> {
        Self::start_as(Profile::Dev, server, arguments)
    }

    pub fn start_as(profile: Profile, server: &Server, arguments: &[&str]) -> Result<Self> {
        server.connect()?.batch_execute(&format!(
            "DO $$ BEGIN
                 IF to_regrole('attendrix_gateway') IS NULL THEN
                     CREATE ROLE attendrix_gateway;
                 END IF;
                 IF to_regrole('{user}') IS NULL THEN
                     CREATE ROLE {user} LOGIN IN ROLE attendrix_gateway;
                 END IF;
             END $$",
            user = Self::USER
        ))?;
        let gateway = Self::run(profile, &server.url(Self::USER), &new_secret(), arguments)?;
        let callback = format!("{}/functions/v1/google-calendar-callback", gateway.url);
        server.set("attendrix.google_redirect_uri", &callback)?;
        Ok(gateway)
    }

    /// Starts a gateway without touching its database, and waits until it listens.
    pub fn launch(database_url: &str, arguments: &[&str]) -> Result<Self> {
        Self::launch_with_secret(database_url, &new_secret(), arguments)
    }

    /// An empty secret is none, for a gateway whose keys are in files.
    pub fn launch_with_secret(
        database_url: &str,
        jwt_secret: &str,
        arguments: &[&str],
    ) -> Result<Self> {
        Self::run(Profile::Dev, database_url, jwt_secret, arguments)
    }

    fn run(
        profile: Profile,
        database_url: &str,
        jwt_secret: &str,
        arguments: &[&str],
    ) -> Result<Self> {
        let address = format!("{HOST}:{}", free_port()?);
        let url = format!("http://{address}");
        let mut command = Command::new(programs::path(programs::GATEWAY, profile));
        command
            .args(arguments)
            .env_clear()
            .env("GATEWAY_LISTEN", address)
            .env("GATEWAY_PUBLIC_URL", &url)
            .env("GATEWAY_DATABASE_URL", database_url)
            .env("GATEWAY_JWT_SECRET", jwt_secret);
        let daemon = Daemon::start("gateway", &mut command, "listening on", false)?;
        Ok(Self { daemon, url, jwt_secret: jwt_secret.to_owned() })
    }

    /// Such as `http://127.0.0.1:10123`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The HS256 secret that this gateway believes.
    pub fn jwt_secret(&self) -> &str {
        &self.jwt_secret
    }

    pub fn log_path(&self) -> &Path {
        self.daemon.log_path()
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }

    /// Has it read its JWT keys again.
    pub fn reload(&self) -> Result<()> {
        self.signal(Signal::SIGHUP)
    }

    /// Asks it to stop, as a service manager would.
    pub fn terminate(&self) -> Result<()> {
        self.signal(Signal::SIGTERM)
    }

    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        until("the gateway has stopped", PATIENCE, || {
            Ok(self.daemon.process.try_wait()?.is_some())
        })?;
        Ok(self.daemon.process.wait()?)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.daemon.process.id().cast_signed()), signal)?)
    }
}

fn new_secret() -> String {
    repeat_with(fastrand::alphanumeric).take(48).collect()
}
