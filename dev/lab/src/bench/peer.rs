//! Runs `dev/bench/peer`, the same work on graphile-worker.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::command::{on_path, output, run};
use attendrix_sandbox::{SUPERUSER, workspace};
use attendrix_standins as standins;
use xtask::peer::install;
use xtask::ui;

use super::rig::Rig;

pub struct Peer(Child);

impl Peer {
    pub fn start(rig: &mut Rig, concurrency: u32) -> Result<Self> {
        rig.sql(include_str!("../../../bench/peer/schema.sql"))?;
        let child = Command::new(node()?)
            .args(["--experimental-strip-types", "--no-warnings", "main.ts"])
            .current_dir(install()?)
            .env("DATABASE_URL", rig.sandbox.server.url(SUPERUSER))
            .env("STANDIN_URL", rig.sandbox.standins.url())
            .env("CONCURRENCY", concurrency.to_string())
            .env("ONESIGNAL_APP_ID", standins::ONESIGNAL_APP_ID)
            .env("ONESIGNAL_API_KEY", standins::ONESIGNAL_API_KEY)
            .env("VAPID_PUBLIC_KEY", standins::VAPID_PUBLIC_KEY)
            .env("VAPID_PRIVATE_KEY", standins::VAPID_PRIVATE_KEY)
            .env("GOOGLE_CLIENT_ID", standins::GOOGLE_CLIENT_ID)
            .env("GOOGLE_CLIENT_SECRET", standins::GOOGLE_CLIENT_SECRET)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut peer = Self(child);
        let mut line = String::new();
        BufReader::new(peer.0.stdout.as_mut().context("the peer has no output")?)
            .read_line(&mut line)?;
        ensure!(line.trim() == "ready", "the peer did not start");
        Ok(peer)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, on which it exits.
        let _ = self.0.wait();
    }
}

/// A statement that adds a job for each row of `from`.
pub fn add_jobs(task: &str, payload: &str, from: &str) -> String {
    format!(
        "SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
             SELECT ROW('{task}', {payload}, NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec FROM {from}))"
    )
}

/// graphile-worker's batching needs Node 22, which is newer than Debian's.
fn node() -> Result<PathBuf> {
    let version = output(Command::new("node").arg("--version")).unwrap_or_default();
    if version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok())
        >= Some(22)
    {
        return Ok("node".into());
    }
    let own = workspace::target_dir().join("node22");
    if !own.join("bin/node").exists() {
        ensure!(
            on_path("micromamba"),
            "please put Node 22 or later on PATH, or micromamba, which can install it"
        );
        ui::status("Installing", format!("Node 22 in {}", own.display()));
        run(Command::new("micromamba")
            .args(["create", "-y", "-q", "-c", "conda-forge", "nodejs=22", "-p"])
            .arg(&own))?;
    }
    Ok(own.join("bin/node"))
}
