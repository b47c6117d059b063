//! Verifies webhooks and stores them in NATS JetStream. A 2xx from here means stored.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod accept;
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

use hookonce_config::{Config, StreamsPlan};
use hookonce_service::monitor;
use hookonce_service::monitor::Readiness;
use hookonce_service::process::listen;
use hookonce_service::reload::{Origin, Process, Reloader};
use hookonce_streams::{NATS, Streams};
use parking_lot::RwLock;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::limits::Memory;
use crate::metrics::Metrics;
use crate::source::Sources;
use crate::verifier::Verifier;

/// For requests under way at SIGTERM. One that is cut off gets no 2xx, so its sender tries again.
const DRAIN: Duration = Duration::from_secs(10);

struct Ingest {
    /// A request keeps the ones that it began with.
    sources: RwLock<Arc<Sources>>,
    /// Set once every destination has its consumer.
    streams: OnceLock<Streams>,
    duplicates: OnceLock<store::Duplicates>,
    verifier: Verifier,
    memory: Memory,
    metrics: Metrics,
}

/// Serves until `stop`. It listens at once, and answers 503 until NATS is there.
pub async fn serve(origin: Origin, stop: CancellationToken) -> anyhow::Result<()> {
    let mut reloader = Reloader::start(origin, Process::Ingest)?;
    let (config, mut registry) = (reloader.config(), reloader.failed().registry());
    let readiness = Readiness::new(&[NATS]);
    let ingest = Arc::new(Ingest {
        sources: RwLock::new(Sources::compile(&config, None)?.into()),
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

    tokio::select! {
        () = server::serve(listener, routes, &ingest.metrics, &stop) => Ok(()),
        failed = ingest.follow(&mut reloader, &readiness) => failed,
        () = async { stop.cancelled().await; sleep(DRAIN).await } => Ok(()),
    }
}

impl Ingest {
    /// Connects, and then keeps the streams and the sources in step with the config.
    async fn follow(&self, reloader: &mut Reloader, readiness: &Readiness) -> anyhow::Result<()> {
        let streams = loop {
            let config = reloader.config();
            tokio::select! {
                opened = Streams::open(&config, readiness) => break opened?,
                next = reloader.next() => self.reload(next, reloader).await,
            }
        };
        self.sources.read().warn_of_lowered_limits(&streams);
        let streams = self.streams.get_or_init(|| streams);
        let reloads = async {
            loop {
                self.reload(reloader.next().await, reloader).await;
            }
        };
        match tokio::select! { never = streams.reconcile(readiness) => never, never = reloads => never } {}
    }

    async fn reload(&self, config: Config, reloader: &mut Reloader) {
        let apply = async {
            let sources = Sources::compile(&config, Some(&self.sources.read()))?;
            // First, so that no event is routed to a consumer that would pass over it.
            if let Some(streams) = self.streams.get() {
                streams.adopt(StreamsPlan::compile(&config)).await?;
                sources.warn_of_lowered_limits(streams);
            }
            sources.log_changes(&self.sources.read());
            *self.sources.write() = sources.into();
            Ok(())
        };
        let applied = apply.await;
        reloader.finish(config, applied);
    }
}
