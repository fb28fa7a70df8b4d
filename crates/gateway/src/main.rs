//! The HTTP front of attendrix. It keeps no state, and reaches the database only through a few
//! SQL functions, so that nothing from the internet is parsed inside Postgres.

mod database;
mod feeds;
mod ical;
mod keys;
mod landing;
mod limits;
mod options;
mod pages;
mod paths;
mod published;
mod refusal;
mod routes;
mod secrets;
mod serve;
mod state;
mod tokens;
mod turns;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::options::Options;
use crate::state::Gateway;

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    // The level is fixed: below it, the database driver logs each statement's parameters.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
    match run(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<()> {
    let gateway = Arc::new(Gateway::new(options)?);
    let options = &gateway.options;

    // Handlers first, so that whoever sees the port open may already send a signal.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(reload_keys(signal(SignalKind::hangup())?, gateway.clone()));
    tokio::spawn(follow_keys(gateway.clone()));

    let (stop, stopping) = watch::channel(());
    let mut servers = tokio::task::JoinSet::new();
    let limits = serve::Limits {
        connections: options.max_connections.get(),
        header_time: options.timeout,
        stop_time: options.timeout + options.connect_wait,
    };
    if let Some(address) = options.metrics_listen {
        let listener = serve::bind(address).await?;
        info!("serving metrics on {}", listener.local_addr()?);
        servers.spawn(serve::run(listener, routes::metrics(&gateway), limits, stopping.clone()));
    }
    let listener = serve::bind(options.listen).await?;
    info!("listening on {}", listener.local_addr()?);
    servers.spawn(serve::run(listener, routes::public(&gateway), limits, stopping));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("stopping once the open requests are answered");
    drop(stop);
    servers.join_all().await;
    Ok(())
}

async fn follow_keys(gateway: Arc<Gateway>) {
    if let Some(published) = &gateway.tokens.published {
        published.follow(&gateway.options).await;
    }
}

async fn reload_keys(mut hangup: Signal, gateway: Arc<Gateway>) {
    while hangup.recv().await.is_some() {
        match gateway.tokens.reload(&gateway.options) {
            Ok(()) => info!("reloaded the JWT keys"),
            Err(error) => warn!("keeping the old JWT keys: {error:#}"),
        }
    }
}
