//! The JetStream streams, which alone hold unfinished work. No other crate speaks to NATS.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod backlog;
mod connect;
mod consumers;
mod copies;
mod group_commit;
mod message;
mod provision;
mod publish;
mod scan;
mod server;
mod stopped;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::{self, consumer, message::StreamMessage, stream::RawMessageErrorKind};
use futures_util::TryStreamExt;
use tokio::sync::Semaphore;

pub use backlog::{Backlog, DestinationBacklog};
pub use consumers::{first_unfinished, sources_of, subjects_of};
pub use copies::MOST_CHANGED_COPIES;
pub use message::{DeadLetterInfo, Envelope, Message, Origin, Unreadable};
pub use publish::{PublishError, Stored};
pub use scan::{Scan, Scanned};
pub use server::is_held_by;
pub use stopped::StoppedCopies;
pub use tally::Tally;

use hookonce_core::id::Occurrence;
use hookonce_core::values::Name;

/// The name under which NATS is reported to [`Readiness`](hookonce_service::monitor::Readiness).
pub const NATS: &str = "NATS";

/// Begins the name of a short-lived consumer that is owed nothing. No destination's name can.
const PASSING: char = '~';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Every event as it arrived: a subject per source, a consumer per destination.
    Events,
    /// Copies that wait for another attempt: a subject and a consumer per destination.
    Retries,
    /// Dead letters: a subject per destination and occurrence.
    Dead,
    /// The changed copies of events, and a count of the rest. Nothing here is owed.
    Copies,
}

impl Stream {
    /// Those that hold work.
    pub const WORK: [Self; 3] = [Self::Events, Self::Retries, Self::Dead];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Retries => "retries",
            Self::Dead => "dead",
            Self::Copies => "copies",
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
    /// NATS drops a connection that is 64 MiB behind, which two of the largest bodies would be.
    body_slot: Arc<Semaphore>,
}

/// What upkeep last saw of the streams.
#[derive(Default)]
struct Seen {
    /// A stream could drop what it confirms.
    is_unsafe: AtomicBool,
    /// Events is on a lone server that stores a batch whole or not at all.
    can_batch: AtomicBool,
    duplicate_window_ms: AtomicU64,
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

    pub fn letter_subject(&self, destination: &str, occurrence: Occurrence) -> String {
        self.subject(Stream::Dead, &format!("{destination}.{occurrence}"))
    }

    /// Matches every letter of a destination, or with `*` of any.
    pub fn letters_subject(&self, destination: &str) -> String {
        self.subject(Stream::Dead, &format!("{destination}.>"))
    }

    /// Events holds no two copies of an event that were stored closer together than this.
    pub fn duplicate_window(&self) -> Duration {
        Duration::from_millis(self.seen.duplicate_window_ms.load(Ordering::Relaxed))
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

    /// The message at `sequence` or, given a subject, the first one from there on.
    pub async fn raw(
        &self,
        stream: Stream,
        sequence: u64,
        subject: Option<&str>,
    ) -> anyhow::Result<Option<StreamMessage>> {
        let handle = self.handle(stream).await?;
        let _slot = self.body_slot.acquire().await?;
        let read = match subject {
            Some(subject) => handle.get_first_raw_message_by_subject(subject, sequence).await,
            None => handle.get_raw_message(sequence).await,
        };
        match read {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            read => Ok(Some(read?)),
        }
    }

    /// The event at `sequence` in Events, if one is there that this release can read.
    pub async fn event_at(&self, sequence: u64) -> anyhow::Result<Option<Message>> {
        let raw = self.raw(Stream::Events, sequence.max(1), None).await?;
        Ok(raw.and_then(|raw| Message::read(Some(&raw.headers), raw.payload).ok()))
    }

    /// NATS overwrites the bytes. A message that is gone already is no error.
    pub async fn delete(&self, stream: Stream, sequence: u64) -> anyhow::Result<()> {
        let deleted = self.handle(stream).await?.delete_message(sequence).await;
        if deleted.is_err() && self.raw(stream, sequence, None).await?.is_some() {
            deleted?;
        }
        Ok(())
    }

    pub async fn consumer(
        &self,
        stream: Stream,
        destination: &str,
    ) -> anyhow::Result<Option<consumer::Info>> {
        match self.handle(stream).await?.consumer_info(destination).await {
            Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => Ok(None),
            info => Ok(Some(info?)),
        }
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
