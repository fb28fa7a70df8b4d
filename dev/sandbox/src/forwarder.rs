//! `deploy/forwarder` under the real Deno, on a loopback port in front of a gateway.

use std::fs;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::server::free_port;
use crate::wait::{PATIENCE, until};
use crate::{HOST, workspace};

/// Plays the Supabase project's address, as far as the app's functions go. Killed on drop.
pub struct Forwarder {
    process: Child,
    url: String,
    log: NamedTempFile,
}

impl Forwarder {
    /// Waits until it listens. Deno lets it reach nothing but the loopback address.
    pub fn start(gateway_url: &str) -> Result<Self> {
        let address = format!("{HOST}:{}", free_port()?);
        let log = NamedTempFile::new()?;
        let process = workspace::deno()
            .args(["run", "--no-prompt", "--no-config", "--no-remote", "--no-npm"])
            .args([&format!("--allow-net={HOST}"), "--allow-env=ATTENDRIX_GATEWAY_URL"])
            .arg(workspace::root().join("deploy/forwarder/index.ts"))
            .env("DENO_SERVE_ADDRESS", format!("tcp:{address}"))
            .env("NO_PROXY", "*")
            .env("ATTENDRIX_GATEWAY_URL", gateway_url)
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?)
            .spawn()
            .context("cannot run deno")?;
        let mut forwarder = Self { process, url: format!("http://{address}"), log };
        until("the forwarder listens", PATIENCE, || {
            if let Some(status) = forwarder.process.try_wait()? {
                bail!("the forwarder stopped ({status}):\n{}", forwarder.log());
            }
            Ok(forwarder.log().contains("Listening on"))
        })?;
        Ok(forwarder)
    }

    /// Such as `http://127.0.0.1:10123`. The functions are at `/functions/v1/NAME` below it.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap_or_default()
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("warning: cannot stop the forwarder: {error}");
        }
    }
}
