//! Runs the extension in throwaway servers, beside the stand-ins.
//!
//! A [`Sandbox`] is one [`Server`] of a [`Prefix`], whose providers are all stand-ins. Nothing here
//! writes to a system folder or touches an existing cluster.

pub mod believer;
mod cable;
mod daemon;
pub mod example;
mod forwarder;
mod gateway;
pub mod oracle;
mod pooler;
pub mod queues;
mod reach;
mod sandbox;
mod server;
pub mod source;
mod visitor;
pub mod wait;

pub use attendrix_build::{
    DATABASE, Extension, PgConfig, Prefix, Profile, SUPERUSER, command, pgmq, programs, script,
    workspace,
};
pub use cable::Cable;
pub use forwarder::Forwarder;
pub use gateway::Gateway;
pub use pooler::Pooler;
pub use reach::CHANNELS;
pub use sandbox::{Options, Sandbox};
pub use server::{HOST, Server, Shutdown};
pub use source::Source;
pub use visitor::{Page, Visitor};
