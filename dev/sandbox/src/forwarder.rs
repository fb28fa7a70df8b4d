//! `deploy/forwarder` under the real Deno, on a loopback port in front of a gateway.

use anyhow::Result;

use crate::daemon::Daemon;
use crate::server::free_port;
use crate::{HOST, workspace};

/// Plays the Supabase project's address, as far as the app's functions go. Killed on drop.
pub struct Forwarder {
    daemon: Daemon,
    url: String,
}

impl Forwarder {
    /// Waits until it listens. Deno lets it reach nothing but the loopback address.
    pub fn start(gateway_url: &str) -> Result<Self> {
        let address = format!("{HOST}:{}", free_port()?);
        let mut deno = workspace::deno();
        deno.args(["run", "--no-prompt", "--no-config", "--no-remote", "--no-npm"])
            .args([&format!("--allow-net={HOST}"), "--allow-env=ATTENDRIX_GATEWAY_URL"])
            .arg(workspace::root().join("deploy/forwarder/index.ts"))
            .env("DENO_SERVE_ADDRESS", format!("tcp:{address}"))
            .env("NO_PROXY", "*")
            .env("ATTENDRIX_GATEWAY_URL", gateway_url);
        let daemon = Daemon::start("forwarder", &mut deno, "Listening on", true)?;
        Ok(Self { daemon, url: format!("http://{address}") })
    }

    /// Such as `http://127.0.0.1:10123`. The functions are at `/functions/v1/NAME` below it.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }
}
