//! An office with a folder of sheets and an empty database.

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Output};

use attendrix_import::{College, File, Kind, Request};
use attendrix_sandbox::{Profile, command, workspace};
use attendrix_tests::{Builder, OrFail, World};
use serde_json::Value;
use tempfile::TempDir;
use uuid::Uuid;

pub const FIRST: &str = "import --timetable timetable.csv --people people.csv --holidays holidays.csv \
    --term 2040-01-09..2040-03-30 --time-zone Europe/London";
pub const AGAIN: &str = "import --timetable timetable.csv";
pub const PEOPLE: [&str; 6] = ["0101", "0102", "0103", "0104", "T1", "T2"];

pub struct Office {
    pub world: World,
    folder: TempDir,
}

impl Deref for Office {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Office {
    /// With the example's sheets.
    pub fn on(builder: Builder) -> Self {
        Self::around(builder.empty_database().start())
    }

    pub fn around(world: World) -> Self {
        let folder = tempfile::tempdir().or_fail();
        command::copy_tree(&workspace::root().join("example/college"), folder.path()).or_fail();
        Self { world, folder }
    }

    /// After the first import, with no wait for a small change or a large one.
    pub fn imported() -> Self {
        let office = Self::on(World::builder().set("attendrix.bulk_delay", "0"));
        office.run(FIRST);
        office.sql(World::STOP_CRON);
        office.wait_until_idle();
        office
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), text).or_fail();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, was: &str, now: &str) {
        let text = fs::read_to_string(self.folder().join(name)).or_fail();
        assert!(text.contains(was), "{name} has no {was}");
        self.write(name, text.replace(was, now));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.server.attendrix(Profile::Dev);
        command.args(arguments.split_whitespace()).current_dir(self.folder());
        command
    }

    /// What it prints. It must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        command::output(&mut self.command(arguments)).or_fail()
    }

    #[track_caller]
    pub fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).or_fail()
    }

    /// What it says on standard error. It must exit with 1.
    #[track_caller]
    pub fn refusal(&self, arguments: &str) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().or_fail();
        assert_eq!(status.code(), Some(1));
        String::from_utf8(stderr).or_fail()
    }

    pub fn person(&self, number: &str) -> Uuid {
        self.value_with("SELECT attendrix.id($1::text)", &[&number])
    }

    /// The bodies of each of the example's people's pushes, once no more will come.
    pub fn told(&self) -> [Vec<String>; 6] {
        self.wait_until_idle();
        PEOPLE
            .map(|one| self.pushes(self.person(one)).iter().map(|push| push.body.clone()).collect())
    }

    /// Changes with any write to the tables.
    pub fn versions(&self) -> String {
        let tables = ["college", "people", "courses", "classes", "seats", "holidays"];
        let each =
            tables.map(|table| format!("SELECT xmin::text FROM attendrix_timetable.{table}"));
        self.value(&format!(
            "SELECT string_agg(xmin, ' ' ORDER BY xmin) FROM ({}) AS written",
            each.join(" UNION ALL ")
        ))
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no \"{words}\" in:\n{text}");
}

/// What the library makes of files, without a server.
#[track_caller]
pub fn read(before: &College, files: Vec<(Kind, Vec<u8>)>, term: &str, zone: &str) -> College {
    let file = |(kind, bytes): (Kind, _)| File { kind, name: kind.to_string(), part: None, bytes };
    let request = Request {
        files: files.into_iter().map(file).collect(),
        term: term.parse().ok(),
        zone: attendrix_rules::zone::parse(zone).ok(),
        ..Request::default()
    };
    attendrix_import::plan(&request, before, chrono::Utc::now()).or_fail().college
}
