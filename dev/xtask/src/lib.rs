//! The project's commands, and what they share with those in `dev/lab`.

pub mod install;
pub mod lab;
pub mod package;
pub mod peer;
pub mod prepare;
mod system;
pub mod test;
mod tools;
pub mod typecheck;
pub mod ui;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Builds, tries, tests and installs attendrix")]
pub struct Cli<Task: Subcommand> {
    /// The server to build for [default: the pg_config on PATH, installed if there is none]
    #[arg(long, global = true, value_name = "PATH")]
    pub pg_config: Option<PathBuf>,
    #[command(subcommand)]
    pub task: Task,
}
