//! The systemd unit and its environment file.

use std::fs;
use std::process::{Command, Stdio};

use attendrix_sandbox::command::output;
use attendrix_sandbox::{Gateway, workspace};
use attendrix_tests::{OrFail, eventually};

fn deployed(name: &str) -> String {
    fs::read_to_string(workspace::root().join("deploy").join(name)).or_fail()
}

/// Whether `systemd-analyze` passes this unit, and all that it says.
fn analyse(unit: &str, arguments: &[&str]) -> (bool, String) {
    let folder = tempfile::tempdir().or_fail();
    let path = folder.path().join("attendrix-gateway.service");
    let program = Gateway::program().display().to_string();
    fs::write(&path, unit.replace("/usr/bin/attendrix-gateway", &program)).or_fail();
    let said = Command::new("systemd-analyze").args(arguments).arg(path).output().or_fail();
    (said.status.success(), String::from_utf8([said.stdout, said.stderr].concat()).or_fail())
}

#[test]
fn systemd_accepts_the_unit_and_rates_it_as_confined() {
    let unit = deployed("attendrix-gateway.service");
    // It only warns of a setting that it ignores, and may also speak of the machine's own units.
    let (passed, said) = analyse(&unit, &["verify"]);
    assert!(passed && !said.contains("attendrix-gateway"), "{said}");
    let (_, said) = analyse(&unit.replace("ProtectHome", "ProtectHouse"), &["verify"]);
    assert!(said.contains("attendrix-gateway") && said.contains("ProtectHouse"), "{said}");

    let (passed, said) = analyse(&unit, &["security", "--offline=true", "--threshold=20"]);
    assert!(passed, "{said}");
}

#[test]
fn the_gateway_starts_from_the_environment_file_once_it_is_filled_in() {
    let file = deployed("gateway.env");
    let lines = file.lines().map(|line| line.trim_start_matches('#'));
    let lines = lines.filter(|line| line.starts_with("GATEWAY_"));
    let help = output(Command::new(Gateway::program()).arg("--help")).or_fail();
    let mut gateway = Command::new(Gateway::program());
    gateway.env_clear();
    for (name, value) in lines.map(|line| line.split_once('=').unwrap()) {
        assert!(help.contains(name), "{name} is no variable of the gateway's");
        gateway.env(name, value.trim_matches('\''));
    }
    // Only the addresses change, to ones that lead nowhere but to this test.
    let keys = crate::support::Canned::answering("200 OK", r#"{"keys": []}"#);
    gateway.env("GATEWAY_JWKS_URL", &keys.url);
    gateway.env("GATEWAY_DATABASE_URL", "host=/nonexistent user=gateway");
    gateway.envs(["GATEWAY_LISTEN", "GATEWAY_METRICS_LISTEN"].map(|name| (name, "127.0.0.1:0")));

    let log = tempfile::NamedTempFile::new().or_fail();
    let mut process = gateway.stdin(Stdio::null()).stderr(log.reopen().or_fail()).spawn().or_fail();
    let said = || fs::read_to_string(&log).or_fail();
    eventually("it listens or stops", || {
        said().contains("listening on") || process.try_wait().or_fail().is_some()
    });
    process.kill().and_then(|()| process.wait()).or_fail();
    assert!(said().contains("listening on"), "{}", said());
}
