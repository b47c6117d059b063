//! A source, ready to verify and route.

use std::sync::Arc;
use std::time::Duration;

use hookonce_core::values::{Glob, List, Name};
use hookonce_providers::Provider;

use crate::{Config, Rate};

pub struct SourcePlan {
    pub name: Name,
    /// Without a final slash or `/*`.
    pub path: String,
    /// Whether it is served under `path` too.
    pub takes_suffix: bool,
    pub provider: Arc<Provider>,
    pub dedup_window: Duration,
    pub max_body: u64,
    pub rate_limit: Option<Rate>,
    /// Those that name this source, each with its `types`.
    destinations: Vec<(Name, Option<List<Glob>>)>,
}

impl SourcePlan {
    pub fn compile(config: &Config, name: &Name) -> anyhow::Result<Self> {
        let source = config.source(name)?.1;
        let destinations = (config.destinations.iter())
            .filter(|(_, destination)| destination.sources.contains(name))
            .map(|(name, destination)| (name.clone(), destination.types.clone()));
        Ok(Self {
            name: name.clone(),
            path: source.base_path(name),
            takes_suffix: source.path_prefix().is_some(),
            provider: source.open(name)?.into(),
            dedup_window: source.dedup_window(),
            max_body: source.max_body(),
            rate_limit: source.rate_limit,
            destinations: destinations.collect(),
        })
    }

    pub fn destinations(&self) -> impl Iterator<Item = &Name> {
        self.destinations.iter().map(|(name, _)| name)
    }

    /// The destinations that get an event of this type.
    pub fn route(&self, event_type: Option<&str>, action: Option<&str>) -> Vec<Name> {
        let all = self.destinations.iter();
        let wanting = all.filter(|(_, types)| crate::file::takes_type(types, event_type, action));
        wanting.map(|(name, _)| name.clone()).collect()
    }
}
