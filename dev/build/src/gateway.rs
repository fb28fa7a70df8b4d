//! Building the gateway.

use std::path::PathBuf;

use anyhow::Result;

use crate::{Profile, command, workspace};

pub const NAME: &str = "attendrix-gateway";

pub fn build(profile: Profile) -> Result<()> {
    command::run(workspace::cargo().args(["build", "--package", NAME]).args(profile.cargo_flag()))
}

/// Where [`build`] leaves the program.
pub fn program(profile: Profile) -> PathBuf {
    workspace::target_dir().join(profile.folder()).join(NAME)
}
