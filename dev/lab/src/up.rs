//! `cargo xtask up`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use attendrix_sandbox::Profile;
use attendrix_sandbox::example::OFFICE;
use attendrix_sandbox::wait::{PATIENCE, until};
use xtask::lab::UpArgs;
use xtask::{prepare, ui};

use crate::down;
use crate::supervisor::file;

pub fn run(pg_config: Option<&Path>, UpArgs { sandbox: args, college }: &UpArgs) -> Result<()> {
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
        .args(college.then_some("--college"))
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

    let variables = fs::read_to_string(file("env"))?;
    let address = |name: &str| {
        let line = variables.lines().find_map(|line| line.strip_prefix(&format!("export {name}=")));
        line.unwrap_or_default()
    };
    let (pages, mail) = (address("GATEWAY_URL"), address("STANDIN_URL"));
    let contents = if *college { "the example college" } else { "an empty database" };
    ui::status("Ready", format!("with {contents}; `cargo xtask down` removes it all"));
    println!("\n    . {}", file("env").display());
    if *college {
        println!(
            "\nOpen {pages} and sign in as aarav@example.edu, teacher@example.edu or {OFFICE}.\n\
             The link to sign in arrives at {mail}, as does all mail."
        );
        return Ok(());
    }
    let (app, call) = match args.hosted {
        true => (" \"$SOURCE_URL\"", "\"SELECT attendrix.follow('$SOURCE_URL')\""),
        false => ("", "'SELECT attendrix.setup()'"),
    };
    println!(
        "    psql{app} -f example/schema.sql -f example/timetable.sql\n    \
         psql -c 'CREATE EXTENSION attendrix' -c {call}\n    \
         psql -c \"INSERT INTO attendrix.office_members VALUES ('{OFFICE}')\"\n\n\
         The pages are then at {pages}. Links to sign in, mail and pushes arrive at {mail}."
    );
    if !args.hosted {
        println!(
            "For a spreadsheet in place of an app, see `attendrix --help` or `cargo xtask up --college`."
        );
    }
    Ok(())
}
