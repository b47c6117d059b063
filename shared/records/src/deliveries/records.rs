//! The records of one destination.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hookonce_core::id::{Occurrence, Token};
use serde::Deserialize;

use crate::deliveries::script::{Answer, Runner, ScriptRequest, Step, millis};
use crate::{Record, Redis};

const VERSION: u32 = 2;
const DAMAGED: &str = "its record in Redis is damaged; deleting that key lets it run";
/// Holds the time at which a person last made the retries due.
const DUE: &str = "due";
/// See `progress.rs`.
pub(crate) const PROGRESS: &str = "progress";
/// Holds the tokens of claims that were handed back.
const VOID: &str = "void";

#[derive(Clone)]
pub struct Records {
    pub(crate) redis: Redis,
    prefix: Arc<str>,
    script: Arc<Runner>,
}

impl Answer {
    pub fn record(&self) -> anyhow::Result<Record> {
        let record = decode(&self.stored)?;
        ensure!(self.word != "unreadable", DAMAGED);
        Ok(record)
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
        let prefix = format!("{namespace}:{destination}:");
        let script = Arc::new(Runner::new(
            redis,
            [DUE, PROGRESS, VOID].map(|name| format!("{prefix}{name}")),
        ));
        Self { redis: redis.clone(), prefix: prefix.into(), script }
    }

    /// Base64, because at millions of records the key is a good part of Redis's memory.
    pub fn key(&self, occurrence: impl Into<Occurrence>) -> String {
        let Occurrence { id, opened } = occurrence.into();
        let key = self.named_key(&BASE64_URL_SAFE_NO_PAD.encode(id.as_bytes()));
        match opened {
            Some(opened) => format!("{key}:{opened}"),
            None => key,
        }
    }

    pub(crate) fn named_key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub async fn get(&self, id: impl Into<Occurrence>) -> anyhow::Result<Option<Record>> {
        let stored: Option<String> = self.redis.query(redis::cmd("GET").arg(self.key(id))).await?;
        stored.as_deref().map(decode).transpose()
    }

    /// Marks an unfinished delivery `DISCARDED` for `keep`. With `erase`, also forgets what the handler said.
    pub async fn discard(
        &self,
        id: impl Into<Occurrence>,
        sequence: u64,
        keep: Duration,
        erase: bool,
    ) -> anyhow::Result<Discard> {
        let token = Token::random();
        let request = ScriptRequest {
            step: "discard",
            token: token.as_str(),
            seq: Some(sequence),
            keep_ms: Some(millis(keep)),
            erase,
            ..ScriptRequest::default()
        };
        let answer = self.run(id.into(), &request, Arc::default()).await?;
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
            .query(redis::cmd("SET").arg(self.named_key(DUE)).arg(seconds * 1000 + micros / 1000))
            .await
    }

    pub(crate) async fn run(
        &self,
        id: Occurrence,
        request: &ScriptRequest<'_>,
        claimed: Arc<str>,
    ) -> anyhow::Result<Answer> {
        self.script.run(self.step(id, request, claimed)?).await
    }

    /// Runs the steps in this order.
    pub(crate) async fn run_all(
        &self,
        requests: &[(Occurrence, ScriptRequest<'_>)],
    ) -> anyhow::Result<Vec<Answer>> {
        let steps = requests.iter().map(|(id, request)| self.step(*id, request, Arc::default()));
        self.script.run_all(&steps.collect::<anyhow::Result<Vec<_>>>()?).await
    }

    fn step(
        &self,
        id: Occurrence,
        request: &ScriptRequest<'_>,
        claimed: Arc<str>,
    ) -> anyhow::Result<Step> {
        Ok(Step { key: self.key(id), request: serde_json::to_string(request)?, claimed })
    }
}

fn decode(stored: &str) -> anyhow::Result<Record> {
    #[derive(Deserialize)]
    struct Version {
        v: u32,
    }

    match serde_json::from_str::<Record>(stored) {
        Ok(record) if (1..=VERSION).contains(&record.version) => Ok(record),
        _ => match serde_json::from_str(stored) {
            Ok(Version { v }) if v > VERSION => {
                bail!(
                    "its record has format version {v}, and this release reads up to {VERSION}; upgrade hookonce"
                )
            }
            _ => bail!(DAMAGED),
        },
    }
}
