//! The project's commands.

mod bench;
mod chaos;
mod demo;
mod down;
mod install;
mod package;
mod prepare;
mod supervisor;
mod system;
mod test;
mod tools;
mod ui;
mod up;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Builds, tries, tests and installs attendrix")]
struct Cli {
    /// The server to build for [default: the pg_config on PATH, installed if there is none]
    #[arg(long, global = true, value_name = "PATH")]
    pg_config: Option<PathBuf>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Change classes on a private server, and watch calendars and phones follow
    Demo(prepare::Build),
    /// Run the tests on private servers
    Test(test::Args),
    /// Start a private server and the stand-ins in the background, replacing any earlier ones
    Up(prepare::Build),
    /// Stop and remove what `up` started
    Down,
    /// Build for release and copy the extension into the server's folders
    Install,
    /// Build .deb packages and tarballs in target/package
    Package(package::Args),
    /// Measure speed beside graphile-worker, and write target/bench.json
    Bench(bench::Args),
    /// Edit a timetable while workers, server and providers fail, and check what students got
    Chaos(chaos::Args),
    /// Check the types of the benchmark's TypeScript
    Typecheck,
    /// The background process of `up`
    #[command(hide = true)]
    Supervise,
}

fn main() -> ExitCode {
    let Cli { pg_config, task } = Cli::parse();
    let pg_config = pg_config.as_deref();
    let result = match task {
        Task::Demo(build) => demo::run(pg_config, &build),
        Task::Test(args) => test::run(pg_config, &args),
        Task::Up(build) => up::run(pg_config, &build),
        Task::Down => down::run(),
        Task::Install => install::run(pg_config),
        Task::Package(args) => package::run(pg_config, &args),
        Task::Bench(args) => bench::run(pg_config, &args),
        Task::Chaos(args) => chaos::run(pg_config, &args),
        Task::Typecheck => bench::typecheck_peer(),
        Task::Supervise => supervisor::run(pg_config),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui::error(&error);
            ExitCode::FAILURE
        }
    }
}
