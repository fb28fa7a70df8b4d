//! Worlds other than the usual one.

use std::path::PathBuf;

use attendrix_sandbox::command::output;
use attendrix_sandbox::{Options, Prefix, Sandbox, example};

use crate::{OrFail, World, shared};

/// Small servers, and pauses short enough that a retry or a probe comes within a test's patience. A
/// story that is about the cap, the settle delay or the wait before an erasure sets that itself.
const SETTINGS: [(&str, &str); 9] = [
    ("attendrix.push_cap", "0"),
    ("attendrix.settle_delay", "0"),
    ("attendrix.erasure_delay", "0"),
    ("shared_buffers", "32MB"),
    ("full_page_writes", "off"),
    ("jit", "off"),
    ("attendrix.max_backoff", "1s"),
    ("attendrix.max_wait", "1s"),
    ("attendrix.poll_interval", "200ms"),
];

#[derive(PartialEq, PartialOrd)]
enum Stage {
    EmptyDatabase,
    Installed,
    SetUp,
}

/// Whose tables a story is played on.
#[derive(Clone, Copy, PartialEq)]
pub enum Schema {
    Example,
    AppsOwn,
}

#[must_use]
pub struct Builder {
    options: Options,
    stage: Stage,
    cron: bool,
    example_timetable: bool,
}

impl Builder {
    pub(crate) fn new() -> Self {
        let settings = SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let options = Options { durable: false, settings, ..Options::default() };
        Self { options, stage: Stage::SetUp, cron: false, example_timetable: false }
    }

    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.options.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Leaves every setting of attendrix as a user gets it, but for the providers' addresses.
    pub fn with_defaults(mut self) -> Self {
        self.options.settings.retain(|(name, _)| !name.starts_with("attendrix."));
        self
    }

    /// The stand-ins speak HTTPS, and `attendrix.ca_file` trusts them.
    pub fn tls(mut self) -> Self {
        self.options.tls = true;
        self
    }

    /// Leaves the cron jobs active. Otherwise a tick happens only when the test calls it.
    pub fn with_cron(mut self) -> Self {
        self.cron = true;
        self
    }

    /// Loads `example/timetable.sql` before `setup()`.
    pub fn with_example_timetable(mut self) -> Self {
        self.example_timetable = true;
        self
    }

    /// The app's tables and the extension, but no call of `setup()`.
    pub fn without_setup(mut self) -> Self {
        self.stage = Stage::Installed;
        self
    }

    /// No workers and no `setup()`: what `CREATE EXTENSION` alone gives.
    pub fn not_preloaded(mut self) -> Self {
        self.options.preload = false;
        if self.stage == Stage::SetUp { self.without_setup() } else { self }
    }

    /// No tables and no extension.
    pub fn empty_database(mut self) -> Self {
        self.stage = Stage::EmptyDatabase;
        self
    }

    /// On the tables of `example/schema.sql`.
    #[track_caller]
    pub fn start(self) -> World {
        let example_timetable = self.example_timetable;
        self.start_with(|world| {
            example::create_tables(&mut world.db()).or_fail();
            if example_timetable {
                example::load_timetable(&mut world.db()).or_fail();
            }
        })
    }

    /// On the app's own tables, with enums and row security.
    #[track_caller]
    pub fn start_on_app_schema(self) -> World {
        let schema = shared("app/schema.sql");
        self.start_with(|world| run_file(world, schema))
    }

    #[track_caller]
    pub fn start_on(self, schema: Schema) -> World {
        match schema {
            Schema::Example => self.start(),
            Schema::AppsOwn => self.start_on_app_schema(),
        }
    }

    /// On the app's own tables and a real semester that begins on a Monday at least a week away.
    /// Nobody is connected yet.
    #[track_caller]
    pub fn start_on_semester(self) -> World {
        self.start_with(|world| example::load_semester(world.server.psql()).or_fail())
    }

    #[track_caller]
    fn start_with(self, create_app: impl FnOnce(&World)) -> World {
        let sandbox = Sandbox::start(&Prefix::from_env().or_fail(), &self.options).or_fail();
        let world = World::around(sandbox, self.cron);
        assert!(!self.cron || world.has_cron(), "this test needs pg_cron");
        if self.stage >= Stage::Installed {
            create_app(&world);
            world.sql("CREATE EXTENSION attendrix");
        }
        if self.stage == Stage::SetUp {
            world.setup();
        }
        world
    }
}

fn run_file(world: &World, file: PathBuf) {
    let mut psql = world.server.psql();
    psql.current_dir(file.parent().expect("a file is in a folder"));
    output(psql.arg("--file").arg(&file)).or_fail();
}
