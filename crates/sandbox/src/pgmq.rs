//! PGMQ, taken from its makers' crate.
//!
//! The crate carries the extension's SQL. It is only downloaded: as a dependency it would bring
//! sqlx and its drivers into the lock file for the sake of a few text files.

use std::env;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::Extension;
use crate::command::output;
use crate::extension::read_folder;
use crate::workspace::cargo;

const CRATE_VERSION: &str = "0.33.7";
/// The version of the extension inside that crate.
pub const VERSION: &str = "1.11.1";

/// The control file, the install script and the upgrade scripts.
pub fn extension() -> Result<Extension> {
    let embedded = source()?.join("src/install/embedded");
    let mut files = read_folder(&embedded.join("sql"))?;
    for (name, _) in files.iter_mut().filter(|(name, _)| name == "pgmq.sql") {
        *name = format!("pgmq--{VERSION}.sql");
    }
    files.push(("pgmq.control".to_owned(), fs::read(embedded.join("pgmq.control"))?));
    Ok(Extension::from_files(files))
}

/// PGMQ's licence, which must travel with a package of it.
pub fn licence() -> Result<PathBuf> {
    Ok(source()?.join("LICENSE"))
}

fn source() -> Result<PathBuf> {
    if let Some(folder) = unpacked() {
        return Ok(folder);
    }
    // `cargo info` downloads and unpacks one crate without resolving its dependencies.
    let mut info = cargo();
    output(info.args(["info", &format!("pgmq@{CRATE_VERSION}")]).current_dir(env::temp_dir()))?;
    unpacked().with_context(|| format!("cargo did not unpack the crate pgmq {CRATE_VERSION}"))
}

fn unpacked() -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    fs::read_dir(home.join("registry/src"))
        .ok()?
        .flatten()
        .map(|registry| registry.path().join(format!("pgmq-{CRATE_VERSION}")))
        .find(|folder| folder.join(".cargo-ok").exists())
}
