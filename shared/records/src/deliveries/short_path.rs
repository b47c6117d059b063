//! Runs `short_path.lua`. Whatever that declines goes to `record.lua`, on a second trip.

use std::sync::Arc;

use anyhow::Context;
use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::id::{Occurrence, Token};
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use crate::deliveries::batch::Batched;
use crate::deliveries::mark::{self, Field, Mark};
use crate::deliveries::records::VERSION;
use crate::deliveries::script::millis;
use crate::redis::{Invocation, Script};
use crate::{ClaimRequest, Lease, Records, State};

static SCRIPT: Script = Script::new(concat!(
    include_str!("marks.lua"),
    include_str!("acked.lua"),
    include_str!("short_path.lua")
));

pub(crate) struct ShortStep {
    name: &'static str,
    key: String,
    field: Field,
    /// For a claim, the start of the record to write. For a success, the record as it was claimed.
    text: Arc<str>,
    rest: Vec<u8>,
}

impl Batched for ShortStep {
    type Answer = Option<String>;

    fn script() -> &'static Script {
        &SCRIPT
    }

    fn key(&self) -> &str {
        &self.key
    }

    fn write(&self, script: &mut Invocation) {
        script.arg(self.name).arg(&self.field[..]).arg(&*self.text).arg(&self.rest);
    }
}

/// All of a first claim's record but its times.
#[derive(Serialize)]
struct Head<'a> {
    v: u32,
    state: State,
    attempts: u32,
    seq: u64,
    token: &'a Token,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<&'a Digest>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ahead: bool,
}

impl Records {
    /// Claims an event that has no record.
    pub(crate) async fn claim_first(
        &self,
        id: Occurrence,
        wanted: &ClaimRequest,
        ahead: bool,
    ) -> anyhow::Result<Option<Lease>> {
        let ClaimRequest { token, sequence, digest, .. } = wanted;
        let is_plain = !wanted.in_place && !wanted.take_over && wanted.generation.is_none();
        let is_plain = is_plain && !wanted.peek && wanted.limits.is_none();
        let first = wanted.arrival.as_ref().filter(|copy| is_plain && copy.sequence == *sequence);
        let Some(copy) = first else { return Ok(None) };

        let (state, seq) = (State::Processing, *sequence);
        let head =
            Head { v: VERSION, state, attempts: 1, seq, token, digest: digest.as_ref(), ahead };
        let head = serde_json::to_string(&head)?;
        let head = &head[..head.len() - "}".len()];
        let (lease, timeout) = (millis(wanted.lease), millis(wanted.timeout));
        let mut rest = Vec::with_capacity(64);
        let [received, needs_noted] = [copy.received_at, copy.needs_noted.unwrap_or_default()]
            .map(|time| time.as_millisecond().cast_unsigned());
        for number in [seq, received, needs_noted, lease, timeout] {
            rest.extend(&number.to_be_bytes()[2..]);
        }
        for text in [token.as_str(), &copy.source] {
            rest.extend(text.bytes().chain([0]));
        }
        let Some((at, sent)) = self.run_short("claim", id, head.into(), rest).await? else {
            return Ok(None);
        };

        let now = at.as_millisecond().cast_unsigned();
        let (lease_until, deadline) = (now + lease, now + timeout);
        let text = format!(
            r#"{head},"at":{now},"first_try":{now},"lease_until":{lease_until},"deadline":{deadline}}}"#
        );
        Ok(Some(self.lease(id, wanted, serde_json::from_str(&text)?, text, sent)))
    }

    /// Trades a record that is still as it was claimed for a mark. Gives the time.
    pub(crate) async fn complete_first(
        &self,
        id: Occurrence,
        claimed: Arc<str>,
        mark: &Mark,
    ) -> anyhow::Result<Option<Timestamp>> {
        Ok(self.run_short("settle", id, claimed, mark.bytes.clone()).await?.map(|(at, _)| at))
    }

    /// Whether a mark says that this very copy has completed. Otherwise only a claim can tell.
    pub async fn has_completed(&self, id: Occurrence, copy: &Arrival) -> anyhow::Result<bool> {
        let Some(digest) = &copy.digest else { return Ok(false) };
        let [sequence, received] =
            [copy.sequence, copy.received_at.as_millisecond().cast_unsigned()]
                .map(u64::to_be_bytes);
        let Some(digest) = mark::unhex::<12>(digest.as_str()) else { return Ok(false) };
        let rest = [&sequence[2..], &received[2..], &digest].concat();
        Ok(self.run_short("look", id, Arc::default(), rest).await?.is_some())
    }

    async fn run_short(
        &self,
        name: &'static str,
        id: Occurrence,
        text: Arc<str>,
        rest: Vec<u8>,
    ) -> anyhow::Result<Option<(Timestamp, Instant)>> {
        let step = ShortStep { name, key: self.key(id), field: mark::field(id), text, rest };
        let (Some(answer), sent) = self.short_path.run(step).await? else { return Ok(None) };
        let (_, time) = answer.split_once(' ').context("Redis gave no time")?;
        Ok(Some((Timestamp::from_millisecond(time.parse()?)?, sent)))
    }
}
