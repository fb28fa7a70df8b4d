//! Builds the extension, and lays it down in a Postgres installation or a copy of one.
//!
//! [`Extension::build`] gives the files, and a [`Prefix`] is a private copy of an installation with
//! those files in it. `cargo xtask` waits for this crate to compile, so it has few dependencies.

mod account;
pub mod command;
mod extension;
mod pg_config;
pub mod pgmq;
mod prefix;
pub mod programs;
mod relocate;
pub mod script;
pub mod workspace;

pub use account::Account;
pub use extension::{Extension, Profile};
pub use pg_config::PgConfig;
pub use prefix::{DATABASE, Prefix, SUPERUSER};
