//! `cargo xtask typecheck`.

use std::process::Command;

use anyhow::Result;
use attendrix_build::{command, workspace};

use crate::{peer, tools, ui};

const FORWARDER: &str = "deploy/forwarder/index.ts";

pub fn run() -> Result<()> {
    tools::deno()?;
    ui::status("Checking", format!("the types of {FORWARDER}"));
    let mut check = workspace::deno();
    check.args(["check", "--quiet", "--no-config", "--no-remote", "--no-npm", FORWARDER]);
    command::run(check.current_dir(workspace::root()))?;

    ui::status("Checking", format!("the types of {}", peer::FOLDER));
    let folder = peer::install()?;
    let mut check = Command::new(folder.join("node_modules/.bin/tsc"));
    command::run(check.arg("--noEmit").current_dir(folder))
}
