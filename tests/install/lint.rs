//! pgspot, which looks for ways in which an extension's script can be hijacked.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use attendrix_sandbox::{Prefix, workspace};
use attendrix_tests::OrFail;

/// Whether the script is clean, and what pgspot said.
fn pgspot(script: &Path) -> (bool, String) {
    let driver = workspace::root().join("tests/install/lint.py");
    let run = Command::new("python3").arg(driver).arg(script).output().or_fail();
    (run.status.success(), String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned())
}

fn install_script(prefix: &Prefix) -> PathBuf {
    prefix.pg().extension_dir().join(format!("attendrix--{}.sql", workspace::VERSION))
}

#[test]
fn the_install_script_and_every_upgrade_script_are_clean() {
    let upgrades = fs::read_dir(workspace::root().join("sql/upgrade")).into_iter().flatten();
    let upgrades = upgrades.map(|entry| entry.or_fail().path());
    for script in upgrades.chain([install_script(&Prefix::from_env().or_fail())]) {
        let (clean, report) = pgspot(&script);
        assert!(clean, "{}:\n{report}", script.display());
    }
}

#[test]
fn a_fault_is_found_in_each_kind_of_function() {
    let prefix = Prefix::from_env().or_fail();
    let faults = [
        ("PS003", "CREATE FUNCTION attendrix.a() RETURNS int SECURITY DEFINER RETURN 1"),
        ("PS005", "CREATE FUNCTION attendrix.b() RETURNS void LANGUAGE plpgsql AS 'BEGIN END'"),
        ("PS002", "CREATE OR REPLACE FUNCTION public.c() RETURNS int BEGIN ATOMIC SELECT 1; END"),
        ("PS016", "RESET search_path; CREATE FUNCTION attendrix.d() RETURNS text RETURN upper('')"),
    ];
    let mut script = fs::read_to_string(install_script(&prefix)).or_fail();
    script.extend(faults.map(|(_, statement)| format!("\n{statement};")));
    let spoilt = prefix.root().join("spoilt.sql");
    fs::write(&spoilt, script).or_fail();

    let (clean, report) = pgspot(&spoilt);
    assert!(!clean && faults.iter().all(|(code, _)| report.contains(code)), "{report}");
}
