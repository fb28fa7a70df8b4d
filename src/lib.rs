//! attendrix keeps students' calendars and phones in step with a Postgres database.
//!
//! This crate is the thin layer between Postgres and the crates that know nothing of it. Its SQL
//! objects, those written in Rust too, are declared in `sql/`.

mod app;
mod calendar;
mod credentials;
mod datum;
mod db;
mod error;
mod functions;
mod jobs;
mod jsonb;
mod push;
mod record;
mod role;
mod scheduled;
mod settings;
mod source;
mod timetable;
mod worker;
mod zone;

use pgrx::prelude::*;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    let preloading = worker::shared::preloading();
    settings::define(preloading);
    if preloading {
        worker::shared::request();
        worker::launcher::register();
    }
}
