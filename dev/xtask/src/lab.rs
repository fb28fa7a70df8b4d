//! The commands that run a sandbox. They are in another program, `dev/lab`, so that no other command
//! compiles the stand-ins. Their arguments are here, so that `--help` and a typo need no build.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use attendrix_build::{Profile, command, workspace};
use clap::{Subcommand, ValueEnum};

use crate::{prepare, ui};

const PROGRAM: &str = "attendrix-lab";

#[derive(Subcommand)]
pub enum Task {
    /// Change classes on a private server, and watch calendars and phones follow
    Demo(SandboxArgs),
    /// Start a private server and the stand-ins in the background, replacing any earlier ones
    Up(UpArgs),
    /// Stop and remove what `up` started
    Down,
    /// Measure speed beside graphile-worker, and write target/bench.json
    Bench(BenchArgs),
    /// Edit a timetable while workers, server and providers fail, and check what students got
    Chaos(ChaosArgs),
    /// The background process of `up`
    #[command(hide = true)]
    Supervise(UpArgs),
}

#[derive(clap::Args)]
pub struct SandboxArgs {
    #[command(flatten)]
    pub build: prepare::Build,
    /// With a second server that plays hosted Postgres, for the first to follow
    #[arg(long)]
    pub hosted: bool,
}

#[derive(clap::Args)]
pub struct UpArgs {
    #[command(flatten)]
    pub sandbox: SandboxArgs,
    /// With the example college imported for a term that began this week, to try the pages
    #[arg(long, conflicts_with = "hosted")]
    pub college: bool,
}

#[derive(clap::Args)]
pub struct BenchArgs {
    /// The parts to run [default: all but soak]
    pub parts: Vec<Part>,
    /// Rounds of each measure
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=20))]
    pub rounds: u32,
    /// Students of the semester whose first sync is timed, each round
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=1449))]
    pub sync_students: u32,
    /// Try the measures on the debug build, whose times mean little; writes no file
    #[arg(long)]
    pub debug: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    Rate,
    WebPush,
    Inbox,
    Import,
    Pages,
    Latency,
    /// A companion beside a university's database; it takes half an hour
    Hosted,
    Slots,
    Broadcast,
    University,
    Deletion,
    Digests,
    FirstSync,
    FirstWeek,
    WriteCost,
    AppFailures,
    Growth,
    Idle,
    Soak,
}

#[derive(clap::Args)]
pub struct ChaosArgs {
    #[command(flatten)]
    pub build: prepare::Build,
    /// Chooses the edits and the faults; their timing still differs from run to run
    #[arg(long)]
    pub seed: u64,
    /// Go on until this many faults have fired. Two students connect a calendar for each
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u32).range(1..))]
    pub faults: u32,
    /// Keep the app's tables on a second server, which fails too, and so does the way to it
    #[arg(long)]
    pub hosted: bool,
    /// Use the example timetable even if the semester is at hand
    #[arg(long)]
    pub example: bool,
    /// SQL to run after setup(), such as your own views of attendrix_app
    #[arg(long, value_name = "FILE")]
    pub after_setup: Option<PathBuf>,
}

/// Builds the other program and becomes it, with the same arguments.
pub fn hand_over() -> Result<()> {
    ui::status("Building", "the sandbox and the stand-ins, which takes minutes the first time");
    command::run(workspace::cargo().args(["build", "--package", PROGRAM]))?;
    let program = workspace::target_dir().join(Profile::Dev.folder()).join(PROGRAM);
    let failure = Command::new(&program).args(env::args_os().skip(1)).exec();
    Err(failure).with_context(|| format!("cannot run {}", program.display()))
}
