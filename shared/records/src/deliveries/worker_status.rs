//! What each live worker says of a destination, and hears of the others.

use std::sync::LazyLock;
use std::time::Duration;

use hookonce_core::id::Token;
use redis::{Script, ScriptInvocation};
use serde::{Deserialize, Serialize};

use crate::Records;
use crate::deliveries::records::PROGRESS;

/// Given a worker, writes its entry; else lists all that are fresh. Either way, drops the stale.
static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time, life = redis.call('TIME'), 5
         local now, now_ms = tonumber(time[1]), time[1] * 1000 + math.floor(time[2] / 1000)
         local worker, presence, since_success = unpack(ARGV)
         local whole, success = unpack(redis.call('HMGET', KEYS[2], 'whole', 'success'))
         success = tonumber(success or 0)
         if worker then
           redis.call('HSET', KEYS[1], worker, now .. presence)
           redis.call('EXPIRE', KEYS[1], life)
         end
         if since_success and now_ms - since_success > success + 100 then
           success = now_ms - since_success
           redis.call('HSET', KEYS[2], 'success', success)
         end
         local entries, fresh = redis.call('HGETALL', KEYS[1]), {}
         for i = 1, #entries, 2 do
           local at, json = entries[i + 1]:match('^(%d+)(.*)')
           if now - at > life then
             redis.call('HDEL', KEYS[1], entries[i])
           elseif not worker then
             table.insert(fresh, json)
           end
         end
         return { fresh, whole and 1 or 0, success > 0 and math.max(now_ms - success, 0) }",
    )
});

type Answer = (Vec<String>, bool, Option<u64>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerStatus {
    pub running: u64,
    pub down: bool,
    /// Cleared by a success.
    pub last_error: Option<String>,
}

pub struct Heard {
    /// False if Redis has lost its data, and the records are not restored yet.
    pub is_whole: bool,
    /// Since the last success on any worker.
    pub since_success: Option<Duration>,
}

impl Records {
    /// A write, so it also shows whether Redis would take a record.
    pub async fn announce(
        &self,
        worker: &Token,
        worker_status: &WorkerStatus,
        since_success: Option<Duration>,
    ) -> anyhow::Result<Heard> {
        let mut script = self.presence_script();
        script.arg(worker.as_str()).arg(serde_json::to_string(worker_status)?);
        script.arg(since_success.map(|since| since.as_millis() as u64));
        let (_, is_whole, since_success): Answer = self.redis.invoke(&script).await?;
        Ok(Heard { is_whole, since_success: since_success.map(Duration::from_millis) })
    }

    /// One entry for each worker heard from in the last five seconds.
    pub async fn workers(&self) -> anyhow::Result<Vec<WorkerStatus>> {
        let (entries, ..): Answer = self.redis.invoke(&self.presence_script()).await?;
        Ok(entries.iter().filter_map(|entry| serde_json::from_str(entry).ok()).collect())
    }

    fn presence_script(&self) -> ScriptInvocation<'static> {
        SCRIPT.key(&[self.named_key("workers"), self.named_key(PROGRESS)][..])
    }
}
