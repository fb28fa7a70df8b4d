//! The background process that holds the stand-ins and the server between `up` and `down`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use attendrix_sandbox::{
    Extension, Gateway, Options, PgConfig, Prefix, Profile, Sandbox, Source, example, workspace,
};
use chrono::{Utc, Weekday};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM};
use xtask::lab::UpArgs;

/// What `down` needs to know.
#[derive(Deserialize, Serialize)]
pub struct Record {
    pub pid: i32,
    pub prefix: PathBuf,
}

/// `env` for the user, `json` for the [`Record`], `log` for the supervisor's output, and `lock`.
pub fn file(extension: &str) -> PathBuf {
    workspace::target_dir().join("sandbox").with_extension(extension)
}

/// Told by a lock that the supervisor holds for life, since a recorded pid may have been reused.
pub fn is_running() -> Result<bool> {
    match File::create(file("lock"))?.try_lock() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub fn run(pg_config: Option<&Path>, args: &UpArgs) -> Result<()> {
    // Leaves the terminal's session, so that neither Ctrl-C nor a hang-up there reaches us.
    nix::unistd::setsid()?;
    let lock = File::create(file("lock"))?;
    lock.try_lock().context("a sandbox is running already")?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }

    let pg = PgConfig::load(pg_config)?;
    let prefix = Prefix::stage(&pg, &Extension::last_built(&pg, Profile::Dev)?)?;
    let record = Record { pid: std::process::id().cast_signed(), prefix: prefix.root().to_owned() };
    fs::write(file("json"), serde_json::to_vec(&record)?)?;
    let sandbox = Sandbox::start(&prefix, &Options::default())?;
    let gateway = Gateway::start(&sandbox.server, &["--pages"])?;
    sandbox.deliver_reports(&gateway)?;

    let source = args.sandbox.hosted.then(|| Source::start(&prefix, true)).transpose()?;
    source.iter().try_for_each(Source::allow_replication)?;
    if args.college {
        sandbox.server.set("attendrix.channels", "webpush, email")?;
        let monday = Utc::now().date_naive().week(Weekday::Mon).first_day();
        example::import_college(
            &sandbox.server,
            &workspace::root().join("example/college"),
            monday,
        )?;
    }

    let mut variables = sandbox.server.client_env().to_vec();
    variables.push(("STANDIN_URL", sandbox.standins.url().to_owned()));
    variables.push(("SERVER_LOG", sandbox.server.log_path().display().to_string()));
    variables.push(("GATEWAY_URL", gateway.url().to_owned()));
    variables.push(("GATEWAY_LOG", gateway.log_path().display().to_string()));
    variables.push(("JWT_SECRET", gateway.jwt_secret().to_owned()));
    if let Some(source) = &source {
        variables.push(("SOURCE_URL", source.url()));
        variables.push(("SOURCE_LOG", source.server.log_path().display().to_string()));
    }
    publish(&variables)?;

    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

/// The file's arrival tells `up` that all is ready, so it appears whole.
fn publish(variables: &[(&str, String)]) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/:._-".contains(c);
    let line = |(name, value): &(&str, String)| match value.chars().all(plain) {
        true => format!("export {name}={value}\n"),
        false => format!("export {name}='{}'\n", value.replace('\'', r"'\''")),
    };
    // So that `attendrix` is a command.
    let programs = workspace::target_dir().join(Profile::Dev.folder()).display().to_string();
    let path = format!("{}:\"$PATH\"\n", line(&("PATH", programs)).trim_end());
    fs::write(file("draft"), variables.iter().map(line).collect::<String>() + &path)?;
    Ok(fs::rename(file("draft"), file("env"))?)
}
