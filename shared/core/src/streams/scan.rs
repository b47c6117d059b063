//! Reading many envelopes without their bodies.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::Subject;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, ErrorCode, response::Response};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Message, PASSING, Stream, Streams, Unreadable};
use crate::id::Token;

const PAGE: usize = 500;

pub struct Scan {
    stream: jetstream::stream::Stream<()>,
    consumer: PullConsumer,
    /// Messages that the server has sent so far.
    delivered: u64,
    left: u64,
}

/// A message with an empty body.
pub struct Scanned {
    pub sequence: u64,
    pub subject: Subject,
    pub stored_at: Timestamp,
    pub message: Result<Message, Unreadable>,
}

impl Streams {
    /// The first sequence that was stored at or after `time`.
    pub async fn first_since(
        &self,
        stream: Stream,
        time: Timestamp,
    ) -> anyhow::Result<Option<u64>> {
        #[derive(Deserialize)]
        struct Found {
            message: Position,
        }
        #[derive(Deserialize)]
        struct Position {
            seq: u64,
        }
        let subject = format!("STREAM.MSG.GET.{}", self.name(stream));
        let query = serde_json::json!({ "start_time": time, "next_by_subj": ">" });
        match self.jetstream.request(subject, &query).await? {
            Response::Ok(Found { message }) => Ok(Some(message.seq)),
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => {
                Ok(None)
            }
            Response::Err { error } => Err(error.into()),
        }
    }

    /// Reads what Events or Dead holds now under `subjects`, from the sequence `from` on.
    pub async fn scan(
        &self,
        stream: Stream,
        subjects: Vec<String>,
        from: u64,
    ) -> anyhow::Result<Scan> {
        let config = pull::Config {
            name: Some(format!("{PASSING}scan-{}", Token::random())),
            filter_subjects: subjects,
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: from.max(1) },
            headers_only: true,
            ack_policy: AckPolicy::None,
            memory_storage: true,
            num_replicas: 1,
            inactive_threshold: Duration::from_secs(30),
            ..Default::default()
        };
        let stream = self.handle(stream).await?;
        let consumer = stream.create_consumer(config).await?;
        Ok(Scan { left: consumer.cached_info().num_pending, delivered: 0, consumer, stream })
    }
}

impl Scan {
    /// The next messages, oldest first, or none at the end.
    pub async fn page(&mut self) -> anyhow::Result<Vec<Scanned>> {
        self.page_of(PAGE).await
    }

    /// The next messages that are no further than the sequence `last`, or none at the end.
    pub async fn page_through(&mut self, last: u64) -> anyhow::Result<Vec<Scanned>> {
        let info = self.consumer.cached_info();
        let left = last.saturating_sub(info.delivered.stream_sequence);
        let mut page = self.page_of(PAGE.min(left as usize)).await?;
        page.retain(|scanned| scanned.sequence <= last);
        Ok(page)
    }

    async fn page_of(&mut self, most: usize) -> anyhow::Result<Vec<Scanned>> {
        let most = most.min(self.left as usize);
        if most == 0 {
            return Ok(Vec::new());
        }
        let fetch = self.consumer.fetch().max_messages(most).expires(Duration::from_secs(2));
        let messages: Vec<_> =
            fetch.messages().await?.try_collect().await.map_err(|error| anyhow!(error))?;
        self.delivered += messages.len() as u64;

        // Nothing is acked, so a message lost on the way would otherwise pass unnoticed.
        let after = self.consumer.info().await?;
        let is_whole = after.delivered.consumer_sequence == self.delivered;
        anyhow::ensure!(
            is_whole && (!messages.is_empty() || after.num_pending == 0),
            "the scan was interrupted; try again"
        );
        self.left = after.num_pending.min(self.left - messages.len() as u64);

        let read = |message: &jetstream::Message| {
            let info = message.info().map_err(|error| anyhow!(error))?;
            Ok(Scanned {
                sequence: info.stream_sequence,
                subject: message.subject.clone(),
                stored_at: Timestamp::from_nanosecond(info.published.unix_timestamp_nanos())?,
                message: Message::read(message.headers.as_ref(), message.payload.clone()),
            })
        };
        messages.iter().map(read).collect()
    }
}

/// A stream allows only so many consumers. If this fails, the consumer runs out by itself.
impl Drop for Scan {
    fn drop(&mut self) {
        let (stream, name) = (self.stream.clone(), self.consumer.cached_info().name.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { stream.delete_consumer(&name).await });
        }
    }
}
