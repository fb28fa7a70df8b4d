//! From a machine that has only Rust to a staged extension.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use attendrix_build::command::{on_path, output, run};
use attendrix_build::{Extension, PgConfig, Prefix, Profile, programs};
use signal_hook::consts::SIGINT;

use crate::{system, ui};

#[derive(clap::Args)]
pub struct Build {
    /// Do not build the extension; take the last build that succeeded
    #[arg(long)]
    reuse: bool,
}

impl Build {
    pub fn extension(&self, pg: &PgConfig) -> Result<Extension> {
        if self.reuse {
            ui::status("Reusing", "the last build of the extension");
            return Extension::last_built(pg, Profile::Dev);
        }
        build(pg, Profile::Dev)
    }
}

/// Finds the server, installing Debian's where none was named and it or a part of it is absent.
pub fn server(pg_config: Option<&Path>) -> Result<PgConfig> {
    if pg_config.is_none() && system::has_apt() {
        install_debian_server()?;
    }
    let pg = PgConfig::load(pg_config).context(
        "please install PostgreSQL 15 to 18 with its server headers and pg_cron, \
         and put its pg_config on PATH or name it with --pg-config",
    )?;
    for (file, what) in [
        (pg.bin_dir.join("postgres"), "server"),
        (pg.server_include_dir.join("postgres.h"), "server headers"),
    ] {
        ensure!(
            file.exists(),
            "please install the {what} of PostgreSQL {}: {} is absent",
            pg.major,
            file.display()
        );
    }
    Ok(pg)
}

pub fn build(pg: &PgConfig, profile: Profile) -> Result<Extension> {
    install_compilers()?;
    ui::status("Building", format!("attendrix for PostgreSQL {}", pg.major));
    Extension::build(pg, profile).context(
        "cannot build the extension (it needs a C compiler, pkg-config, libclang, libpq and rustfmt)",
    )
}

pub fn programs(profile: Profile) -> Result<()> {
    install_compilers()?;
    ui::status("Building", "the gateway and the program attendrix");
    programs::build(profile)
}

/// Stages a prefix for a command that runs in the foreground.
pub fn stage(pg: &PgConfig, extension: &Extension) -> Result<Prefix> {
    // Ctrl-C reaches our children too. Outliving them turns it into an error, which cleans up on
    // its way out; a second Ctrl-C ends this process at once.
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())?;
    signal_hook::flag::register(SIGINT, interrupted)?;

    ui::status("Staging", format!("a private copy of PostgreSQL {}", pg.major));
    Prefix::stage(pg, extension)
}

fn install_debian_server() -> Result<()> {
    let major = match on_path("pg_config").then(|| PgConfig::load(None)).transpose()? {
        Some(pg) if !pg.bin_dir.starts_with("/usr/lib/postgresql") => return Ok(()),
        Some(pg) => pg.major,
        None => {
            // These bring the release's own version, and say which that is.
            system::install("PostgreSQL", &["postgresql", "libpq-dev"])?;
            PgConfig::load(None)?.major
        }
    };
    system::ensure(
        "PostgreSQL, its headers and pg_cron",
        &[
            &format!("postgresql-{major}"),
            &format!("postgresql-server-dev-{major}"),
            &format!("postgresql-{major}-cron"),
        ],
    )
}

fn install_compilers() -> Result<()> {
    let packages = ["build-essential", "libclang-dev", "libpq-dev", "pkg-config"];
    system::ensure("what the extension builds with", &packages)?;
    // pgrx formats its bindings, and rustup's minimal profile has no formatter.
    if output(Command::new("rustfmt").arg("--version")).is_err() {
        ui::status("Installing", "rustfmt");
        run(Command::new("rustup").args(["component", "add", "rustfmt"]))?;
    }
    Ok(())
}
