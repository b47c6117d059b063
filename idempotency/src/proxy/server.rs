//! The proxy's HTTP port.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::{body::Body, extract::Request, response::Response};
use futures_util::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

/// Later ones are closed at once.
const MAX_CONNECTIONS: usize = 10_000;
/// The wait for a request's headers. Above load balancers' usual 60 s of keep-alive, so that none
/// sends a request as we close.
const IDLE: Duration = Duration::from_secs(75);

/// A connection's place among [`MAX_CONNECTIONS`], which a WebSocket takes with it.
#[derive(Clone)]
pub struct Place {
    _permit: Arc<OwnedSemaphorePermit>,
}

/// Accepts until `stop`. The connections that it gives end once they have answered.
pub async fn accept<F>(
    listener: TcpListener,
    answer: impl Fn(Request, IpAddr) -> F + Clone + Send + 'static,
    stop: &CancellationToken,
) -> TaskTracker
where
    F: Future<Output = Response> + Send + 'static,
{
    let (connections, room) = (TaskTracker::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (socket, client) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(%error, "cannot accept a connection; check the limit on open files");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Ok(place) = room.clone().try_acquire_owned() else {
            warn!("closed a connection, as {MAX_CONNECTIONS} are open; run more proxies");
            continue;
        };
        _ = socket.set_nodelay(true);
        let (answer, stop) = (answer.clone(), stop.clone());
        let place = Place { _permit: Arc::new(place) };
        let service = service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(place.clone());
            answer(request.map(Body::new), client.ip()).map(Ok::<_, Infallible>)
        });
        let connection = http.serve_connection(TokioIo::new(socket), service).with_upgrades();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        });
    }
    connections.close();
    connections
}
