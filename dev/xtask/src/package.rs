//! `cargo xtask package`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use attendrix_build::command::{self, on_path, output};
use attendrix_build::programs::{self, GATEWAY, IMPORTER};
use attendrix_build::workspace::{self, VERSION};
use attendrix_build::{PgConfig, Profile, pgmq};
use tempfile::TempDir;

use crate::{prepare, system, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The Maintainer field of the .deb packages
    #[arg(long, default_value = "attendrix")]
    maintainer: String,
}

/// A tree of files as they lie below `/`, and what Debian wants to know about it.
struct Package {
    name: String,
    version: &'static str,
    description: &'static str,
    tree: TempDir,
    /// Compiled files, from which the libraries to depend on are found.
    binaries: Vec<PathBuf>,
    depends: Vec<String>,
    recommends: Vec<String>,
}

pub fn run(pg_config: Option<&Path>, args: &Args) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    system::ensure("Debian's packaging tools", &["dpkg-dev"])?;
    let out = workspace::target_dir().join("package");
    fs::create_dir_all(&out)?;

    prepare::programs(Profile::Release)?;
    for package in [attendrix(&pg)?, gateway()?, importer()?, pgmq(&pg)?] {
        output(Command::new("chmod").args(["-R", "u+w,go=rX"]).arg(package.tree.path()))?;
        ui::status("Packaged", package.tarball(&out)?.display());
        if on_path("dpkg-deb") {
            ui::status("Packaged", package.deb(&args.maintainer, &out)?.display());
        } else {
            ui::status("Skipped", format!("the .deb of {}, for lack of dpkg-deb", package.name));
        }
    }
    Ok(())
}

fn attendrix(pg: &PgConfig) -> Result<Package> {
    let mut package = Package {
        name: format!("postgresql-{}-attendrix", pg.major),
        version: VERSION,
        description: "keeps students' calendars and phones in step with a database",
        tree: tempfile::tempdir()?,
        binaries: Vec::new(),
        depends: vec![format!("postgresql-{}", pg.major)],
        // Not dependencies, because a server may have them from elsewhere, as Supabase's does.
        recommends: ["pgmq", "cron"].map(|name| format!("postgresql-{}-{name}", pg.major)).into(),
    };
    let files = prepare::build(pg, Profile::Release)?.lay_down(&pg.under(package.tree.path()))?;
    package
        .binaries
        .extend(files.into_iter().filter(|file| file.extension() == Some("so".as_ref())));

    // Not in /usr/share/doc, which container images tell dpkg to leave empty.
    let manual = package.tree.path().join("usr/share").join(&package.name);
    for folder in ["deploy", "docs", "example"] {
        command::copy_tree(&workspace::root().join(folder), &manual.join(folder))?;
    }
    package.add(
        &workspace::root().join("CHANGELOG.md"),
        &format!("usr/share/{}/CHANGELOG.md", package.name),
    )?;
    Ok(package)
}

/// Apart, because it may run on a machine without Postgres, and because the extension's packages
/// for two major versions must fit side by side for `pg_upgrade`.
fn program(name: &str, description: &'static str) -> Result<Package> {
    let mut package = Package {
        name: name.to_owned(),
        version: VERSION,
        description,
        tree: tempfile::tempdir()?,
        binaries: Vec::new(),
        depends: Vec::new(),
        recommends: Vec::new(),
    };
    let built = programs::path(name, Profile::Release);
    package.binaries.push(package.add(&built, &format!("usr/bin/{name}"))?);
    Ok(package)
}

fn importer() -> Result<Package> {
    program(IMPORTER, "imports a college's timetable from its spreadsheets into attendrix")
}

fn gateway() -> Result<Package> {
    let about = "serves the app's Google Calendar routes and calendar feeds for attendrix";
    let package = program(GATEWAY, about)?;
    // The environment file is only a pattern: in /etc, unpacking a tarball would overwrite secrets.
    for (file, folder) in [
        ("attendrix-gateway.service", "usr/lib/systemd/system"),
        ("gateway.env", "usr/share/attendrix-gateway"),
        ("alerts.yml", "usr/share/attendrix-gateway"),
    ] {
        package.add(&workspace::root().join("deploy").join(file), &format!("{folder}/{file}"))?;
    }
    Ok(package)
}

fn pgmq(pg: &PgConfig) -> Result<Package> {
    let package = Package {
        name: format!("postgresql-{}-pgmq", pg.major),
        version: pgmq::PACKAGED.version,
        description: "PGMQ, a message queue in PostgreSQL, for servers that lack it",
        tree: tempfile::tempdir()?,
        binaries: Vec::new(),
        depends: vec![format!("postgresql-{}", pg.major)],
        recommends: Vec::new(),
    };
    pgmq::PACKAGED.extension()?.lay_down(&pg.under(package.tree.path()))?;
    package
        .add(&pgmq::PACKAGED.licence()?, &format!("usr/share/doc/{}/copyright", package.name))?;
    Ok(package)
}

impl Package {
    fn add(&self, file: &Path, place: &str) -> Result<PathBuf> {
        let place = self.tree.path().join(place);
        fs::create_dir_all(place.parent().context("a file needs a folder")?)?;
        fs::copy(file, &place).with_context(|| format!("cannot copy {}", file.display()))?;
        Ok(place)
    }

    /// Holds files only, so that unpacking it at `/` changes no existing folder's owner or mode.
    fn tarball(&self, out: &Path) -> Result<PathBuf> {
        let machine = if self.binaries.is_empty() { "all" } else { std::env::consts::ARCH };
        let path = out.join(format!("{}-{}-{machine}.tar.gz", self.name, self.version));
        let files = output(Command::new("find").args([".", "-type", "f"]).current_dir(&self.tree))?;
        let mut tar = Command::new("tar");
        tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--file"]).arg(&path);
        output(tar.args(files.lines()).current_dir(&self.tree))?;
        Ok(path)
    }

    fn deb(&self, maintainer: &str, out: &Path) -> Result<PathBuf> {
        let Self { name, version, description, .. } = self;
        let mut depends = self.depends.clone();
        let mut architecture = "all".to_owned();
        if !self.binaries.is_empty() {
            architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
            depends.push(self.shared_libraries()?);
        }
        let mut control = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\n\
             Maintainer: {maintainer}\nSection: database\nPriority: optional\n\
             Depends: {}\nDescription: {description}\n",
            depends.join(", ")
        );
        if !self.recommends.is_empty() {
            control += &format!("Recommends: {}\n", self.recommends.join(", "));
        }
        let folder = self.tree.path().join("DEBIAN");
        fs::create_dir(&folder)?;
        fs::write(folder.join("control"), control)?;
        output(Command::new("chmod").args(["-R", "go=rX"]).arg(&folder))?;

        let path = out.join(format!("{name}_{version}_{architecture}.deb"));
        let mut build = Command::new("dpkg-deb");
        output(build.args(["--root-owner-group", "--build"]).arg(self.tree.path()).arg(&path))?;
        Ok(path)
    }

    /// Such as `libc6 (>= 2.34)`, so that apt refuses a system that the binaries would not load on.
    fn shared_libraries(&self) -> Result<String> {
        // dpkg-shlibdeps runs only in what looks like a source package.
        let source = tempfile::tempdir()?;
        fs::create_dir(source.path().join("debian"))?;
        fs::write(source.path().join("debian/control"), "")?;
        let mut find = Command::new("dpkg-shlibdeps");
        let line = output(find.arg("-O").args(&self.binaries).current_dir(&source))?;
        Ok(line.trim_start_matches("shlibs:Depends=").to_owned())
    }
}
