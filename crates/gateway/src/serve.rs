//! Accepting connections. `axum::serve` has no limit on their number or on slow headers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tower_http::add_extension::AddExtension;
use tracing::warn;

const MAX_HEADER_BYTES: usize = 64 * 1024;
/// Ends a connection whose client has stopped reading, which no other limit would.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: u16,
    /// Also how long an idle connection is kept.
    pub header_time: Duration,
    /// How long a request in progress may take once its connection is to close.
    pub stop_time: Duration,
}

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves until the sender of `stopping` is dropped and the open requests are answered.
pub async fn run(
    listener: TcpListener,
    router: Router,
    limits: Limits,
    mut stopping: watch::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(limits.connections.into()));
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            _ = stopping.changed() => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let served = connection(stream, peer, router.clone(), limits, stopping.clone());
                tokio::spawn(async move {
                    served.await;
                    drop(place);
                });
            }
            Err(error) => {
                // Usually out of file descriptors, which an immediate retry would not fix.
                warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    let _all_closed = places.acquire_many(limits.connections.into()).await;
}

async fn connection(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    limits: Limits,
    mut stopping: watch::Receiver<()>,
) {
    let service = TowerToHyperService::new(AddExtension::new(router, peer));
    let mut served = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.header_time)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    // A connection's error is its client's doing, and has been answered where that is possible.
    tokio::select! {
        _ = served.as_mut() => return,
        _ = stopping.changed() => {}
        () = sleep(MAX_CONNECTION_AGE) => {}
    }
    served.as_mut().graceful_shutdown();
    let _ = timeout(limits.stop_time, served).await;
}
