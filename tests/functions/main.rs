//! The SQL functions, each against its contract, after a plain `CREATE EXTENSION`.

mod anyone;
mod backoff;
mod event_id;
mod grouping;
mod leases;
mod local_times;
mod quiet_hours;
mod rendering;
mod run_locks;

use attendrix_tests::World;

/// An empty database on a server that has not preloaded the library.
fn plain() -> World {
    let world = World::builder().empty_database().not_preloaded().start();
    world.sql("CREATE EXTENSION attendrix");
    world
}
