//! Saying what is going on, in cargo's manner.

use std::fmt::Display;
use std::process::ExitCode;

use console::style;

pub fn status(verb: &str, what: impl Display) {
    eprintln!("{:>12} {what}", style(verb).for_stderr().green().bold());
}

/// Says why a command failed, if it did.
pub fn finish(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("{} {error:#}", style("error:").for_stderr().red().bold());
    ExitCode::FAILURE
}
