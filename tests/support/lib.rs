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
mod http;
mod mail_server;
pub mod manual;
mod observe;
pub mod schema;
mod sql;
mod story;
mod world;

use std::path::PathBuf;
use std::time::Duration;

pub use attendrix_sandbox::{Server, Shutdown, command, oracle};
use attendrix_sandbox::{wait, workspace};
pub use builder::{Builder, Schema};
pub use clock::zone_where_it_is;
pub use http::request;
pub use mail_server::MailServer;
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

/// A path in the data that is not ours to ship. A test that calls this is marked
/// `#[cfg_attr(lacks = "outside_data", ignore = "…")]`.
#[track_caller]
pub fn shared(path: &str) -> PathBuf {
    let full = workspace::outside_data().join(path);
    assert!(full.exists(), "{} is absent", full.display());
    full
}

/// Makes two tests of a `fn(Schema)`: one on the example's tables, and one on the app's own.
#[macro_export]
macro_rules! on_both_schemas {
    ($story:ident) => {
        mod $story {
            #[test]
            fn on_the_example() {
                super::$story($crate::Schema::Example);
            }

            #[test]
            #[cfg_attr(lacks = "outside_data", ignore = "needs the app's own schema")]
            fn on_the_apps_own() {
                super::$story($crate::Schema::AppsOwn);
            }
        }
    };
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
