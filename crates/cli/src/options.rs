//! The command line.

use std::path::PathBuf;

use attendrix_import::{DateOrder, Dial, Encoding, Mapping, Term};
use attendrix_rules::zone::{self, Zone};
use chrono::{NaiveDate, Weekday};
use clap::{Args, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  attendrix template sheets
  attendrix import --timetable week.xlsx --people people.csv \\
      --term 2027-01-04..2027-04-23 --time-zone Europe/London --dry-run
  attendrix import --timetable week.xlsx
  attendrix feeds > feeds.csv
  attendrix doctor";

const IMPORT_EXAMPLES: &str = "\
Any file may be left out of a later import, and the term, zone and columns are remembered.
An import is all or nothing, and exits 0 only if it was, or would be, applied.

Examples:
  The first time:
    attendrix import --timetable week.xlsx --people people.csv --holidays holidays.csv \\
        --term 2027-01-04..2027-04-23 --time-zone Europe/London
  What would a new copy change, and what would students hear?
    attendrix import --timetable week.xlsx --dry-run
  One sheet of a workbook, with a heading of its own:
    attendrix import --timetable 'week.xlsx#Spring' --column room=Saal
  From cron:
    attendrix import --quiet --timetable https://calendar.example.edu/classes.ics";

/// Keeps students' calendars and phones in step with a college's spreadsheet.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Options {
    /// Where to connect, as psql takes it [default: by PGHOST, PGDATABASE and the like]
    #[arg(long, global = true, value_name = "URL", display_order = 100)]
    pub database_url: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the coming classes, and who takes them, those of these files
    #[command(after_help = IMPORT_EXAMPLES)]
    Import(Box<Import>),
    /// Write example sheets to fill in
    Template {
        /// No file in it is written over
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Give each person who has none a private calendar address, and print those as CSV
    Feeds {
        /// The gateway's address from outside [default: attendrix.public_url]
        #[arg(long, value_name = "URL")]
        public_url: Option<String>,
        /// Only this person, whose old address then stops working; may be repeated
        #[arg(long, value_name = "ID_OR_EMAIL")]
        renew: Vec<String>,
    },
    /// Check all that can silently stop the work; exits 1 if a check finds an error
    Doctor {
        /// Print the checks for a script
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Import {
    /// A list of classes, FET's export or a calendar
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub timetable: Vec<String>,
    /// Id, name, email, and optionally role and groups
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub people: Vec<String>,
    /// Id or email, course, and optionally group; without it, people go by their groups
    #[arg(long, alias = "enrollments", value_name = "FILE", help_heading = FILES)]
    pub enrolments: Vec<String>,
    /// Name, and date or from and to; or a calendar
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub holidays: Vec<String>,
    /// Period, start and end, for a timetable that names periods
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    pub periods: Vec<String>,

    /// The term's first and last day, as in 2027-01-04..2027-04-23
    #[arg(long, value_name = "FIRST..LAST")]
    pub term: Option<Term>,
    /// The college's zone, such as Europe/London
    #[arg(long, alias = "timezone", value_name = "ZONE", value_parser = time_zone)]
    pub time_zone: Option<Zone>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Accept what looks like a mistake, such as an empty file or a loss of over a quarter
    #[arg(long)]
    pub force: bool,
    /// Correct the calendars, and send no message
    #[arg(long)]
    pub no_announce: bool,
    /// Print the whole of each list
    #[arg(long)]
    pub all: bool,
    /// Print the report, or the errors, for a script
    #[arg(long)]
    pub json: bool,
    /// Print only errors
    #[arg(long, conflicts_with_all = ["json", "dry_run"])]
    pub quiet: bool,

    /// What a column is, as in room=Saal, people.group=Form or ignore=Status; may be repeated
    #[arg(long, value_name = "FIELD=HEADING", help_heading = DOUBTS)]
    pub column: Vec<Mapping>,
    /// Whether 03/04/2027 has the day or the month first
    #[arg(long, value_name = "dmy|mdy", value_parser = date_order, help_heading = DOUBTS)]
    pub date_order: Option<DateOrder>,
    /// Whether 2:00 is in the afternoon (12) or the night (24)
    #[arg(long, value_name = "12|24", value_parser = dial, help_heading = DOUBTS)]
    pub clock: Option<Dial>,
    /// The day that a 1 means, where days are numbers
    #[arg(long, value_name = "DAY", value_parser = weekday, help_heading = DOUBTS)]
    pub first_day: Option<Weekday>,
    /// A day of week 1, if that is not the term's first week
    #[arg(long, value_name = "DATE", value_parser = date, help_heading = DOUBTS)]
    pub week_one: Option<NaiveDate>,
    /// Of CSV files, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = DOUBTS)]
    pub encoding: Option<&'static Encoding>,
}

const FILES: &str = "Files (CSV, TSV, XLSX, XLS, ODS or iCalendar; a path, FILE#SHEET or an address; may be repeated)";
const DOUBTS: &str = "What a file may leave open";

fn time_zone(name: &str) -> Result<Zone, &'static str> {
    zone::parse(name).map_err(|_| zone::HINT)
}

fn date_order(word: &str) -> Result<DateOrder, &'static str> {
    match &*word.to_lowercase() {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("expected dmy or mdy"),
    }
}

fn dial(word: &str) -> Result<Dial, &'static str> {
    match word {
        "12" => Ok(Dial::Twelve),
        "24" => Ok(Dial::TwentyFour),
        _ => Err("expected 12 or 24"),
    }
}

fn weekday(word: &str) -> Result<Weekday, &'static str> {
    word.parse().map_err(|_| "expected a day such as mon or sunday")
}

fn date(text: &str) -> Result<NaiveDate, &'static str> {
    let term = format!("{text}..{text}").parse::<Term>();
    term.map(|term| term.first).map_err(|_| "expected a date such as 2026-09-07")
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(name.as_bytes()).ok_or("expected a name such as utf-8 or windows-1252")
}
