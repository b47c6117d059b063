//! Runs `record.lua`. Steps that pile up during one trip to Redis share the next.

use std::ops::Not;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anyhow::anyhow;
use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::{id::Token, reason::Reason};
use redis::Script;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::{Redis, State};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("record.lua")));

/// Redis serves nobody else during a script.
const LARGEST_BATCH: usize = 128;

/// A request to the script, which would take a JSON null for true.
#[derive(Default, Serialize)]
pub(crate) struct ScriptRequest<'a> {
    pub step: &'static str,
    pub token: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<&'a Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<InEvents<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reopens: Option<&'a Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<&'a Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_ms: Option<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    pub hold: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub take_over: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub refund: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub erase: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub in_place: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub if_whole: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub plain: bool,
}

#[derive(Serialize)]
pub(crate) struct InEvents<'a> {
    source: &'a str,
    seq: u64,
    received: i64,
}

impl<'a> From<&'a Arrival> for InEvents<'a> {
    fn from(copy: &'a Arrival) -> Self {
        Self {
            source: &copy.source,
            seq: copy.sequence,
            received: copy.received_at.as_millisecond(),
        }
    }
}

/// Never zero, which Redis refuses as a lifetime.
pub(crate) fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

pub(crate) struct Step {
    pub key: String,
    pub request: String,
    /// For a lease, the record as it was claimed.
    pub claimed: Arc<str>,
}

pub(crate) struct Answer {
    pub word: String,
    pub wait: Duration,
    pub stored: String,
}

type Waiting = (Step, oneshot::Sender<anyhow::Result<Answer>>);

pub(crate) struct Runner {
    redis: Redis,
    shared_keys: [String; 3],
    queue: OnceLock<mpsc::Sender<Waiting>>,
}

impl Runner {
    pub fn new(redis: &Redis, shared_keys: [String; 3]) -> Self {
        Self { redis: redis.clone(), shared_keys, queue: OnceLock::new() }
    }

    pub async fn run(&self, step: Step) -> anyhow::Result<Answer> {
        let queue = self.queue.get_or_init(|| {
            let (queue, waiting) = mpsc::channel(4 * LARGEST_BATCH);
            tokio::spawn(serve(self.redis.clone(), self.shared_keys.clone(), waiting));
            queue
        });
        let (answer, answered) = oneshot::channel();
        queue.send((step, answer)).await.map_err(|_| anyhow!("shutting down"))?;
        answered.await?
    }

    /// Runs the steps in this order.
    pub async fn run_all(&self, steps: &[Step]) -> anyhow::Result<Vec<Answer>> {
        let mut answers = Vec::with_capacity(steps.len());
        for batch in steps.chunks(LARGEST_BATCH) {
            answers.extend(invoke(&self.redis, &self.shared_keys, batch).await?);
        }
        Ok(answers)
    }
}

async fn invoke<'a>(
    redis: &Redis,
    shared_keys: &[String],
    steps: impl IntoIterator<Item = &'a Step>,
) -> anyhow::Result<Vec<Answer>> {
    let mut script = SCRIPT.key(shared_keys);
    for step in steps {
        script.key(&step.key).arg(&step.request).arg(&*step.claimed);
    }
    let answers: Vec<(String, u64, String)> = redis.invoke(&script).await?;
    let answer = |(word, wait, stored)| Answer { word, wait: Duration::from_millis(wait), stored };
    Ok(answers.into_iter().map(answer).collect())
}

async fn serve(redis: Redis, shared_keys: [String; 3], mut queue: mpsc::Receiver<Waiting>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let steps = Vec::from_iter(batch.iter().map(|(step, _)| step));
        match invoke(&redis, &shared_keys, steps).await {
            Ok(answers) => {
                for ((_, sender), answer) in batch.drain(..).zip(answers) {
                    _ = sender.send(Ok(answer));
                }
            }
            Err(error) => {
                // Those still queued would each wait out the same trouble in turn.
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()));
                batch.drain(..).for_each(|(_, answer)| _ = answer.send(Err(anyhow!("{error:#}"))));
            }
        }
    }
}
