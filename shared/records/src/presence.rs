//! What each live worker says of a destination. It is for people to read; nothing depends on it.

use std::sync::LazyLock;

use hookonce_core::id::Token;
use redis::Script;
use serde::{Deserialize, Serialize};

use crate::Records;

/// Given a worker, writes its entry; else returns all that are fresh. Either way, drops the stale.
static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local now, life = tonumber(redis.call('TIME')[1]), 5
         if ARGV[1] then
           redis.call('HSET', KEYS[1], ARGV[1], now .. ARGV[2])
           redis.call('EXPIRE', KEYS[1], life)
         end
         local entries, fresh = redis.call('HGETALL', KEYS[1]), {}
         for i = 1, #entries, 2 do
           local at, json = entries[i + 1]:match('^(%d+)(.*)')
           if now - at > life then
             redis.call('HDEL', KEYS[1], entries[i])
           elseif not ARGV[1] then
             table.insert(fresh, json)
           end
         end
         return fresh",
    )
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    pub running: u64,
    pub down: bool,
    /// Cleared by a success.
    pub last_error: Option<String>,
}

impl Records {
    /// A write, so it also shows whether Redis would take a record.
    pub async fn announce(&self, worker: &Token, presence: &Presence) -> anyhow::Result<()> {
        let mut script = SCRIPT.key(self.named_key("workers"));
        self.redis.invoke(script.arg(worker.as_str()).arg(serde_json::to_string(presence)?)).await
    }

    /// One entry for each worker heard from in the last five seconds.
    pub async fn workers(&self) -> anyhow::Result<Vec<Presence>> {
        let entries: Vec<String> =
            self.redis.invoke(&SCRIPT.key(self.named_key("workers"))).await?;
        Ok(entries.iter().filter_map(|entry| serde_json::from_str(entry).ok()).collect())
    }
}
