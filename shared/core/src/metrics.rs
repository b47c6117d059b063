//! Prometheus metrics that more than one kind of process has.

use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use prometheus_client::registry::Registry;

/// By source. Ingest meets those that come within JetStream's duplicate window, and workers the rest.
pub type ChangedCopies = Family<[(&'static str, String); 1], Counter>;

pub fn changed_copies(registry: &mut Registry) -> ChangedCopies {
    let family = Family::default();
    let help = "Copies with a known id and another body, which do not run";
    registry.register("hookonce_changed_copies", help, family.clone());
    family
}

/// Histograms of seconds, one for each set of labels.
pub type Latencies<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

pub fn latencies<Labels: Clone + Eq + std::hash::Hash>() -> Latencies<Labels> {
    const BUCKETS: [f64; 16] = [
        0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10., 30., 300., 3600.,
        86400.,
    ];
    Family::new_with_constructor(|| Histogram::new(BUCKETS))
}
