//! Building the extension, and the one place that says which files make it up.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::command::run;
use crate::workspace::{self, VERSION};
use crate::{PgConfig, script};

const PACKAGE: &str = "attendrix_ext";
const LIBRARY: &str = "attendrix_ext.so";
/// The `default` feature of the root manifest.
const DEFAULT_MAJOR: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub fn cargo_flag(self) -> Option<&'static str> {
        (self == Self::Release).then_some("--release")
    }

    pub fn folder(self) -> &'static str {
        match self {
            Self::Dev => "debug",
            Self::Release => "release",
        }
    }
}

/// The files of a Postgres extension, held in memory so that a later build cannot change them.
pub struct Extension {
    files: Vec<(String, Vec<u8>)>,
}

impl Extension {
    /// Builds attendrix for a server.
    pub fn build(pg: &PgConfig, profile: Profile) -> Result<Self> {
        let kept = kept_dir(pg, profile);
        fs::create_dir_all(kept.parent().context("the target folder has no parent")?)?;
        run(cargo_for(pg, profile).arg("--lib"))?;
        let products = target_dir(pg).join(profile.folder());
        let library = read(&products.join(format!("{DLL_PREFIX}{PACKAGE}{DLL_SUFFIX}")))?;
        let control = fs::read_to_string(workspace::root().join("attendrix_ext.control"))?;
        let mut files = vec![
            (LIBRARY.to_owned(), library),
            ("attendrix.control".to_owned(), control.replace("@CARGO_VERSION@", VERSION).into()),
        ];
        files.extend(script::all()?.into_iter().map(|(name, text)| (name, text.into())));
        let extension = Self { files };
        extension.keep(&kept)?;
        Ok(extension)
    }

    /// What the last successful [`build`](Self::build) for this server gave.
    pub fn last_built(pg: &PgConfig, profile: Profile) -> Result<Self> {
        let kept = kept_dir(pg, profile);
        ensure!(kept.exists(), "the extension has not been built for this server yet");
        let _lock = lock_kept(&kept)?;
        Ok(Self { files: read_folder(&kept)? })
    }

    pub(crate) fn from_files(files: Vec<(String, Vec<u8>)>) -> Self {
        Self { files }
    }

    /// Writes the files where a server looks for them, and returns their paths.
    pub fn lay_down(&self, pg: &PgConfig) -> Result<Vec<PathBuf>> {
        let lay = |(name, bytes): &(String, Vec<u8>)| {
            let (folder, mode) = match name.as_str() {
                LIBRARY => (pg.lib_dir.clone(), 0o755),
                _ => (pg.extension_dir(), 0o644),
            };
            let path = folder.join(name);
            replace(&folder, &path, bytes, mode)
                .with_context(|| format!("cannot write {}", path.display()))?;
            Ok(path)
        };
        self.files.iter().map(lay).collect()
    }

    fn keep(&self, kept: &Path) -> Result<()> {
        let _lock = lock_kept(kept)?;
        if kept.exists() {
            fs::remove_dir_all(kept)?;
        }
        fs::create_dir(kept)?;
        self.files.iter().try_for_each(|(name, bytes)| Ok(fs::write(kept.join(name), bytes)?))
    }
}

/// By rename, because writing into a library that a running server has mapped crashes it.
fn replace(folder: &Path, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

fn cargo_for(pg: &PgConfig, profile: Profile) -> Command {
    let mut cargo = workspace::cargo();
    cargo.args(["build", "--package", PACKAGE]).args(profile.cargo_flag());
    if pg.major != DEFAULT_MAJOR {
        cargo.args(["--no-default-features", "--features", &format!("pg{}", pg.major)]);
    }
    // pgrx makes its bindings again whenever this variable's text changes, so the default server
    // is spelt as in .cargo/config.toml, and any other gets a target folder of its own.
    if pg.is_default() {
        cargo.env("PGRX_PG_CONFIG_PATH", "pg_config");
    } else {
        cargo.env("PGRX_PG_CONFIG_PATH", pg.bin_dir.join("pg_config"));
        cargo.env("CARGO_TARGET_DIR", target_dir(pg));
        if cfg!(target_os = "linux") {
            cargo.env("CPATH", workspace::root().join("dev/build/include"));
        }
    }
    cargo
}

fn target_dir(pg: &PgConfig) -> PathBuf {
    if pg.is_default() {
        return workspace::target_dir();
    }
    let mut hasher = DefaultHasher::new();
    pg.bin_dir.hash(&mut hasher);
    workspace::target_dir().join(format!("pg{}-{:08x}", pg.major, hasher.finish() >> 32))
}

fn kept_dir(pg: &PgConfig, profile: Profile) -> PathBuf {
    target_dir(pg).join("extension").join(profile.folder())
}

fn lock_kept(kept: &Path) -> Result<File> {
    let file = File::create(kept.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn read_folder(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    entries
        .map(|entry| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), read(&entry.path())?))
        })
        .collect()
}
