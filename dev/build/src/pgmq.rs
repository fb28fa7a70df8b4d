//! PGMQ, taken from its makers' crate.
//!
//! The crate carries the extension's SQL. It is only downloaded: as a dependency it would bring
//! sqlx and its drivers into the lock file for the sake of a few text files.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::Extension;
use crate::command::run;
use crate::extension::read_folder;
use crate::workspace::{cargo, root};

/// A version of the extension, and the version of the crate that carries it.
#[derive(Clone, Copy)]
pub struct Release {
    pub version: &'static str,
    crate_version: &'static str,
}

/// The ends of the range that `docs/installing.md` states.
pub const OLDEST: Release = Release { version: "1.11.0", crate_version: "0.33.0" };
pub const NEWEST: Release = Release { version: "1.13.0", crate_version: "0.34.0-alpha.7" };
/// What the packages hold and the sandbox runs: the newest whose crate is no pre-release.
pub const PACKAGED: Release = Release { version: "1.11.1", crate_version: "0.33.7" };

const EMBEDDED: &str = "src/install/embedded";
/// Our one change to PGMQ's files.
const MAKE_WAY: &str = "-- Added for attendrix: Supabase's PGMQ 1.4.4 has this function already.\n\
                        DROP FUNCTION IF EXISTS pgmq.drop_queue(text);\n\n";

/// What lets a test install a PGMQ as old as Supabase's, by way of PGMQ's own updates.
pub fn old_install_script() -> Result<Extension> {
    Ok(Extension::from_files(read_folder(&root().join("tests/worker/fixtures"))?))
}

impl Release {
    /// The control file, the install script and the update scripts.
    pub fn extension(self) -> Result<Extension> {
        let mut files = read_folder(&self.source()?.join(EMBEDDED).join("sql"))?;
        files.retain(|(name, _)| name != "pgmq.sql");
        let (_, update) = files
            .iter_mut()
            .find(|(name, _)| name == "pgmq--1.4.5--1.5.0.sql")
            .context("PGMQ has no update to 1.5.0")?;
        update.splice(..0, MAKE_WAY.bytes());
        files.push(self.script()?);
        files.push(("pgmq.control".to_owned(), self.control()?.into()));
        Ok(Extension::from_files(files))
    }

    /// Beside another release's files, this lets `CREATE EXTENSION pgmq VERSION` choose this one.
    pub fn install_script(self) -> Result<Extension> {
        Ok(Extension::from_files(vec![self.script()?]))
    }

    /// PGMQ's licence, which must travel with a package of it.
    pub fn licence(self) -> Result<PathBuf> {
        Ok(self.source()?.join("LICENSE"))
    }

    fn script(self) -> Result<(String, Vec<u8>)> {
        let Self { version, crate_version } = self;
        ensure!(
            self.control()?.contains(&format!("default_version = '{version}'")),
            "the crate pgmq {crate_version} does not carry PGMQ {version}"
        );
        let script = fs::read(self.source()?.join(EMBEDDED).join("sql/pgmq.sql"))?;
        Ok((format!("pgmq--{version}.sql"), script))
    }

    fn control(self) -> Result<String> {
        Ok(fs::read_to_string(self.source()?.join(EMBEDDED).join("pgmq.control"))?)
    }

    fn source(self) -> Result<PathBuf> {
        if let Some(folder) = self.unpacked() {
            return Ok(folder);
        }
        // `cargo info` downloads and unpacks one crate without resolving its dependencies.
        let name = format!("pgmq@{}", self.crate_version);
        run(cargo().args(["info", &name]).current_dir(env::temp_dir()).stdout(Stdio::null()))?;
        self.unpacked().with_context(|| format!("cargo did not unpack the crate {name}"))
    }

    fn unpacked(self) -> Option<PathBuf> {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")))?;
        fs::read_dir(home.join("registry/src"))
            .ok()?
            .flatten()
            .map(|registry| registry.path().join(format!("pgmq-{}", self.crate_version)))
            .find(|folder| folder.join(".cargo-ok").exists())
    }
}
