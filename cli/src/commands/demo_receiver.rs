//! `hookonce demo-receiver`, which stands in for the user's application in the Compose stack.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use bytes::Bytes;
use hookonce_core::text::printable;
use hookonce_service::process::{listen, stop_signal};
use http::HeaderMap;
use tokio::time::sleep;

/// Above the largest event that NATS can hold.
const MAX_BODY: usize = 32 << 20;

#[derive(clap::Args)]
pub struct DemoReceiver {
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// How long each event takes
    #[arg(long, default_value_t = 0)]
    milliseconds: u64,
}

impl DemoReceiver {
    pub async fn run(self) -> anyhow::Result<()> {
        let work = Duration::from_millis(self.milliseconds);
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/hooks", post(move |headers, body| handle(work, headers, body)))
            .layer(DefaultBodyLimit::max(MAX_BODY));
        let stop = stop_signal()?;
        let server = axum::serve(listen("the demo receiver", self.listen).await?, routes);
        Ok(server.with_graceful_shutdown(stop.cancelled_owned()).await?)
    }
}

/// Prints nothing if the worker hangs up first, like a transaction that is rolled back.
async fn handle(work: Duration, headers: HeaderMap, body: Bytes) {
    sleep(work).await;
    let [id, attempt, event_type] =
        ["hookonce-event-id", "hookonce-attempt", "hookonce-event-type"]
            .map(|name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("-"));
    let line = format!("handled {id} attempt={attempt} bytes={} type={event_type}", body.len());
    println!("{}", printable(&line));
}
