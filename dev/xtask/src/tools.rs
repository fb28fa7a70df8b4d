//! What the tests need beyond a server.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use attendrix_build::command::{on_path, output, run};
use attendrix_build::{PgConfig, Profile, workspace};

use crate::{prepare, system, ui};

/// Each tool, after the folders of `tests/` that use it.
const TOOLS: &[(&[&str], Tool)] = &[
    (&["channels", "gateway", "import", "install", "pages", "reports"], Tool::Programs),
    (&["gateway"], Tool::Deno),
    (&["gateway"], Tool::Node { folder: "tests/gateway/client" }),
    (&["gateway"], Tool::Program { name: "systemd-analyze", debian: &["systemd"] }),
    (&["hosted"], Tool::Pgbouncer),
    (&["import"], Tool::Debian(&["fet", "fet-data", "libreoffice-calc"])),
    (&["import"], Tool::Python { package: "recurring-ical-events", version: "3.10.3" }),
    (&["operations"], Tool::Promtool),
    (&["install"], Tool::Python { package: "pgspot", version: "0.9.4" }),
    (&["install"], Tool::Extension { name: "plpgsql_check", debian: "plpgsql-check" }),
    (&["install", "pages", "reports"], Tool::Program { name: "chromium", debian: &["chromium"] }),
    (&["install", "pages", "reports"], Tool::Node { folder: "tests/install/browser" }),
    (&["channels", "reports"], Tool::Python { package: "aiosmtpd", version: "1.4.6" }),
    (&["channels"], Tool::Python { package: "http-ece", version: "1.2.1" }),
    (&["channels"], Tool::Python { package: "standardwebhooks", version: "1.4.2" }),
    (&["channels"], Tool::Python { package: "google-api-python-client", version: "2.204.1" }),
    (&["gateway"], Tool::Python { package: "openapi-spec-validator", version: "0.7.2" }),
];

enum Tool {
    /// Our own two, which `cargo test` would not build for another package's tests.
    Programs,
    /// What runs the forwarder. Debian has no package of it.
    Deno,
    /// In `target/promtool`, and on the tests' `PATH`.
    Promtool,
    /// In `target/pgbouncer`, likewise.
    Pgbouncer,
    /// An extension of the server, and the end of its Debian package's name.
    Extension { name: &'static str, debian: &'static str },
    /// A program on `PATH`, and the Debian packages that provide it.
    Program { name: &'static str, debian: &'static [&'static str] },
    /// Debian's packages, where more than a program of theirs is used.
    Debian(&'static [&'static str]),
    /// A Python package, in `target/venv`. Its programs are on the tests' `PATH`.
    Python { package: &'static str, version: &'static str },
    /// The packages of the `package-lock.json` in a folder of the checkout. They go to
    /// `target/node/FOLDER/node_modules`, which a test names in `NODE_PATH`.
    Node { folder: &'static str },
}

/// Installs what the chosen test folders need, and lets `tests` find it.
pub fn provide(pg: &PgConfig, chosen: impl Fn(&str) -> bool, tests: &mut Command) -> Result<()> {
    for (folders, tool) in TOOLS {
        if folders.iter().any(|folder| chosen(folder)) {
            tool.install(pg)?;
        }
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let ours = ["venv/bin", "promtool/usr/bin", "pgbouncer/usr/sbin"]
        .map(|folder| workspace::target_dir().join(folder));
    tests.env("PATH", std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&path)))?);
    Ok(())
}

impl Tool {
    fn install(&self, pg: &PgConfig) -> Result<()> {
        match *self {
            Self::Programs => prepare::programs(Profile::Dev),
            Self::Deno => deno(),
            Self::Promtool => promtool(),
            Self::Pgbouncer => pgbouncer(),
            Self::Program { name, debian } => program(name, debian),
            Self::Extension { name, debian } => extension(pg, name, debian),
            Self::Debian(packages) => system::ensure(&packages.join(", "), packages),
            Self::Python { package, version } => python(&format!("{package}=={version}")),
            Self::Node { folder } => node(folder),
        }
    }
}

fn program(name: &str, debian: &[&str]) -> Result<()> {
    if on_path(name) { Ok(()) } else { system::install(name, debian) }
}

/// Only Debian's own server has a package to install.
fn extension(pg: &PgConfig, name: &str, debian: &str) -> Result<()> {
    if pg.has_extension(name) || !pg.bin_dir.starts_with("/usr/lib/postgresql") {
        return Ok(());
    }
    system::install(name, &[&format!("postgresql-{}-{debian}", pg.major)])
}

fn python(requirement: &str) -> Result<()> {
    let venv = workspace::target_dir().join("venv");
    let done = venv.join(format!("installed-{requirement}"));
    if done.exists() {
        return Ok(());
    }
    if output(Command::new("python3").args(["-c", "import ensurepip"])).is_err() {
        system::install("Python 3 with venv", &["python3-venv"])?;
    }
    ui::status("Installing", format!("{requirement} in {}", venv.display()));
    run(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    run(Command::new(venv.join("bin/pip")).args(["install", "--quiet", requirement]))?;
    Ok(fs::write(done, "")?)
}

/// Before Debian 13 it is part of a package that would start a server, so that is only unpacked.
fn promtool() -> Result<()> {
    let folder = workspace::target_dir().join("promtool");
    if on_path("promtool") || folder.exists() {
        return Ok(());
    }
    system::unpack("promtool", &["promtool", "prometheus"], &folder)
}

/// Its package would start a server too. These two bring its libraries, whose own packages are
/// named differently in each release of Debian.
fn pgbouncer() -> Result<()> {
    if on_path("pgbouncer") {
        return Ok(());
    }
    system::ensure("PgBouncer's libraries", &["libevent-dev", "libc-ares-dev"])?;
    let folder = workspace::target_dir().join("pgbouncer");
    if folder.exists() { Ok(()) } else { system::unpack("pgbouncer", &["pgbouncer"], &folder) }
}

pub fn deno() -> Result<()> {
    conda("deno", "2.8", "deno")
}

/// Without micromamba, a `program` that is on `PATH` will do.
fn conda(package: &str, version: &str, program: &str) -> Result<()> {
    let prefix = workspace::conda_prefix(package);
    let done = prefix.join(format!("installed-{version}"));
    if done.exists() {
        return Ok(());
    }
    if !on_path("micromamba") {
        ensure!(on_path(program), "please install {program} or micromamba, and run this again");
        return Ok(());
    }
    ui::status("Installing", format!("{package} {version} in {}", prefix.display()));
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    run(create.arg("--prefix").arg(&prefix).arg(format!("{package}={version}")))?;
    Ok(fs::write(done, "")?)
}

pub fn node(folder: &str) -> Result<()> {
    program("npm", &["nodejs", "npm"])?;
    let source = workspace::root().join(folder);
    let path = workspace::target_dir().join("node").join(folder);
    let lock = fs::read(source.join("package-lock.json"))
        .with_context(|| format!("cannot read {folder}/package-lock.json"))?;
    let done = path.join("node_modules/.installed-lock.json");
    if fs::read(&done).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }
    ui::status("Installing", format!("the Node packages of {folder}"));
    fs::create_dir_all(&path)?;
    for file in ["package.json", "package-lock.json"] {
        fs::copy(source.join(file), path.join(file))?;
    }
    run(Command::new("npm").args(["ci", "--no-audit", "--no-fund"]).current_dir(&path))?;
    Ok(fs::write(done, lock)?)
}
