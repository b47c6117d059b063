//! `hookonce admin`: the API, the dashboard and the lag metrics.

mod access;
mod api;
mod dashboard;
mod extract;
mod metrics;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::anyhow;
use axum::response::Response;
use axum::{Router, middleware, routing::get};
use hookonce_config::Config;
use hookonce_core::problem::Problem;
use hookonce_records::Redis;
use hookonce_service::monitor::Readiness;
use hookonce_streams::{NATS, Streams};
use http::{HeaderValue, StatusCode, header};
use tokio::{net::TcpListener, sync::Semaphore, time::sleep};
use tokio_util::sync::CancellationToken;

pub use self::access::{Role, Tokens};
use crate::{Admin, Result};

/// For requests under way at SIGTERM. Every operation is safe to cut off.
const DRAIN: Duration = Duration::from_secs(5);
/// API requests at a time, as each may scan a stream or hold a body.
const MAX_REQUESTS: usize = 64;

type Shared = Arc<Server>;

struct Server {
    tokens: Tokens,
    admin: OnceLock<Admin>,
    requests: Semaphore,
}

impl Server {
    fn admin(&self) -> Result<&Admin> {
        let connected = self.admin.get().filter(|admin| admin.streams.is_connected());
        Ok(connected.ok_or_else(|| anyhow!("NATS is away; start it, or see the log for why"))?)
    }
}

/// Serves until `stop`. It answers at once, with 503 until NATS is there. Redis may stay away.
pub async fn serve(
    config: &Config,
    tokens: Tokens,
    listener: TcpListener,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let redis = Redis::new(&config.redis.url, config.redis.ca.as_ref())?;
    let readiness = Readiness::new(&[NATS]);
    let requests = Semaphore::new(MAX_REQUESTS);
    let server = Arc::new(Server { tokens, admin: OnceLock::new(), requests });
    let routes = Router::new()
        .merge(api::routes(&server)?)
        .route("/metrics", get(metrics::scrape))
        .with_state(server.clone())
        .merge(dashboard::routes())
        .merge(readiness.routes())
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "/openapi.json lists this route's methods")
        })
        .layer(middleware::map_response(harden));

    let connect = async {
        let streams = Streams::open(config, &readiness).await?;
        let admin = server.admin.get_or_init(|| Admin::new(config, streams, redis));
        match admin.streams.reconcile(config, &readiness).await {}
    };
    let serving =
        axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::select! {
        served = serving => Ok(served?),
        failed = connect => failed,
        () = async { stop.cancelled().await; sleep(DRAIN).await } => Ok(()),
    }
}

/// Answers hold other people's text. A browser may not run, frame, guess at or keep any of it.
async fn harden(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
        connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
        require-trusted-types-for 'script'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
