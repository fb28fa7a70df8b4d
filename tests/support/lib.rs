//! What the tests share: a [`World`] of one's own, and the app's words for acting on it.
//!
//! ```ignore
//! let world = World::new();
//! let algebra = world.add_course("Algebra");
//! let asha = world.add_student("Asha Nair", &[&algebra]);
//! let class = world.add_class(&algebra, 90);
//! world.connect_google(asha);
//! world.cancel_class(class);
//! world.wait_until_idle();
//! assert_eq!(world.pushes(asha)[0].data["type"], "class_cancelled");
//! world.assert_calendars_match_timetable();
//! ```
//!
//! Every helper panics on failure, and points at the line of the test that called it.

mod builder;
mod clock;
mod observe;
mod sql;
mod story;
mod world;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

pub use attendrix_sandbox::{Server, Shutdown, command, oracle};
use attendrix_sandbox::{wait, workspace};
pub use builder::Builder;
pub use clock::zone_where_it_is;
pub use sql::SqlError;
pub use story::{BATCH, Course, SEMESTER};
pub use world::World;

/// Waits until a condition holds. `what` completes the sentence "waiting until …".
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_within(wait::PATIENCE, what, holds);
}

#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    wait::until(what, limit, || Ok(holds())).or_fail();
}

/// A path in the folder `shared` beside the checkout, which holds data that is not ours to ship.
/// If it is absent, says that the test was skipped; the test should then return.
pub fn shared(path: &str) -> Option<PathBuf> {
    let full = workspace::root().join("../shared").join(path);
    if !full.exists() {
        skip(&format!("../shared/{path} is absent"));
        return None;
    }
    Some(full)
}

/// Says that this test was skipped, past the harness's capture of `eprintln!`.
pub fn skip(why: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {why}\n", thread.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).or_fail();
}

/// `unwrap` with the error's causes in words, which the `Debug` of a Postgres error buries.
pub trait OrFail<T> {
    fn or_fail(self) -> T;
}

impl<T, E: Into<anyhow::Error>> OrFail<T> for Result<T, E> {
    #[track_caller]
    fn or_fail(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{:#}", error.into()),
        }
    }
}
