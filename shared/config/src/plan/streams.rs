//! What the config asks of JetStream.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hookonce_core::values::Name;

use crate::Config;

pub struct StreamsPlan {
    pub replicas: usize,
    pub max_bytes: u64,
    /// The least that the namespace keeps. Another process may have asked for more.
    pub retention: Duration,
    pub lease: Duration,
    /// Each destination with its sources.
    pub consumers: BTreeMap<Name, BTreeSet<Name>>,
}

impl StreamsPlan {
    pub fn compile(config: &Config) -> Self {
        let consumers = (config.destinations.iter()).map(|(name, destination)| {
            (name.clone(), destination.sources.iter().cloned().collect())
        });
        Self {
            replicas: config.nats.replicas,
            max_bytes: config.nats.max_bytes.as_u64(),
            retention: *config.nats.retention,
            lease: *config.worker.lease,
            consumers: consumers.collect(),
        }
    }
}
