//! The benchmark's peer, and how it is installed.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use attendrix_build::workspace;

use crate::tools;

pub const FOLDER: &str = "dev/bench/peer";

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
