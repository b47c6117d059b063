//! The configured sources, by the path that they are served at.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use hookonce_config::Config;
use hookonce_core::values::Name;
use hookonce_providers::Provider;
use hookonce_streams::Streams;
use tracing::warn;

use crate::limits::RateLimiter;

pub struct Source {
    pub name: Name,
    pub provider: Arc<Provider>,
    pub dedup_window: Duration,
    pub rate_limiter: Option<RateLimiter>,
    max_body: u64,
}

impl Source {
    /// `max_body`, or less if NATS would not take that.
    pub fn body_limit(&self, streams: &Streams) -> u64 {
        self.max_body.min(streams.largest_body())
    }
}

pub struct Sources {
    exact: HashMap<String, Source>,
    /// By the path before their `/*`, longest first.
    prefixed: Vec<(String, Source)>,
}

impl Sources {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let mut sources = Self { exact: HashMap::new(), prefixed: Vec::new() };
        for (name, source) in &config.sources {
            let opened = Source {
                name: name.clone(),
                provider: Arc::new(source.open(name)?),
                dedup_window: source.dedup_window(),
                rate_limiter: source.rate_limit.map(RateLimiter::new),
                max_body: source.max_body(),
            };
            if let Some(warning) = opened.provider.warning() {
                warn!("sources.{name}: {warning}");
            }
            match source.path_prefix() {
                Some(prefix) => sources.prefixed.push((prefix.to_owned(), opened)),
                None => _ = sources.exact.insert(source.path(name), opened),
            }
        }
        sources.prefixed.sort_by_key(|(prefix, _)| Reverse(prefix.len()));
        config.dead_routes().iter().for_each(|route| warn!("{}", route.text));
        Ok(sources)
    }

    /// The source, and what its `*` matched if that is anything.
    pub fn at<'p>(&self, path: &'p str) -> Option<(&Source, Option<&'p str>)> {
        let path = path.trim_end_matches('/');
        if let Some(source) = self.exact.get(path) {
            return Some((source, None));
        }
        self.prefixed.iter().find_map(|(prefix, source)| match path.strip_prefix(prefix)? {
            "" => Some((source, None)),
            rest => Some((source, Some(rest.strip_prefix('/')?))),
        })
    }

    pub fn warn_of_lowered_limits(&self, streams: &Streams) {
        let all = self.exact.values().chain(self.prefixed.iter().map(|(_, source)| source));
        for source in all.filter(|source| source.body_limit(streams) < source.max_body) {
            let limit = ByteSize(source.body_limit(streams));
            warn!(source = %source.name, "bodies over {limit} will be refused; raise max_payload in the NATS config");
        }
    }
}
