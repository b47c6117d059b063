//! The records of one destination.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hookonce_core::id::{EventId, Token};
use redis::Script;
use serde::{Deserialize, Serialize};

use crate::{Record, Redis};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("record.lua")));
const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Records {
    pub(crate) redis: Redis,
    prefix: Arc<str>,
}

/// What `record.lua` answered.
pub(crate) struct Answer {
    pub word: String,
    pub wait: Duration,
    pub stored: String,
}

impl Answer {
    pub fn record(&self) -> anyhow::Result<Record> {
        decode(&self.stored)
    }
}

#[derive(Debug)]
pub enum Discard {
    /// The record now, which stays `COMPLETED` if it was.
    Done(Box<Record>),
    /// A handler has the event, so nothing changed.
    Running,
}

impl Records {
    pub fn new(redis: &Redis, namespace: &str, destination: &str) -> Self {
        Self { redis: redis.clone(), prefix: format!("{namespace}:{destination}:").into() }
    }

    /// Base64, because at millions of records the key is a good part of Redis's memory.
    pub fn key(&self, id: EventId) -> String {
        self.named_key(&BASE64_URL_SAFE_NO_PAD.encode(id.as_bytes()))
    }

    pub(crate) fn named_key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub async fn get(&self, id: EventId) -> anyhow::Result<Option<Record>> {
        let stored: Option<String> = self.redis.query(redis::cmd("GET").arg(self.key(id))).await?;
        stored.as_deref().map(decode).transpose()
    }

    /// Marks an unfinished delivery `DISCARDED` for `keep`. With `erase`, also forgets what the handler said.
    pub async fn discard(
        &self,
        id: EventId,
        sequence: u64,
        keep: Duration,
        erase: bool,
    ) -> anyhow::Result<Discard> {
        let ask = serde_json::json!({
            "step": "discard", "token": Token::random(), "seq": sequence, "keep_ms": millis(keep), "erase": erase,
        });
        let answer = self.run(id, &ask, "").await?;
        Ok(if answer.word == "running" {
            Discard::Running
        } else {
            Discard::Done(Box::new(answer.record()?))
        })
    }

    /// Makes every record that is `FAILED` by now due.
    pub async fn make_retries_due(&self) -> anyhow::Result<()> {
        let (seconds, micros): (u64, u64) = self.redis.query(&redis::cmd("TIME")).await?;
        self.redis
            .query(redis::cmd("SET").arg(self.named_key("due")).arg(seconds * 1000 + micros / 1000))
            .await
    }

    pub(crate) async fn run(
        &self,
        id: EventId,
        ask: &impl Serialize,
        claimed: &str,
    ) -> anyhow::Result<Answer> {
        let mut script = SCRIPT.key(self.key(id));
        script.key(self.named_key("due")).arg(serde_json::to_string(ask)?).arg(claimed);
        let (word, wait, stored) = self.redis.invoke(&script).await?;
        Ok(Answer { word, wait: Duration::from_millis(wait), stored })
    }
}

fn decode(stored: &str) -> anyhow::Result<Record> {
    #[derive(Deserialize)]
    struct Version {
        v: u32,
    }

    let Version { v } = serde_json::from_str(stored).context("its record in Redis is damaged")?;
    if v != VERSION {
        bail!(
            "its record has format version {v}, and this release reads {VERSION}; upgrade hookonce"
        );
    }
    serde_json::from_str(stored).context("its record in Redis is damaged")
}

/// Never zero, which Redis refuses as a lifetime.
pub(crate) fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}
