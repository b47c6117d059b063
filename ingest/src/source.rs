//! The configured sources, by the path that they are served at.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use hookonce_core::config::{Config, Name};
use hookonce_core::streams::Streams;
use hookonce_providers::Provider;
use tracing::warn;

use crate::limits::Allowance;

pub struct Source {
    pub name: Name,
    pub provider: Arc<Provider>,
    pub dedup_window: Duration,
    pub allowance: Option<Allowance>,
    max_body: u64,
}

impl Source {
    /// `max_body`, or less if NATS would not take that.
    pub fn body_limit(&self, streams: &Streams) -> u64 {
        self.max_body.min(streams.largest_body())
    }
}

pub struct Sources(HashMap<String, Source>);

impl Sources {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let mut sources = HashMap::new();
        for (name, source) in &config.sources {
            let opened = Source {
                name: name.clone(),
                provider: Arc::new(source.open(name)?),
                dedup_window: source.dedup_window(),
                allowance: source.rate_limit.map(Allowance::new),
                max_body: source.max_body(),
            };
            sources.insert(source.path(name), opened);
        }
        Ok(Self(sources))
    }

    pub fn at(&self, path: &str) -> Option<&Source> {
        self.0.get(path.trim_end_matches('/'))
    }

    pub fn warn_of_lowered_limits(&self, streams: &Streams) {
        for source in self.0.values().filter(|source| source.body_limit(streams) < source.max_body)
        {
            let limit = ByteSize(source.body_limit(streams));
            warn!(source = %source.name, "bodies over {limit} will be refused; raise max_payload in the NATS config");
        }
    }
}
