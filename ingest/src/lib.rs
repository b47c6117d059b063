//! Verifies webhooks and stores them in NATS JetStream. A 2xx from here means stored.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod certificates;
mod limits;
mod metrics;
mod receive;
mod refusal;
mod server;
mod source;
mod store;
mod verifier;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hookonce_config::Config;
use hookonce_service::monitor;
use hookonce_service::monitor::Readiness;
use hookonce_service::process::listen;
use hookonce_streams::{NATS, Streams};
use prometheus_client::registry::Registry;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::limits::Memory;
use crate::metrics::Metrics;
use crate::source::Sources;
use crate::verifier::Verifier;

/// For requests under way at SIGTERM. One that is cut off gets no 2xx, so its sender tries again.
const DRAIN: Duration = Duration::from_secs(10);

struct Ingest {
    config: Config,
    sources: Sources,
    /// Set once every destination has its consumer.
    streams: OnceLock<Streams>,
    duplicates: OnceLock<store::Duplicates>,
    verifier: Verifier,
    memory: Memory,
    metrics: Metrics,
}

/// Serves until `stop`. It listens at once, and answers 503 until NATS is there.
pub async fn serve(config: &Config, stop: CancellationToken) -> anyhow::Result<()> {
    let mut registry = Registry::default();
    let readiness = Readiness::new(&[NATS]);
    let ingest = Arc::new(Ingest {
        config: config.clone(),
        sources: Sources::open(config)?,
        streams: OnceLock::new(),
        duplicates: OnceLock::new(),
        verifier: Verifier::new()?,
        memory: Memory::default(),
        metrics: Metrics::new(&mut registry),
    });
    let _monitor = monitor::serve(config.ingest.monitor, &readiness, registry).await?;
    let routes = readiness
        .routes()
        .fallback_service(axum::routing::any(receive::receive).with_state(ingest.clone()));
    let listener = listen("ingest", config.ingest.listen).await?;

    let connect = async {
        let streams = Streams::open(config, &readiness).await?;
        ingest.sources.warn_of_lowered_limits(&streams);
        match ingest.streams.get_or_init(|| streams).reconcile(config, &readiness).await {}
    };
    tokio::select! {
        () = server::serve(listener, routes, &ingest.metrics, &stop) => Ok(()),
        failed = connect => failed,
        () = async { stop.cancelled().await; sleep(DRAIN).await } => Ok(()),
    }
}
