//! Reading many envelopes without their bodies.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::Subject;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::{ErrorCode, response::Response};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Message, PASSING, Stream, Streams, Unreadable};
use crate::id::Token;

const PAGE: usize = 500;

pub struct Scan {
    consumer: PullConsumer,
    left: u64,
}

impl Streams {
    /// The first sequence in Events that was stored at or after `time`.
    pub async fn first_since(&self, time: Timestamp) -> anyhow::Result<Option<u64>> {
        #[derive(Deserialize)]
        struct Found {
            message: Position,
        }
        #[derive(Deserialize)]
        struct Position {
            seq: u64,
        }
        let subject = format!("STREAM.MSG.GET.{}", self.name(Stream::Events));
        let query = serde_json::json!({ "start_time": time, "next_by_subj": ">" });
        match self.jetstream.request(subject, &query).await? {
            Response::Ok(Found { message }) => Ok(Some(message.seq)),
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => {
                Ok(None)
            }
            Response::Err { error } => Err(error.into()),
        }
    }

    /// Reads what Events or Dead holds now under `subjects`, oldest first.
    pub async fn scan(
        &self,
        stream: Stream,
        subjects: Vec<String>,
        from: DeliverPolicy,
    ) -> anyhow::Result<Scan> {
        let config = pull::Config {
            name: Some(format!("{PASSING}scan-{}", Token::random())),
            filter_subjects: subjects,
            deliver_policy: from,
            headers_only: true,
            ack_policy: AckPolicy::None,
            memory_storage: true,
            num_replicas: 1,
            inactive_threshold: Duration::from_secs(30),
            ..Default::default()
        };
        let consumer = self.handle(stream).await?.create_consumer(config).await?;
        Ok(Scan { left: consumer.cached_info().num_pending, consumer })
    }
}

impl Scan {
    /// The next messages with their sequences, subjects and empty bodies, or none at the end.
    pub async fn page(
        &mut self,
    ) -> anyhow::Result<Vec<(u64, Subject, Result<Message, Unreadable>)>> {
        if self.left == 0 {
            return Ok(Vec::new());
        }
        let delivered = self.consumer.info().await?.delivered.consumer_sequence;
        let fetch = self
            .consumer
            .fetch()
            .max_messages(PAGE.min(self.left as usize))
            .expires(Duration::from_secs(2));
        let messages: Vec<_> =
            fetch.messages().await?.try_collect().await.map_err(|error| anyhow!(error))?;

        // Nothing is acked, so a message lost on the way would otherwise pass unnoticed.
        let after = self.consumer.info().await?;
        let is_whole = after.delivered.consumer_sequence == delivered + messages.len() as u64;
        anyhow::ensure!(
            is_whole && (!messages.is_empty() || after.num_pending == 0),
            "the scan was interrupted; try again"
        );
        self.left = after.num_pending.min(self.left - messages.len() as u64);

        let read = |message: &async_nats::jetstream::Message| {
            let sequence = message.info().map_err(|error| anyhow!(error))?.stream_sequence;
            let read = Message::read(message.headers.as_ref(), message.payload.clone());
            Ok((sequence, message.subject.clone(), read))
        };
        messages.iter().map(read).collect()
    }
}
