//! The public HTTP port.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;
use tracing::{debug, warn};

use crate::limits::{Connection, Connections};
use crate::metrics::Metrics;

const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD: usize = 64 * 1024;
const FIRST_HEAD: Duration = Duration::from_secs(10);
/// Above load balancers' usual 60 s, so that none sends a request as we close.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const LINGER: Duration = Duration::from_secs(10);
const LINGER_PAUSE: Duration = Duration::from_millis(500);

/// Serves until `stop`, and then until the requests under way are answered.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    metrics: &Metrics,
    stop: &CancellationToken,
) {
    allow_enough_files();
    let mut connections = Connections::new(MAX_CONNECTIONS);
    let tasks = TaskTracker::new();
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let connection = connections.admit().await;
                    let (routes, metrics, stop) = (routes.clone(), metrics.clone(), stop.clone());
                    tasks.spawn(async move {
                        let served = converse(socket, &connection, routes, stop);
                        if connection.evicted.run_until_cancelled(served).await.is_none() {
                            metrics.evicted();
                        }
                    });
                }
                Err(error) => {
                    warn!(%error, "cannot accept a connection; check the limit on open files");
                    connections.evict_slowest();
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    stop.run_until_cancelled(accept).await;
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

async fn converse(
    mut socket: TcpStream,
    connection: &Arc<Connection>,
    routes: Router,
    stop: CancellationToken,
) {
    _ = socket.set_nodelay(true);
    let heard = CancellationToken::new();
    let service = service_fn(|mut request: http::Request<_>| {
        heard.cancel();
        let (routes, connection) = (routes.clone(), connection.clone());
        request.extensions_mut().insert(connection.clone());
        async move {
            let response = routes.oneshot(request).await;
            connection.wait_for_sender();
            response
        }
    });
    {
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(KEEP_ALIVE)
                .max_header_size(MAX_HEAD)
                .max_buf_size(MAX_HEAD)
                // A sender that hangs up after a whole request may never send it again.
                .half_close(true)
                .serve_connection(TokioIo::new(&mut socket), service)
        );
        let ended = tokio::select! {
            ended = http.as_mut() => ended,
            Err(_) = timeout(FIRST_HEAD, heard.cancelled()) => return,
            () = stop.cancelled() => {
                http.as_mut().graceful_shutdown();
                http.await
            }
        };
        match ended {
            Err(error) if error.is_parse_too_large() => {
                warn!("refused: a request's line and headers are over 64 KiB or 100 fields");
            }
            Err(error) => debug!(%error, "connection ended"),
            Ok(()) => {}
        }
    }
    _ = timeout(LINGER, linger(socket)).await;
}

/// Discards what is still coming. Closing with it unread would reset the connection, and a sender
/// that is still uploading would never see why it was refused.
async fn linger(mut socket: TcpStream) {
    _ = socket.shutdown().await;
    let mut discarded = vec![0; 16 * 1024];
    while let Ok(Ok(1..)) = timeout(LINGER_PAUSE, socket.read(&mut discarded)).await {}
}

/// The usual soft limit of 1,024 would let senders take the descriptor that NATS needs to reconnect.
fn allow_enough_files() {
    let wanted = 4 * MAX_CONNECTIONS as u64;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
