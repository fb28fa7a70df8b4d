//! `cargo xtask test`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use attendrix_build::workspace::{self, cargo};
use attendrix_build::{PgConfig, Prefix, pgmq};

use crate::{prepare, tools, ui};

const BLACK_BOX: &str = "attendrix-tests";
/// Each test has a server and its workers, so a test for each core would starve them.
const AT_ONCE: &str = "3";
const LACKS: &str = "ATTENDRIX_LACKS";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    build: prepare::Build,
    /// The pg_config of a later version of PostgreSQL, which `--test pg_upgrade` needs
    #[arg(long, value_name = "PG_CONFIG")]
    upgrade_to: Option<PathBuf>,
    /// Passed to `cargo test`, such as `--test push quiet_hours`; put them last
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CARGO TEST ARGS")]
    rest: Vec<String>,
}

pub fn run(pg_config: Option<&Path>, args: &Args) -> Result<()> {
    let packages = values_of(&args.rest, &["-p", "--package"]);
    let targets = values_of(&args.rest, &["--test"]);
    let is_folder = |name: &&str| workspace::root().join("tests").join(name).is_dir();

    let mut tests = cargo();
    tests.args(["test", "--no-fail-fast"]);
    if packages.is_empty() {
        if !targets.is_empty() && targets.iter().all(is_folder) {
            tests.args(["--package", BLACK_BOX]);
        } else {
            tests.args(["--workspace", "--exclude", "attendrix_ext"]);
        }
    }
    // clap takes a leading `--` for itself, but it was meant for cargo.
    if env::args().rev().nth(args.rest.len()).is_some_and(|word| word == "--") {
        tests.arg("--");
    }
    tests.args(&args.rest);
    if env::var_os("RUST_TEST_THREADS").is_none() {
        tests.env("RUST_TEST_THREADS", AT_ONCE);
    }

    let needs_server = (packages.is_empty() || packages.contains(&BLACK_BOX))
        && (targets.is_empty() || targets.iter().any(is_folder));
    let _prefixes = if needs_server {
        let pg = prepare::server(pg_config)?;
        tools::provide(&pg, |folder| targets.is_empty() || targets.contains(&folder), &mut tests)?;
        let prefix = prepare::stage(&pg, &args.build.extension(&pg)?)?;
        for release in [pgmq::OLDEST, pgmq::NEWEST] {
            release.install_script()?.lay_down(prefix.pg())?;
        }
        pgmq::old_install_script()?.lay_down(prefix.pg())?;
        prefix.export(&mut tests);
        let newer = args.upgrade_to.as_deref().map(|to| stage_newer(&prefix, to, &args.build));
        let newer = newer.transpose()?;
        newer.iter().for_each(|newer| newer.export_as_newer(&mut tests));
        declare_lacks(prefix.pg(), &mut tests);
        Some((prefix, newer))
    } else {
        None
    };
    ui::status("Testing", "once the tests are compiled");
    ensure!(tests.status()?.success(), "the tests failed");
    Ok(())
}

fn stage_newer(older: &Prefix, pg_config: &Path, build: &prepare::Build) -> Result<Prefix> {
    let pg = prepare::server(Some(pg_config))?;
    let (from, to) = (older.pg().major, pg.major);
    ensure!(to > from, "--upgrade-to needs a version later than {from}, and this is {to}");
    // pg_upgrade refuses a database with an extension that the new server lacks.
    if older.pg().has_extension("pg_cron") && !pg.has_extension("pg_cron") {
        fs::remove_file(older.pg().extension_dir().join("pg_cron.control"))?;
    }
    prepare::stage(&pg, &build.extension(&pg)?)
}

/// Tells `tests/build.rs` what this machine lacks, so that the tests that need it show as ignored.
fn declare_lacks(pg: &PgConfig, tests: &mut Command) {
    let needs = [
        ("pg_cron", pg.has_extension("pg_cron")),
        ("plpgsql_check", pg.has_extension("plpgsql_check")),
        ("outside_data", workspace::outside_data().is_dir()),
    ];
    let lacks: Vec<&str> = needs.iter().filter(|(_, met)| !met).map(|(need, _)| *need).collect();
    // Unset, as it is for clippy, since a change of its value compiles the tests again.
    if lacks.is_empty() {
        tests.env_remove(LACKS);
    } else {
        ui::status("Ignoring", format!("the tests that need {}", lacks.join(" or ")));
        tests.env(LACKS, lacks.join(" "));
    }
}

/// The values given to one of cargo's options, as `--name value` or `--name=value`.
fn values_of<'a>(words: &'a [String], names: &[&str]) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut words = words.iter().map(String::as_str).take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value),
            None if names.contains(&word) => values.extend(words.next()),
            _ => {}
        }
    }
    values
}
