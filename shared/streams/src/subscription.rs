//! Pulling messages from one consumer, and answering them.
//!
//! Driven by hand, because the client's own message stream prefetches past the ack deadline and can stall.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use async_nats::jetstream::{self, AckKind};
use async_nats::{StatusCode, Subscriber};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{Message, Stream, Streams, Unreadable};

/// How long the server keeps a pull open.
const EXPIRES: Duration = Duration::from_secs(2);
/// A pull that has been silent this long was lost with a connection or a leader.
const SILENCE: Duration = Duration::from_secs(5);
/// Above the largest event, which would otherwise block the consumer. Twice this stays under
/// the 64 MiB at which NATS drops a connection as too slow.
const PULL_BYTES: usize = 31 << 20;

pub struct Subscription {
    streams: Streams,
    stream: Stream,
    subject: String,
    inbox: Option<(String, Subscriber)>,
    pulls: u64,
}

/// A message that this worker must answer, or the server will deliver it again.
pub struct Pulled {
    pub position: Position,
    message: jetstream::Message,
}

#[derive(Clone, Copy)]
pub struct Position {
    pub stream: Stream,
    pub sequence: u64,
    /// With the sequence, names the message even across a stream that was made again.
    pub stored_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub enum AckAction {
    /// Finished, or safely stored elsewhere.
    Ack,
    /// Still unfinished: deliver it again after this long.
    Later(Duration),
}

impl Subscription {
    pub fn new(streams: &Streams, stream: Stream, consumer: &str) -> Self {
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", streams.name(stream));
        Self { streams: streams.clone(), stream, subject, inbox: None, pulls: 0 }
    }

    /// Hands up to `batch` messages to `take` as they come. Without `wait`, only those that are there.
    pub async fn pull(
        &mut self,
        batch: usize,
        wait: bool,
        take: impl FnMut(Pulled),
    ) -> anyhow::Result<()> {
        let pulled = self.try_pull(batch, wait, take).await;
        if pulled.is_err() {
            // The server forgets the pulls of an inbox that nobody listens to.
            self.close().await;
        }
        pulled
    }

    async fn try_pull(
        &mut self,
        batch: usize,
        wait: bool,
        mut take: impl FnMut(Pulled),
    ) -> anyhow::Result<()> {
        ensure!(self.streams.is_connected(), "not connected");
        let client = &self.streams.client;
        let (inbox, messages) = match &mut self.inbox {
            Some(open) => open,
            closed => {
                let inbox = client.new_inbox();
                let messages = client.subscribe(format!("{inbox}.*")).await?;
                closed.insert((inbox, messages))
            }
        };
        self.pulls += 1;
        let reply_to = format!("{inbox}.{}", self.pulls);
        let max_bytes = PULL_BYTES.max(client.max_payload() + 4096);
        let request = match wait {
            true => {
                json!({ "batch": batch, "max_bytes": max_bytes, "expires": EXPIRES.as_nanos() as u64 })
            }
            false => json!({ "batch": batch, "max_bytes": max_bytes, "no_wait": true }),
        };
        client
            .publish_with_reply(self.subject.clone(), reply_to.clone(), request.to_string().into())
            .await?;

        let mut left = batch;
        while left > 0 {
            let message =
                timeout(SILENCE, messages.next()).await?.context("the connection closed")?;
            match message.status {
                None => {
                    left -= 1;
                    take(Pulled::new(&self.streams, self.stream, message)?);
                }
                // About an earlier pull.
                Some(_) if *message.subject != *reply_to => {}
                Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND) => break,
                Some(status) => match unfilled(&message) {
                    // Full, or out of bytes. A cluster says so ahead of the messages, which wait
                    // for a quorum. Anything worse shows on the next pull.
                    Some(unfilled) if unfilled < batch => left = left.saturating_sub(unfilled),
                    _ => bail!("{status} {}", message.description.unwrap_or_default()),
                },
            }
        }
        Ok(())
    }

    /// Ends any open pull, and hands back what it still brings.
    pub async fn close(&mut self) {
        let Some((_, mut messages)) = self.inbox.take() else { return };
        let hand_back = async {
            _ = messages.drain().await;
            while let Some(message) = messages.next().await {
                if let Ok(pulled) = Pulled::new(&self.streams, self.stream, message) {
                    pulled.reply(AckAction::Later(Duration::ZERO)).await;
                }
            }
        };
        _ = timeout(Duration::from_secs(1), hand_back).await;
    }
}

/// How many of a pull's messages the server will not send, by the status that ends the pull.
fn unfilled(status: &async_nats::Message) -> Option<usize> {
    status.headers.as_ref()?.get("Nats-Pending-Messages")?.as_str().parse().ok()
}

impl Pulled {
    fn new(
        streams: &Streams,
        stream: Stream,
        message: async_nats::Message,
    ) -> anyhow::Result<Self> {
        let message = jetstream::Message { message, context: streams.jetstream.clone() };
        let info = message.info().map_err(|error| anyhow!(error))?;
        let stored_at = Timestamp::from_nanosecond(info.published.unix_timestamp_nanos())?;
        let position = Position { stream, sequence: info.stream_sequence, stored_at };
        Ok(Self { position, message })
    }

    pub fn size(&self) -> usize {
        self.message.length
    }

    pub fn read(&self) -> Result<Message, Unreadable> {
        Message::read(self.message.headers.as_ref(), self.message.payload.clone())
    }

    /// Keeps the ack deadline from passing.
    pub async fn keep_alive(&self, every: Duration) -> Infallible {
        loop {
            sleep(every).await;
            self.send(AckKind::Progress).await;
        }
    }

    /// Takes `self`, so that no keep-alive can follow: one sent after a NAK cancels its delay.
    pub async fn reply(self, reply: AckAction) {
        self.send(match reply {
            AckAction::Ack => AckKind::Ack,
            AckAction::Later(delay) => AckKind::Nak(Some(delay)),
        })
        .await;
    }

    /// If it gets lost, the message comes again and its record says what is left to do.
    async fn send(&self, kind: AckKind) {
        _ = timeout(SILENCE, self.message.ack_with(kind)).await;
    }
}
