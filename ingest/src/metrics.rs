//! Ingest's Prometheus metrics. Every label is a name from the config or a fixed word.

use std::time::Duration;

use hookonce_core::metrics::{ChangedCopies, Latencies, changed_copies, latencies};
use hookonce_streams::Stored;
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::registry::Registry;

use crate::refusal::Refusal;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Clone)]
pub struct Metrics {
    events: Family<Labels<2>, Counter>,
    refusals: Family<Labels<3>, Counter>,
    ack_duration: Latencies<Labels<1>>,
    evictions: Counter,
    pub changed_copies: ChangedCopies,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            events: Family::default(),
            refusals: Family::default(),
            ack_duration: latencies(),
            evictions: Counter::default(),
            changed_copies: changed_copies(registry),
        };
        let registry = registry.sub_registry_with_prefix("hookonce_ingest");
        registry.register(
            "events",
            "Events acknowledged, as stored or duplicate",
            metrics.events.clone(),
        );
        registry.register(
            "refusals",
            "Requests not acknowledged, by reason and status",
            metrics.refusals.clone(),
        );
        registry.register(
            "ack_duration_seconds",
            "Time from a request's headers to its 2xx",
            metrics.ack_duration.clone(),
        );
        registry.register(
            "evictions",
            "Idle or slow connections closed to admit new ones",
            metrics.evictions.clone(),
        );
        metrics
    }

    pub fn stored(&self, source: &str, stored: Stored) {
        let outcome = if stored.duplicate { "duplicate" } else { "stored" };
        self.events.get_or_create(&[("source", source.into()), ("outcome", outcome.into())]).inc();
    }

    pub fn acknowledged(&self, source: &str, took: Duration) {
        self.ack_duration.get_or_create(&[("source", source.into())]).observe(took.as_secs_f64());
    }

    pub fn evicted(&self) {
        self.evictions.inc();
    }

    pub fn refused(&self, source: &str, refusal: &Refusal) {
        let status = refusal.status().as_str().into();
        self.refusals
            .get_or_create(&[
                ("source", source.into()),
                ("reason", refusal.reason().into()),
                ("status", status),
            ])
            .inc();
    }
}
