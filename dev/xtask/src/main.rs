//! `cargo xtask`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use xtask::{Cli, install, lab, package, test, typecheck, ui};

#[derive(Subcommand)]
enum Task {
    #[command(flatten)]
    Lab(lab::Task),
    /// Run the tests on private servers
    Test(test::Args),
    /// Build for release and copy the extension into the server's folders
    Install,
    /// Build .deb packages and tarballs in target/package
    Package(package::Args),
    /// Check the types of the TypeScript: the forwarder and the benchmark's peer
    Typecheck,
}

fn main() -> ExitCode {
    let Cli { pg_config, task } = Cli::<Task>::parse();
    let pg_config = pg_config.as_deref();
    ui::finish(match task {
        Task::Lab(_) => lab::hand_over(),
        Task::Test(args) => test::run(pg_config, &args),
        Task::Install => install::run(pg_config),
        Task::Package(args) => package::run(pg_config, &args),
        Task::Typecheck => typecheck::run(),
    })
}
