//! Builds the extension and runs it in throwaway servers, beside the stand-ins.
//!
//! [`Extension::build`] gives the files, a [`Prefix`] is a private copy of a Postgres installation
//! with those files in it, and a [`Sandbox`] is one [`Server`] of that prefix whose providers are
//! all stand-ins. Nothing here writes to a system folder or touches an existing cluster.

mod account;
pub mod command;
pub mod example;
mod extension;
mod gateway;
pub mod oracle;
mod pg_config;
pub mod pgmq;
mod prefix;
pub mod queues;
mod relocate;
mod sandbox;
mod server;
pub mod wait;
pub mod workspace;

pub use extension::{Extension, Profile};
pub use gateway::Gateway;
pub use pg_config::PgConfig;
pub use prefix::Prefix;
pub use sandbox::{Options, Sandbox};
pub use server::{DATABASE, HOST, SUPERUSER, Server, Shutdown};
