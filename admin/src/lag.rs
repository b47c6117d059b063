//! How far behind each destination is.

use serde::Serialize;

use crate::Admin;

#[derive(Debug, Serialize)]
pub struct Lag {
    pub destinations: Vec<DestinationLag>,
    pub stream: StreamUsage,
}

#[derive(Debug, Serialize)]
pub struct DestinationLag {
    pub name: String,
    pub queued: u64,
    pub retrying: u64,
    pub dead: u64,
    /// It has a consumer, but the config no longer names it.
    pub orphaned: bool,
}

#[derive(Debug, Serialize)]
pub struct StreamUsage {
    pub messages: u64,
    pub bytes: u64,
    pub max_bytes: i64,
}

impl Admin {
    pub async fn lag(&self) -> anyhow::Result<Lag> {
        let backlog = self.streams.backlog().await?;
        let destinations = backlog.destinations.into_iter().map(|(name, owed)| DestinationLag {
            orphaned: !self.config.destinations.contains_key(name.as_str()),
            name,
            queued: owed.queued,
            retrying: owed.retrying,
            dead: owed.dead,
        });
        let (state, config) = (backlog.events.state, backlog.events.config);
        Ok(Lag {
            destinations: destinations.collect(),
            stream: StreamUsage {
                messages: state.messages,
                bytes: state.bytes,
                max_bytes: config.max_bytes,
            },
        })
    }
}
