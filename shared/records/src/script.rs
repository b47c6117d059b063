//! Runs `record.lua`. Steps that pile up during one trip to Redis share the next.

use std::ops::Not;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anyhow::anyhow;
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
pub(crate) struct Ask<'a> {
    pub step: &'static str,
    pub token: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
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
}

/// Never zero, which Redis refuses as a lifetime.
pub(crate) fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

pub(crate) struct Step {
    pub key: String,
    pub ask: String,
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
    due_key: String,
    queue: OnceLock<mpsc::Sender<Waiting>>,
}

impl Runner {
    pub fn new(redis: &Redis, due_key: String) -> Self {
        Self { redis: redis.clone(), due_key, queue: OnceLock::new() }
    }

    pub async fn run(&self, step: Step) -> anyhow::Result<Answer> {
        let queue = self.queue.get_or_init(|| {
            let (queue, waiting) = mpsc::channel(4 * LARGEST_BATCH);
            tokio::spawn(serve(self.redis.clone(), self.due_key.clone(), waiting));
            queue
        });
        let (answer, answered) = oneshot::channel();
        queue.send((step, answer)).await.map_err(|_| anyhow!("shutting down"))?;
        answered.await?
    }
}

async fn serve(redis: Redis, due_key: String, mut queue: mpsc::Receiver<Waiting>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let mut script = SCRIPT.key(&due_key);
        for (step, _) in &batch {
            script.key(&step.key).arg(&step.ask).arg(&*step.claimed);
        }
        match redis.invoke::<Vec<(String, u64, String)>>(&script).await {
            Ok(answers) => {
                for ((_, answer), (word, wait, stored)) in batch.drain(..).zip(answers) {
                    _ = answer.send(Ok(Answer { word, wait: Duration::from_millis(wait), stored }));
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
