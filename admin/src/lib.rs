//! Lag, look-ups and repairs, straight against NATS and Redis, and the server that offers them.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod control;
mod copies;
mod dead;
mod delivery;
mod erase;
mod error;
mod event;
mod find;
mod input;
mod lag;
mod lookup;
mod page;
mod prune;
mod replay;
mod search;
mod server;
mod stored;

use anyhow::Context;
use hookonce_config::Config;
use hookonce_records::{Records, Redis};
use hookonce_streams::{Stream, Streams};

pub use control::Switch;
pub use copies::Copy;
pub use dead::{DeadLetter, DeadQuery, DiscardQuery, Discarded};
pub use delivery::{Delivery, DeliveryState};
pub use erase::Erased;
pub use error::{Error, Result};
pub use event::{Event, Identity};
pub use input::Moment;
pub use lag::{DestinationLag, Lag, StreamUsage};
pub use page::Page;
pub use prune::Orphan;
pub use replay::{Replay, Replayed, Skip};
pub use search::{EventQuery, Summary};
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
        streams.get(Stream::Events).await.context(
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
