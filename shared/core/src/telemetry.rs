//! Logs.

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
    _ = tracing_subscriber::registry().with(layer.with_filter(filter())).try_init();
}

/// `RUST_LOG`, or else `info`.
pub fn filter() -> EnvFilter {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    // The client libraries log payloads and credentials at their lower levels.
    EnvFilter::new(format!("async_nats=off,tokio_postgres=off,{wanted}"))
}
