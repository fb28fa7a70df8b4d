//! The benchmark's peer, `dev/bench/peer`: installing it, and `cargo xtask typecheck`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use attendrix_build::command::run;
use attendrix_build::workspace;

use crate::{tools, ui};

const FOLDER: &str = "dev/bench/peer";

pub fn typecheck() -> Result<()> {
    ui::status("Checking", format!("the types of {FOLDER}"));
    let folder = install()?;
    run(Command::new(folder.join("node_modules/.bin/tsc")).arg("--noEmit").current_dir(folder))
}

/// Puts the sources beside their packages, outside the checkout's own folders.
pub fn install() -> Result<PathBuf> {
    tools::node(FOLDER)?;
    let installed = workspace::target_dir().join("node").join(FOLDER);
    for entry in fs::read_dir(workspace::root().join(FOLDER))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), installed.join(entry.file_name()))?;
        }
    }
    Ok(installed)
}
