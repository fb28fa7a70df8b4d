//! A private copy of a Postgres installation, with attendrix and PGMQ in it.

use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::account::Account;
use crate::command::{copy_tree, output};
use crate::relocate::relocate;
use crate::{Extension, PgConfig, pgmq};

/// The database that the workers and pg_cron serve.
pub const DATABASE: &str = "app";
pub const SUPERUSER: &str = "postgres";

/// How `cargo xtask test` tells the tests where its prefix is.
const VARIABLE: &str = "ATTENDRIX_PREFIX";
/// The same for the later version that `--upgrade-to` names.
const NEWER_VARIABLE: &str = "ATTENDRIX_NEWER_PREFIX";
const NAME_START: &str = "attendrix-";

/// Whoever [staged](Self::stage) a prefix removes it on drop, with any server still in it.
pub struct Prefix {
    root: PathBuf,
    pg: PgConfig,
    pub account: Account,
    staged_here: bool,
}

impl Prefix {
    pub fn stage(installed: &PgConfig, extension: &Extension) -> Result<Self> {
        let account = Account::find()?;
        let root = tempfile::Builder::new().prefix(NAME_START).tempdir_in(open_temp_dir())?.keep();
        let prefix = Self { pg: installed.under(&root), root, account, staged_here: true };
        let Self { root, pg, .. } = &prefix;

        copy_tree(&installed.bin_dir, &pg.bin_dir)?;
        copy_tree(&installed.lib_dir, &pg.lib_dir)?;
        copy_tree(&installed.share_dir, &pg.share_dir)?;
        relocate(installed, root)?;
        std::os::unix::fs::symlink(&pg.bin_dir, root.join("pg-bin"))?;
        extension.lay_down(pg)?;
        pgmq::PACKAGED.extension()?.lay_down(pg)?;
        fs::create_dir(root.join("run"))?;
        output(Command::new("chmod").args(["-R", "a+rX"]).arg(root))?;
        prefix.init_template()?;
        Ok(prefix)
    }

    /// A prefix that another process staged.
    pub fn open(root: &Path) -> Result<Self> {
        let pg = PgConfig::load(Some(&root.join("pg-bin/pg_config")))?;
        Ok(Self { root: root.to_owned(), pg, account: Account::find()?, staged_here: false })
    }

    /// The prefix that a parent process [exported](Self::export).
    pub fn from_env() -> Result<Self> {
        let root = env::var_os(VARIABLE).context(
            "these tests need the extension built and staged: run them with `cargo xtask test`, \
             or one of them with `cargo xtask test --test FOLDER NAME`",
        )?;
        Self::open(Path::new(&root))
    }

    pub fn export(&self, command: &mut Command) {
        command.env(VARIABLE, &self.root);
    }

    /// The prefix that a parent process [exported as the newer](Self::export_as_newer).
    pub fn newer_from_env() -> Result<Self> {
        let root = env::var_os(NEWER_VARIABLE).context(
            "these tests need a later version of PostgreSQL too: run them with \
             `cargo xtask test --upgrade-to PG_CONFIG --test pg_upgrade`",
        )?;
        Self::open(Path::new(&root))
    }

    pub fn export_as_newer(&self, command: &mut Command) {
        command.env(NEWER_VARIABLE, &self.root);
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folders of the copy.
    pub fn pg(&self) -> &PgConfig {
        &self.pg
    }

    /// Stops the servers that a killed process left in a prefix, and removes it.
    pub fn remove(root: &Path) -> Result<()> {
        let ours = root.file_name().is_some_and(|n| n.to_string_lossy().starts_with(NAME_START));
        ensure!(ours, "{} is not a sandbox prefix", root.display());
        let account = Account::find()?;
        for folder in fs::read_dir(root.join("run")).into_iter().flatten().flatten() {
            let data = folder.path().join("data");
            if data.join("postmaster.pid").exists() {
                let mut pg_ctl = Command::new(root.join("pg-bin/pg_ctl"));
                account.run_as(&mut pg_ctl);
                // A failure means that the server died and left its pid file behind.
                let _ =
                    output(pg_ctl.args(["stop", "-m", "immediate", "-t", "10", "-D"]).arg(data));
            }
        }
        fs::remove_dir_all(root).with_context(|| format!("cannot remove {}", root.display()))
    }

    /// A Postgres program, deaf to the caller's `PG*` and proxy variables.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.pg.bin_dir.join(name));
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }

    /// The same, run as the servers' user.
    pub fn server_program(&self, name: &str) -> Command {
        let mut command = self.program(name);
        self.account.run_as(&mut command);
        command
    }

    /// A new folder of the servers' user.
    pub fn folder(&self, kind: &str) -> Result<TempDir> {
        let folder = TempDir::with_prefix_in(format!("{kind}-"), self.root.join("run"))?;
        self.account.own(folder.path())?;
        Ok(folder)
    }

    /// A stopped cluster that each server starts as a copy of, since copying beats `initdb`.
    pub fn template(&self) -> PathBuf {
        self.root.join("template")
    }

    /// Makes a cluster that has no database of the app's.
    pub fn initdb(&self, data: &Path) -> Result<()> {
        fs::create_dir(data)?;
        self.account.own(data)?;
        output(
            self.server_program("initdb")
                .args(["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"])
                .args(["--username", SUPERUSER])
                .arg(data),
        )
        .map(drop)
    }

    fn init_template(&self) -> Result<()> {
        let template = self.template();
        self.initdb(&template)?;

        let script = self.root.join("create-database.sql");
        fs::write(&script, format!("CREATE DATABASE {DATABASE}\n"))?;
        let created = self
            .server_program("postgres")
            .args(["--single", "-F", "-c", "exit_on_error=on", "-D"])
            .arg(&template)
            .arg("postgres")
            .stdin(fs::File::open(&script)?)
            .output()?;
        ensure!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        Ok(())
    }

    /// A handle that does not remove the prefix.
    pub fn borrowed(&self) -> Self {
        let (root, pg, account) = (self.root.clone(), self.pg.clone(), self.account.clone());
        Self { root, pg, account, staged_here: false }
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        if self.staged_here
            && let Err(error) = Self::remove(&self.root)
        {
            eprintln!("warning: {error:#}");
        }
    }
}

/// A temporary folder that the servers' user can reach; root's own `TMPDIR` often is not one.
fn open_temp_dir() -> PathBuf {
    let preferred = env::temp_dir();
    let passable = |path: &Path| path.metadata().is_ok_and(|meta| meta.mode() & 0o001 != 0);
    if preferred.ancestors().all(passable) { preferred } else { "/tmp".into() }
}
