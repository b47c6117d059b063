//! Lag, look-ups and repairs, straight against NATS and Redis, and the server that offers them.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod error;
mod input;
mod queries;
mod repairs;
mod server;

use anyhow::Context;
use hookonce_config::Config;
use hookonce_records::{Records, Redis};
use hookonce_streams::{Stream, Streams};

pub use error::{Error, Result};
pub use input::Moment;
pub use queries::copies::Copy;
pub use queries::delivery::{Delivery, DeliveryState};
pub use queries::event::{Event, Identity};
pub use queries::lag::{DestinationLag, Lag, StreamUsage};
pub use queries::page::Page;
pub use queries::search::{EventQuery, Summary};
pub use repairs::control::Switch;
pub use repairs::dead::{DeadLetter, DeadQuery, DiscardQuery, Discarded};
pub use repairs::erase::Erased;
pub use repairs::prune::Orphan;
pub use repairs::replay::{Replay, Replayed, Skip};
pub use repairs::retention::RetentionChange;
pub use server::{Role, Tokens, serve};

pub struct Admin {
    config: Config,
    streams: Streams,
    redis: Redis,
}

impl Admin {
    /// Needs NATS. Redis is reached only by what uses it.
    pub async fn connect(config: &Config) -> anyhow::Result<Self> {
        let redis = Redis::new(&config.redis.url, config.redis.ca.as_ref())?;
        let streams = Streams::connect(config).await?;
        streams.usage(Stream::Events).await.context(
            "found no events; check `namespace` and [nats] in the config, or start ingest or a worker",
        )?;
        Ok(Self::new(config, streams, redis))
    }

    fn new(config: &Config, streams: Streams, redis: Redis) -> Self {
        Self { config: config.clone(), streams, redis }
    }

    fn records(&self, destination: &str) -> Records {
        Records::new(&self.redis, &self.config.namespace, destination)
    }
}
