//! The program `attendrix`, by which a college with only a spreadsheet needs no SQL.

mod database;
mod doctor;
mod feeds;
mod fetch;
mod import;
mod options;
mod progress;
mod show;
mod template;

use std::io::Write;
use std::process::ExitCode;

use attendrix_import::{Problem, Refusal};
use clap::Parser;

use crate::options::{Command, Options};

/// A reader that has gone away, as `head` does, changes nothing about what was done.
fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
}

fn main() -> ExitCode {
    let Options { database_url, command } = Options::parse();
    let url = database_url.as_deref();
    let result = match &command {
        Command::Import(options) => import::run(url, options),
        Command::Template { folder } => template::write(folder),
        Command::Feeds { public_url, renew } => feeds::run(url, public_url.as_deref(), renew),
        Command::Doctor { json } => doctor::run(url, *json),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let is_refusal = error.is::<Refusal>();
    let refusal = (error.downcast::<Refusal>())
        .unwrap_or_else(|error| Problem::new(format!("{error:#}")).into());
    let _ = write!(std::io::stderr(), "{refusal}");
    if is_refusal {
        let _ = writeln!(std::io::stderr(), "Nothing was changed.");
    }
    if matches!(&command, Command::Import(options) if options.json) {
        let Refusal { problems, unlisted } = refusal;
        let json = serde_json::json!({"ok": false, "errors": problems, "more_errors": unlisted});
        print(&format!("{json:#}"));
    }
    ExitCode::FAILURE
}
