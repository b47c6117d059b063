//! Lets events share an fsync.
//!
//! A lone NATS server syncs once for each publish, but only four times for an atomic batch of any
//! size. So whatever piles up during one flush goes out as the next. There is no timer: a lone
//! event goes straight out. Every answer is JetStream's own; nothing is taken from memory.

use std::collections::HashSet;
use std::sync::{Arc, atomic::Ordering};
use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{Client, jetstream::ErrorCode};
use futures_util::future::join_all;
use hookonce_core::id::Token;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Seen;
use super::publish::{ACK_WAIT, Outgoing, PubAck, PublishError, Stored};

/// Fewer are cheaper one by one.
const SMALLEST_BATCH: usize = 5;
const LARGEST_BATCH: usize = 256;
/// A batch is written twice, which for a larger body costs more than its own fsync.
const LARGEST_BODY: usize = 64 * 1024;
/// For how many flushes after meeting a duplicate the next are screened.
const WARY_FLUSHES: u32 = 8;

/// The oldest version on which a batch was seen to be stored whole or not at all.
pub(super) const BATCHES_SINCE: [u32; 3] = [2, 15, 0];

const BATCH_HAS_DUPLICATE: ErrorCode = ErrorCode(10201);

#[derive(Clone)]
pub(super) struct GroupCommit(mpsc::Sender<Waiting>);

struct Waiting {
    message: Outgoing,
    answer: oneshot::Sender<Result<Stored, PublishError>>,
}

impl GroupCommit {
    /// `None` for a cluster, which shares fsyncs by itself.
    pub fn start(client: &Client, replicas: usize, seen: &Arc<Seen>) -> Option<Self> {
        if replicas > 1 || client.server_info().cluster.is_some() {
            return None;
        }
        let (queue, waiting) = mpsc::channel(4 * LARGEST_BATCH);
        tokio::spawn(Flusher { client: client.clone(), seen: seen.clone(), wary: 0 }.run(waiting));
        Some(Self(queue))
    }

    pub fn takes(&self, message: &Outgoing, seen: &Seen) -> bool {
        message.body.len() <= LARGEST_BODY && seen.can_batch.load(Ordering::Relaxed)
    }

    pub async fn store(&self, message: Outgoing) -> Result<Stored, PublishError> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Waiting { message, answer }).await.map_err(PublishError::unconfirmed)?;
        answered.await.unwrap_or_else(|_| Err(PublishError::unconfirmed("no answer")))
    }
}

struct Flusher {
    client: Client,
    seen: Arc<Seen>,
    wary: u32,
}

impl Flusher {
    async fn run(mut self, mut queue: mpsc::Receiver<Waiting>) {
        loop {
            let mut group = Vec::new();
            if queue.recv_many(&mut group, LARGEST_BATCH).await == 0 {
                return;
            }
            group.retain(|waiting| !waiting.answer.is_closed());
            // Whoever is left unanswered hears that their event is not known to be stored.
            tokio::select! {
                biased;
                _ = timeout(ACK_WAIT, reconnected(self.client.clone())) => {}
                () = self.flush(group) => {}
            }
        }
    }

    async fn flush(&mut self, mut group: Vec<Waiting>) {
        // One duplicate has a batch refused whole. Published after it, they cost no fsync.
        let mut ids = HashSet::new();
        let is_copy = |waiting: &mut Waiting| {
            !ids.insert(waiting.message.headers.get(NATS_MESSAGE_ID).map(ToString::to_string))
        };
        let copies: Vec<Waiting> = group.extract_if(.., is_copy).collect();

        for _ in 0..3 {
            if self.wary > 0 && group.len() >= SMALLEST_BATCH {
                self.screen(&mut group).await;
            }
            if group.len() < SMALLEST_BATCH || !self.can_batch() {
                break;
            }
            match self.batch(&group).await {
                Ok(ack) if ack.stored().is_ok() && ack.count == group.len() => {
                    let first = (ack.seq + 1).saturating_sub(group.len() as u64);
                    for (waiting, sequence) in group.drain(..).zip(first..) {
                        _ = waiting.answer.send(Ok(Stored { duplicate: false, sequence }));
                    }
                }
                Ok(ack) if ack.is_refusal(BATCH_HAS_DUPLICATE) => self.wary = WARY_FLUSHES,
                // Such as a stream with room for only some. One by one, each gets its true answer.
                _ => break,
            }
        }

        let client = &self.client;
        let publish = |waiting: Waiting| async move {
            _ = waiting.answer.send(waiting.message.publish(client).await)
        };
        join_all(group.into_iter().chain(copies).map(publish)).await;
    }

    /// Answers the events that are stored already, at no fsync. The server looks for a duplicate
    /// before it checks this expectation, which never holds. Were it to store one, that is as good.
    async fn screen(&mut self, group: &mut Vec<Waiting>) {
        let asks = group.iter().map(|Waiting { message, .. }| {
            let mut headers = message.headers.clone();
            headers.insert("Nats-Expected-Last-Msg-Id", "never");
            message.request(&self.client, headers)
        });
        let acks = join_all(asks).await;
        self.wary -= 1;
        for (waiting, ack) in std::mem::take(group).into_iter().zip(acks) {
            match ack.and_then(|ack| ack.stored()) {
                Ok(stored) => {
                    self.wary = WARY_FLUSHES;
                    _ = waiting.answer.send(Ok(stored));
                }
                Err(_) => group.push(waiting),
            }
        }
    }

    /// Only the last message is answered, once all are synced.
    async fn batch(&self, group: &[Waiting]) -> Result<PubAck, PublishError> {
        let id = Token::random();
        for (Waiting { message, .. }, position) in group.iter().zip(1..) {
            let mut headers = message.headers.clone();
            headers.insert("Nats-Batch-Id", id.as_str());
            headers.insert("Nats-Batch-Sequence", async_nats::HeaderValue::from(position));
            if position == group.len() {
                headers.insert("Nats-Batch-Commit", "1");
                return message.request(&self.client, headers).await;
            }
            let sent = self.client.publish_with_headers(
                message.subject.clone(),
                headers,
                message.body.clone(),
            );
            sent.await.map_err(PublishError::unconfirmed)?;
        }
        Ok(PubAck::default())
    }

    /// The connection tells of a server that was rolled back sooner than reconciling does.
    fn can_batch(&self) -> bool {
        let [major, minor, patch] = BATCHES_SINCE.map(i64::from);
        self.seen.can_batch.load(Ordering::Relaxed)
            && self.client.is_server_compatible(major, minor, patch)
    }
}

/// The answers that were due on the old connection will never come, and later events should not wait for them.
async fn reconnected(client: Client) {
    let connects = || client.statistics().connects.load(Ordering::Relaxed);
    let before = connects();
    while connects() == before {
        sleep(Duration::from_millis(100)).await;
    }
}
