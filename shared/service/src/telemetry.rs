//! Sets up logs and traces.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs to standard error, unless the embedding program already has a subscriber.
pub fn init(format: LogFormat) {
    let layer = fmt::layer().with_writer(stderr).with_target(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let traces = crate::traces::layer();

    let mut layers = vec![layer.with_filter(filter()).boxed()];
    let traces = traces.map(|traces| layers.extend(traces));
    _ = tracing_subscriber::registry().with(layers).try_init();
    if let Err(error) = traces {
        tracing::warn!("traces are off; check the OTEL_* variables: {error:#}");
    }
}

/// `RUST_LOG`, or else `info`.
fn filter() -> EnvFilter {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    // The client libraries log payloads and credentials at their lower levels.
    EnvFilter::new(format!("async_nats=off,tokio_postgres=off,{wanted}"))
}
