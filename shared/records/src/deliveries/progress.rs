//! What a destination's workers share beside its records. It is one hash, with these fields:
//!
//! - `whole`: when the records were last restored, which tells one restore from another. Without
//!   it, Redis has lost its data.
//! - `restorer`: the token of the worker that is restoring them, and until when it holds.
//! - `noted`: a time before which every copy in Events has a record, or was acked.
//! - `acked:<source>`: a sequence and a time below which every copy from the source was acked.
//! - `marks` and `buckets`: how many there are of each. See `marks.lua`.
//! - `success`: when a try last succeeded on any worker.
//! - `backfill`: the token of the last backfill, which NATS also holds.

use std::time::Duration;

use hookonce_core::id::Token;
use jiff::Timestamp;
use redis::cmd;

use crate::Records;
use crate::deliveries::records::PROGRESS;
use crate::redis::Script;

/// The turn is in the same key, so one that Redis loses data during cannot end in `whole`.
static RESTORE: Script = Script::new(
    "local action, token, seconds = unpack(ARGV)
     local time = redis.call('TIME')
     local now = tonumber(time[1])
     local whole, restorer = unpack(redis.call('HMGET', KEYS[1], 'whole', 'restorer'))
     local owner, until_time = (restorer or 'none 0'):match('(%S+) (%d+)')
     if whole then
       return 'whole'
     elseif owner ~= token and (action ~= 'begin' or now <= tonumber(until_time)) then
       return 'theirs'
     elseif action == 'end' then
       redis.call('HSET', KEYS[1], 'whole', string.format('%d', now * 1000000 + time[2]))
       redis.call('HDEL', KEYS[1], 'restorer')
       return 'whole'
     end
     redis.call('HSET', KEYS[1], 'restorer', token .. ' ' .. now + seconds)
     return 'ours'",
);

/// How long a restorer may be silent before another takes over.
const TURN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum RestoreStep {
    Begin,
    Renew,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restoring {
    /// There is nothing to do.
    Whole,
    Ours,
    /// It is another worker's turn, or ours was lost.
    Theirs,
}

/// How far the first copies in Events are noted.
#[derive(Clone, Copy)]
pub struct Noted {
    pub until: Option<Timestamp>,
    pub(crate) whole: u64,
}

impl Records {
    pub async fn restoring(&self, step: RestoreStep, token: &Token) -> anyhow::Result<Restoring> {
        let action = match step {
            RestoreStep::Begin => "begin",
            RestoreStep::Renew => "renew",
            RestoreStep::End => "end",
        };
        let mut script = RESTORE.on([self.named_key(PROGRESS)]);
        script.arg(action).arg(token.as_str()).arg(TURN.as_secs());
        Ok(match self.redis.invoke::<String>(&script).await?.as_str() {
            "whole" => Restoring::Whole,
            "ours" => Restoring::Ours,
            _ => Restoring::Theirs,
        })
    }

    /// `None` if Redis has lost its data.
    pub async fn noted(&self) -> anyhow::Result<Option<Noted>> {
        let mut read = cmd("HMGET");
        read.arg(self.named_key(PROGRESS)).arg(("whole", "noted"));
        let (whole, until): (Option<u64>, Option<i64>) = self.redis.query(&read).await?;
        let until = until.map(Timestamp::from_millisecond).transpose()?;
        Ok(whole.map(|whole| Noted { until, whole }))
    }

    /// Refuses if Redis has lost its data since `before` was read, as the notes went with it.
    pub async fn set_noted(&self, before: Noted, until: Timestamp) -> anyhow::Result<bool> {
        // Only forwards, as other workers count on it, unless a clock has been set back.
        static SCRIPT: Script = Script::new(
            "local whole, noted = unpack(redis.call('HMGET', KEYS[1], 'whole', 'noted'))
             if whole ~= ARGV[1] then
               return 0
             end
             noted = tonumber(noted or 0)
             if noted < tonumber(ARGV[2]) or noted > (redis.call('TIME')[1] + 1) * 1000 then
               redis.call('HSET', KEYS[1], 'noted', ARGV[2])
             end
             return 1",
        );
        let mut script = SCRIPT.on([self.named_key(PROGRESS)]);
        self.redis.invoke(script.arg((before.whole, until.as_millisecond()))).await
    }

    /// Every copy from `source` that is below `sequence` and was received before `time` was acked.
    pub async fn set_acked(
        &self,
        source: &str,
        sequence: u64,
        time: Timestamp,
    ) -> anyhow::Result<()> {
        // Only forwards, as a consumer that was made again is far back. A full Redis takes it,
        // or nothing could be swept to make room.
        static SCRIPT: Script = Script::new(
            "#!lua flags=allow-oom
             local at = (redis.call('HGET', KEYS[1], ARGV[1]) or '0 0'):match(' (%d+)')
             if tonumber(ARGV[3]) > tonumber(at) then
               redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
             end",
        );
        let mut script = SCRIPT.on([self.named_key(PROGRESS)]);
        self.redis
            .invoke(script.arg((format!("acked:{source}"), sequence, time.as_millisecond())))
            .await
    }

    pub async fn last_backfill(&self) -> anyhow::Result<Option<String>> {
        self.redis.query(cmd("HGET").arg(self.named_key(PROGRESS)).arg("backfill")).await
    }

    pub async fn set_last_backfill(&self, token: &Token) -> anyhow::Result<()> {
        let field = ("backfill", token.as_str());
        self.redis.query(cmd("HSET").arg(self.named_key(PROGRESS)).arg(field)).await
    }
}
