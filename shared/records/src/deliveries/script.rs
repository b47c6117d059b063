//! The steps of `record.lua`.

use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::{id::Token, reason::Reason};
use redis::{FromRedisValue, ParsingError, Value};
use serde::Serialize;

use crate::deliveries::batch::Batched;
use crate::deliveries::mark::{Field, Mark};
use crate::redis::{Invocation, Script};
use crate::{Limits, Skipped, State};

static SCRIPT: Script = Script::new(concat!(
    include_str!("marks.lua"),
    include_str!("acked.lua"),
    include_str!("limits.lua"),
    include_str!("record.lua")
));

/// A request to the script, which would take a JSON null for true.
#[derive(Default, Serialize)]
pub(crate) struct ScriptRequest<'a> {
    #[serde(skip)]
    pub step: &'static str,
    /// What to write in place of the record that the step would end in.
    #[serde(skip)]
    pub mark: Option<Mark>,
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
    pub took_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skipped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<&'a Limits>,
    /// After a 429, how long nothing is to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_ms: Option<u64>,
    /// The attempt counts toward `max_running`.
    #[serde(skip_serializing_if = "Not::not")]
    pub counted: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub peek: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_if: Option<Guard<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    pub plain: bool,
}

/// What must still hold for a note to be true. After a loss of data, it would make a later copy the first.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Guard<'a> {
    Whole,
    /// The records are still those of the restore that ended at this time.
    WholeSince(u64),
    /// It is this token's turn to restore.
    Restorer(&'a str),
}

#[derive(Serialize)]
pub(crate) struct InEvents<'a> {
    source: &'a str,
    seq: u64,
    received: i64,
    needs_noted: i64,
}

impl<'a> From<&'a Arrival> for InEvents<'a> {
    fn from(copy: &'a Arrival) -> Self {
        Self {
            source: &copy.source,
            seq: copy.sequence,
            received: copy.received_at.as_millisecond(),
            needs_noted: copy.needs_noted.unwrap_or_default().as_millisecond(),
        }
    }
}

/// Never zero, which Redis refuses as a lifetime.
pub(crate) fn millis(duration: Duration) -> u64 {
    (duration.as_millis() as u64).max(1)
}

pub(crate) struct Step {
    pub name: &'static str,
    pub key: String,
    pub request: String,
    /// For a lease, the record as it was claimed.
    pub claimed: Arc<str>,
    pub field: Field,
    pub mark: Vec<u8>,
}

impl Batched for Step {
    type Answer = Answer;

    fn script() -> &'static Script {
        &SCRIPT
    }

    fn key(&self) -> &str {
        &self.key
    }

    fn write(&self, script: &mut Invocation) {
        script.arg(self.name).arg(&self.request).arg(&*self.claimed);
        script.arg(&self.field[..]).arg(&self.mark);
    }
}

pub(crate) struct Answer {
    pub word: String,
    pub wait: Duration,
    pub stored: String,
}

impl FromRedisValue for Answer {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (word, wait, stored): (String, u64, Vec<u8>) = FromRedisValue::from_redis_value(value)?;
        // Lossy, so that one damaged record does not fail its whole batch.
        let stored = String::from_utf8_lossy(&stored).into();
        Ok(Self { word, wait: Duration::from_millis(wait), stored })
    }
}
