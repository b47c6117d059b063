//! Lag, look-ups and repairs, straight against NATS and Redis.
//!
//! Internal to hookonce: nothing here is a stable API.

mod lag;
mod prune;

use hookonce_core::{config::Config, streams::Streams};
use hookonce_records::{Records, Redis};

pub use lag::{DestinationLag, Lag, StreamUsage};
pub use prune::Orphan;

pub struct Admin {
    config: Config,
    streams: Streams,
    redis: Redis,
}

impl Admin {
    /// Needs NATS. Redis is reached only by what uses it.
    pub async fn connect(config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            streams: Streams::connect(config).await?,
            redis: Redis::new(&config.redis)?,
        })
    }

    fn records(&self, destination: &str) -> Records {
        Records::new(&self.redis, &self.config.namespace, destination)
    }
}
