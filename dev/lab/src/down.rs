//! `cargo xtask down`.

use std::fs;

use anyhow::{Context, Result};
use attendrix_sandbox::Prefix;
use attendrix_sandbox::wait::{PATIENCE, until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use xtask::ui;

use crate::supervisor::{Record, file, is_running};

pub fn run() -> Result<()> {
    if !remove()? {
        ui::status("Finished", "no sandbox was running");
    }
    Ok(())
}

/// Returns whether there was a sandbox.
pub fn remove() -> Result<bool> {
    let found = file("json").exists();
    if found {
        let record: Record = serde_json::from_slice(&fs::read(file("json"))?)
            .with_context(|| format!("cannot read {}", file("json").display()))?;
        if is_running()? {
            ui::status("Stopping", "the sandbox");
            kill(Pid::from_raw(record.pid), Signal::SIGTERM)?;
            until("the sandbox has stopped", PATIENCE, || Ok(!is_running()?))?;
        }
        // Left behind only by a supervisor that was killed.
        if record.prefix.exists() {
            Prefix::remove(&record.prefix)?;
        }
        ui::status("Removed", "the sandbox");
    }
    for path in ["env", "json", "log", "lock"].map(file).iter().filter(|path| path.exists()) {
        fs::remove_file(path)?;
    }
    Ok(found)
}
