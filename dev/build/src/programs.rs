//! Building the two programs.

use std::path::PathBuf;

use anyhow::Result;

use crate::{Profile, command, workspace};

pub const GATEWAY: &str = "attendrix-gateway";
pub const IMPORTER: &str = "attendrix";

/// Together, so that what they share is compiled once.
pub fn build(profile: Profile) -> Result<()> {
    let packages = ["build", "--package", GATEWAY, "--package", IMPORTER];
    command::run(workspace::cargo().args(packages).args(profile.cargo_flag()))
}

/// Where [`build`] leaves one.
pub fn path(name: &str, profile: Profile) -> PathBuf {
    workspace::target_dir().join(profile.folder()).join(name)
}
