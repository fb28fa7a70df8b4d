//! The commands of `cargo xtask` that run a sandbox.

mod bench;
mod chaos;
mod demo;
mod down;
mod supervisor;
mod up;

use std::process::ExitCode;

use clap::Parser;
use xtask::lab::Task;
use xtask::{Cli, ui};

fn main() -> ExitCode {
    let Cli { pg_config, task } = Cli::<Task>::parse();
    let pg_config = pg_config.as_deref();
    ui::finish(match task {
        Task::Demo(args) => demo::run(pg_config, &args),
        Task::Up(args) => up::run(pg_config, &args),
        Task::Down => down::run(),
        Task::Bench(args) => bench::run(pg_config, &args),
        Task::Chaos(args) => chaos::run(pg_config, &args),
        Task::Supervise(args) => supervisor::run(pg_config, &args),
    })
}
