//! `cargo xtask up`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use attendrix_sandbox::Profile;
use attendrix_sandbox::wait::{PATIENCE, until};
use xtask::lab::SandboxArgs;
use xtask::{prepare, ui};

use crate::down;
use crate::supervisor::file;

pub fn run(pg_config: Option<&Path>, args: &SandboxArgs) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    // The supervisor takes this build from where it is kept.
    args.build.extension(&pg)?;
    prepare::programs(Profile::Dev)?;
    down::remove()?;

    ui::status(
        "Starting",
        format!("a private PostgreSQL {}, the gateway and the stand-ins", pg.major),
    );
    // None of our own streams, or whoever reads them through a pipe would wait until `down`.
    let log = File::create(file("log"))?;
    let mut supervisor = Command::new(std::env::current_exe()?)
        .args(["supervise", "--pg-config"])
        .arg(pg_config.unwrap_or(Path::new("pg_config")))
        .args(args.hosted.then_some("--hosted"))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    until("the sandbox is ready", 2 * PATIENCE, || {
        if supervisor.try_wait()?.is_some() {
            bail!("the sandbox did not start:\n{}", fs::read_to_string(file("log"))?.trim_end());
        }
        Ok(file("env").exists())
    })?;

    ui::status("Ready", "with an empty database; `cargo xtask down` removes it all");
    let (app, call) = match args.hosted {
        true => (" \"$SOURCE_URL\"", "\"SELECT attendrix.follow('$SOURCE_URL')\""),
        false => ("", "'SELECT attendrix.setup()'"),
    };
    println!(
        "\n    . {}\n    psql{app} -f example/schema.sql -f example/timetable.sql\n    \
         psql -c 'CREATE EXTENSION attendrix' -c {call}",
        file("env").display()
    );
    if !args.hosted {
        println!("\nOr, in place of those two, import a spreadsheet: see `attendrix --help`.");
    }
    Ok(())
}
