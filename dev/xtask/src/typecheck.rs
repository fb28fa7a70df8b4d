//! `cargo xtask typecheck`.

use std::process::Command;

use anyhow::Result;
use attendrix_build::{command, workspace};

use crate::{peer, tools, ui};

const SCRIPTS: [&str; 3] = [
    "deploy/forwarder/index.ts",
    "crates/gateway/src/pages/static/page.js",
    "crates/gateway/src/pages/static/worker.js",
];

pub fn run() -> Result<()> {
    tools::deno()?;
    for script in SCRIPTS {
        ui::status("Checking", format!("the types of {script}"));
        let mut check = workspace::deno();
        check.args(["check", "--quiet", "--no-config", "--no-remote", "--no-npm", script]);
        command::run(check.current_dir(workspace::root()))?;
    }

    ui::status("Checking", format!("the types of {}", peer::FOLDER));
    let folder = peer::install()?;
    let mut check = Command::new(folder.join("node_modules/.bin/tsc"));
    command::run(check.arg("--noEmit").current_dir(folder))
}
