//! A Postgres installation, as its `pg_config` describes it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::output;

#[derive(Clone, Debug)]
pub struct PgConfig {
    pub major: u32,
    pub bin_dir: PathBuf,
    pub lib_dir: PathBuf,
    pub share_dir: PathBuf,
    pub server_include_dir: PathBuf,
}

impl PgConfig {
    /// Asks the given `pg_config`, or the one on `PATH`.
    pub fn load(program: Option<&Path>) -> Result<Self> {
        let program = program.unwrap_or(Path::new("pg_config"));
        let ask = |flag: &str| output(Command::new(program).arg(flag));
        let version = ask("--version")?;
        let major = version
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse().ok())
            .with_context(|| format!("{} gave no version: {version:?}", program.display()))?;
        ensure!(
            (15..=18).contains(&major),
            "attendrix runs on PostgreSQL 15 to 18, and this is {version}"
        );
        Ok(Self {
            major,
            bin_dir: ask("--bindir")?.into(),
            lib_dir: ask("--pkglibdir")?.into(),
            share_dir: ask("--sharedir")?.into(),
            server_include_dir: ask("--includedir-server")?.into(),
        })
    }

    /// Whether plain `cargo build` builds for this installation.
    pub fn is_default(&self) -> bool {
        Self::load(None).is_ok_and(|default| default.bin_dir == self.bin_dir)
    }

    pub fn extension_dir(&self) -> PathBuf {
        self.share_dir.join("extension")
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extension_dir().join(format!("{name}.control")).exists()
    }

    /// The same installation below another root. Postgres finds its folders relative to its own
    /// program, so a copy that keeps their shape works anywhere.
    pub fn under(&self, root: &Path) -> Self {
        let moved = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        Self {
            major: self.major,
            bin_dir: moved(&self.bin_dir),
            lib_dir: moved(&self.lib_dir),
            share_dir: moved(&self.share_dir),
            server_include_dir: moved(&self.server_include_dir),
        }
    }
}
