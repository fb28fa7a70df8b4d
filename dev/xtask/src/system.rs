//! System packages: installed on Debian and Ubuntu, named elsewhere.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use attendrix_build::command::{on_path, output, run};
use nix::unistd::geteuid;

use crate::ui;

pub fn has_apt() -> bool {
    on_path("apt-get") && on_path("dpkg-query")
}

pub fn is_installed(package: &str) -> bool {
    let mut query = Command::new("dpkg-query");
    query.args(["--show", "--showformat=${db:Status-Status}", package]);
    output(&mut query).is_ok_and(|status| status == "installed")
}

/// Installs Debian packages. `need` says what they are for, in words that hold on any system.
pub fn install(need: &str, packages: &[&str]) -> Result<()> {
    let names = packages.join(" ");
    if !has_apt() {
        bail!("please install {need} (on Debian: {names}) and run this again");
    }
    if !geteuid().is_root() && !on_path("sudo") {
        bail!("{need} must be installed, and there is no sudo; as root: apt-get install {names}");
    }
    ui::status("Installing", format!("{need}: {names}"));
    run(apt_get().arg("update"))?;
    run(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages))
}

/// Installs those of the packages that are absent. Without apt there is no telling, and the
/// program that needs one will name it.
pub fn ensure(need: &str, packages: &[&str]) -> Result<()> {
    let absent: Vec<&str> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if absent.is_empty() || !has_apt() { Ok(()) } else { install(need, &absent) }
}

/// Makes `folder` of the files of the first of these packages that exists, and installs nothing.
pub fn unpack(need: &str, choices: &[&str], folder: &Path) -> Result<()> {
    if !has_apt() {
        bail!("please install {need} and run this again");
    }
    ui::status("Unpacking", format!("{need} in {}", folder.display()));
    let scratch = tempfile::tempdir_in(folder.parent().context("a folder needs a parent")?)?;
    let download = |package: &&str| {
        output(Command::new("apt-get").args(["download", package]).current_dir(&scratch)).is_ok()
    };
    if !choices.iter().any(download) {
        run(apt_get().arg("update"))?;
        ensure!(choices.iter().any(download), "apt has no {need}; please install it by hand");
    }
    let package = fs::read_dir(&scratch)?.next().context("apt-get downloaded nothing")??.path();
    let files = scratch.path().join("files");
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&files))?;
    Ok(fs::rename(files, folder)?)
}

/// A program that runs as root, through sudo if need be.
pub fn as_root(program: &str) -> Command {
    if geteuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

fn apt_get() -> Command {
    let mut command = as_root("env");
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}
