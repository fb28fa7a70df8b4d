//! Saying what is going on, in cargo's manner.

use std::fmt::Display;

use console::style;

pub fn status(verb: &str, what: impl Display) {
    eprintln!("{:>12} {what}", style(verb).for_stderr().green().bold());
}

pub fn error(error: &anyhow::Error) {
    eprintln!("{} {error:#}", style("error:").for_stderr().red().bold());
}
