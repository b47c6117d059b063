//! The three JetStream streams, which alone hold the work that is owed.

mod backlog;
mod connect;
mod consumers;
mod group_commit;
mod message;
mod provision;
mod publish;
mod scan;
mod server;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use async_nats::jetstream::{self, consumer};
use futures_util::TryStreamExt;

pub use backlog::{Backlog, Owed};
pub use consumers::{first_unfinished, sources_of};
pub use message::{Envelope, Letter, Message, Origin, Unreadable};
pub use publish::{PublishError, Stored};
pub use server::is_held_by;

use crate::config::Name;
use crate::id::EventId;

/// The name under which NATS is reported to [`Readiness`](crate::monitor::Readiness).
pub const NATS: &str = "NATS";

/// Begins the name of a short-lived consumer that is owed nothing. No destination's name can.
const PASSING: char = '~';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Every event as it arrived: a subject per source, a consumer per destination.
    Events,
    /// Copies that wait for another attempt: a subject and a consumer per destination.
    Retries,
    /// Dead letters: a subject per destination and event.
    Dead,
}

impl Stream {
    pub const ALL: [Self; 3] = [Self::Events, Self::Retries, Self::Dead];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Retries => "retries",
            Self::Dead => "dead",
        }
    }
}

/// A connection to the streams of one namespace.
#[derive(Clone)]
pub struct Streams {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    namespace: Name,
    group_commit: Option<group_commit::GroupCommit>,
    seen: Arc<Seen>,
}

/// What upkeep last saw of the streams.
#[derive(Default)]
struct Seen {
    /// A stream could drop what it confirms.
    is_leaky: AtomicBool,
    /// Events is on a lone server that stores a batch whole or not at all.
    can_batch: AtomicBool,
}

impl Streams {
    pub fn client(&self) -> &async_nats::Client {
        &self.client
    }

    pub fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    pub fn name(&self, stream: Stream) -> String {
        format!("{}-{}", self.namespace, stream.as_str())
    }

    /// `rest` is a source for Events and a destination for Retries.
    pub fn subject(&self, stream: Stream, rest: &str) -> String {
        format!("{}.{}.{rest}", self.namespace, stream.as_str())
    }

    pub fn letter_subject(&self, destination: &str, id: EventId) -> String {
        self.subject(Stream::Dead, &format!("{destination}.{id}"))
    }

    /// The largest body that the server takes, with its envelope.
    pub fn largest_body(&self) -> u64 {
        self.client.max_payload().saturating_sub(message::ENVELOPE_ROOM) as u64
    }

    /// The stream with its present state.
    pub async fn get(&self, stream: Stream) -> anyhow::Result<jetstream::stream::Stream> {
        let name = self.name(stream);
        self.jetstream.get_stream(&name).await.with_context(|| format!("cannot read stream {name}"))
    }

    /// The stream, without asking the server about it.
    pub async fn handle(&self, stream: Stream) -> anyhow::Result<jetstream::stream::Stream<()>> {
        Ok(self.jetstream.get_stream_no_info(self.name(stream)).await?)
    }

    /// Every consumer on the server, named in the config or not.
    pub async fn consumers(&self, stream: Stream) -> anyhow::Result<Vec<consumer::Info>> {
        // By name, because a cluster's list quietly leaves out consumers that have no leader.
        let stream = self.handle(stream).await?;
        let mut consumers = Vec::new();
        for name in stream.consumer_names().try_collect::<Vec<_>>().await? {
            if !name.starts_with(PASSING) {
                let info = stream.consumer_info(&name).await;
                consumers.push(info.with_context(|| format!("cannot read consumer {name}"))?);
            }
        }
        Ok(consumers)
    }
}
