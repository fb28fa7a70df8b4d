//! One test's server and stand-ins, and the checks that every test ends with.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use attendrix_sandbox::Sandbox;
use postgres::Client;
use uuid::Uuid;

use crate::{Builder, OrFail, eventually};

/// Derefs to its [`Sandbox`], for `world.server`, `world.standins` and the secrets file.
///
/// On drop it fails the test if a server process crashed or the stand-ins saw a request that no
/// correct client sends. A failed test prints the end of the server's log.
pub struct World {
    sandbox: Sandbox,
    cron: bool,
    pub(crate) session: Mutex<Option<Client>>,
    pub(crate) connected: Mutex<BTreeSet<Uuid>>,
    crash_expected: AtomicBool,
    violations_expected: AtomicBool,
}

impl World {
    pub const STOP_CRON: &str = "DO $$ BEGIN
        IF to_regclass('cron.job') IS NOT NULL THEN
            UPDATE cron.job SET active = false WHERE starts_with(jobname, 'attendrix_');
        END IF;
    END $$";

    /// The example's tables with no rows, after `setup()`.
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "starting a server is no default value")]
    pub fn new() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn around(sandbox: Sandbox, cron: bool) -> Self {
        Self {
            sandbox,
            cron,
            session: Mutex::default(),
            connected: Mutex::default(),
            crash_expected: AtomicBool::default(),
            violations_expected: AtomicBool::default(),
        }
    }

    /// Calls `attendrix.setup()`. Unless the test asked for cron, the same transaction makes the
    /// jobs inactive, so that no tick falls into the story by chance.
    #[track_caller]
    pub fn setup(&self) {
        let stop_cron = if self.cron { "" } else { Self::STOP_CRON };
        self.sql(&format!("SELECT attendrix.setup(); {stop_cron}"));
    }

    /// Whether this server has pg_cron at all.
    pub fn has_cron(&self) -> bool {
        self.server.prefix().pg().has_extension("pg_cron")
    }

    /// Changes a setting and reloads.
    #[track_caller]
    pub fn set(&self, name: &str, value: &str) {
        self.server.set(name, value).or_fail();
    }

    /// The pid of the `calendar`, `notify` or `job` worker, if it is running.
    #[track_caller]
    pub fn worker_pid(&self, name: &str) -> Option<i32> {
        self.value_with(
            "SELECT max(pid) FROM pg_stat_activity WHERE backend_type = $1",
            &[&format!("attendrix {name} worker")],
        )
    }

    /// Waits until a worker is running, and returns its pid.
    #[track_caller]
    pub fn wait_for_worker(&self, name: &str) -> i32 {
        let mut pid = None;
        eventually(&format!("the {name} worker runs"), || {
            pid = self.worker_pid(name);
            pid.is_some()
        });
        pid.expect("just seen")
    }

    /// Terminates a worker as an administrator would, and waits until that process has gone.
    #[track_caller]
    pub fn terminate_worker(&self, name: &str) {
        let pid = self.wait_for_worker(name);
        self.sql(&format!("SELECT pg_terminate_backend({pid})"));
        eventually(&format!("the {name} worker has stopped"), || {
            self.worker_pid(name) != Some(pid)
        });
    }

    pub fn server_log(&self) -> String {
        self.server.log()
    }

    /// For a test that kills a server process on purpose.
    pub fn expect_crash(&self) {
        self.crash_expected.store(true, Relaxed);
    }

    /// For a test that has wrong requests sent on purpose.
    pub fn expect_violations(&self) {
        self.violations_expected.store(true, Relaxed);
    }
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let mut problems = Vec::new();
        if !self.crash_expected.load(Relaxed) {
            problems.extend(self.server.crashes().iter().map(|line| format!("crash: {line}")));
        }
        if !self.violations_expected.load(Relaxed) {
            let violations = self.standins.violations();
            problems.extend(violations.iter().take(10).map(|why| format!("wrong request: {why}")));
        }
        let failing = std::thread::panicking();
        if failing || !problems.is_empty() {
            eprintln!("---- end of the server log ----\n{}", self.server.log_tail(50));
            eprintln!("{}", problems.join("\n"));
        }
        assert!(failing || problems.is_empty(), "{}", problems.join("\n"));
    }
}
