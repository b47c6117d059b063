//! Removing the records and dedup windows that no copy can need again.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hookonce_core::id::Occurrence;
use jiff::Timestamp;
use redis::{Script, cmd};

use crate::Redis;
use crate::deliveries::script::millis;

/// Redis serves nobody else during a script.
const KEYS_AT_ONCE: usize = 500;

/// ARGV has a time for each key. Only a record that has ended, or has not begun, has `expires`.
static SWEEP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local swept = 0
         for i, key in ipairs(KEYS) do
           local horizon = tonumber(ARGV[i])
           if key:sub(-8) == ':windows' then
             for _, window in ipairs(redis.call('ZRANGE', key, 0, horizon, 'BYSCORE')) do
               if tonumber(window:match('^%d+ %d+ (%d+)') or horizon) < horizon then
                 redis.call('ZREM', key, window)
               end
             end
           else
             local _, is_over = pcall(function()
               local record = cjson.decode(redis.call('GET', key))
               return record.v == 2 and record.expires < horizon
             end)
             if is_over == true then
               swept = swept + redis.call('DEL', key)
             end
           end
         end
         return swept",
    )
});

/// A key that may be swept.
pub struct Sweepable {
    key: String,
    pub destination: String,
    /// `None` for an event's dedup windows.
    pub occurrence: Option<Occurrence>,
}

/// One pass over a namespace's keys.
pub struct Sweep {
    redis: Redis,
    prefix: String,
    cursor: Option<u64>,
}

impl Sweep {
    /// `None` if any worker has begun one within `every`.
    pub async fn begin(
        redis: &Redis,
        namespace: &str,
        every: Duration,
    ) -> anyhow::Result<Option<Self>> {
        let is_ours = redis.take_turn(&format!("{namespace}:~sweep"), millis(every)).await?;
        let prefix = format!("{namespace}:");
        Ok(is_ours.then(|| Self { redis: redis.clone(), prefix, cursor: Some(0) }))
    }

    /// The next keys, or `None` at the end.
    pub async fn page(&mut self) -> anyhow::Result<Option<Vec<Sweepable>>> {
        let Some(cursor) = self.cursor else { return Ok(None) };
        let mut scan = cmd("SCAN");
        scan.arg(cursor).arg(("MATCH", format!("{}*", self.prefix), "COUNT", KEYS_AT_ONCE));
        let (next, keys): (u64, Vec<Vec<u8>>) = self.redis.query(&scan).await?;
        self.cursor = (next != 0).then_some(next);
        Ok(Some(
            keys.into_iter().filter_map(|key| self.read(String::from_utf8(key).ok()?)).collect(),
        ))
    }

    /// Removes what expired before the time beside it. Gives the number of records.
    pub async fn remove(&self, keys: &[(Sweepable, Timestamp)]) -> anyhow::Result<u64> {
        let mut script = SWEEP.prepare_invoke();
        for (Sweepable { key, .. }, horizon) in keys {
            script.key(key).arg(horizon.as_millisecond());
        }
        self.redis.invoke(&script).await
    }

    fn read(&self, key: String) -> Option<Sweepable> {
        let mut parts = key.strip_prefix(&self.prefix)?.split(':');
        let destination = parts.next().filter(|name| !name.contains('.'))?.to_owned();
        let id =
            <[u8; 32]>::try_from(BASE64_URL_SAFE_NO_PAD.decode(parts.next()?).ok()?).ok()?.into();
        let occurrence = match parts.next() {
            Some("windows") => None,
            opened => Some(Occurrence { id, opened: opened.map(str::parse).transpose().ok()? }),
        };
        Some(Sweepable { key, destination, occurrence })
    }
}
