//! Makes a copy of conda-forge's Postgres look for its files in the copy.
//!
//! Postgres finds its folders relative to its own program. conda writes them into the programs when
//! it installs them, in a way that defeats that, and leaves room after each for a longer path.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::PgConfig;

pub(crate) fn relocate(installed: &PgConfig, root: &Path) -> Result<()> {
    let copy = installed.under(root);
    let finds_itself = || -> Result<bool> {
        let seen = PgConfig::load(Some(&copy.bin_dir.join("pg_config")))?;
        Ok(seen.share_dir.canonicalize()? == copy.share_dir.canonicalize()?)
    };
    if finds_itself()? {
        return Ok(());
    }
    let home = installed.bin_dir.parent().context("the server's programs are in no folder")?;
    for program in ["postgres", "pg_config"].map(|name| copy.bin_dir.join(name)) {
        let mut bytes = fs::read(&program)?;
        prepend(&mut bytes, home.as_os_str().as_bytes(), root.as_os_str().as_bytes());
        fs::write(&program, bytes)?;
    }
    ensure!(finds_itself()?, "a copy of {} does not run in another folder", home.display());
    Ok(())
}

/// Puts `root` before each C string that begins with `home` and has room for it.
fn prepend(bytes: &mut [u8], home: &[u8], root: &[u8]) {
    for start in 1..bytes.len() {
        if bytes[start - 1] != 0 || !bytes[start..].starts_with(home) {
            continue;
        }
        let length = bytes[start..].iter().take_while(|byte| **byte != 0).count();
        if let Some(slot) = bytes.get_mut(start..=start + length + root.len())
            && slot[length..].iter().all(|byte| *byte == 0)
        {
            slot.copy_within(..length, root.len());
            slot[..root.len()].copy_from_slice(root);
        }
    }
}
