//! Taking a record's lock, keeping it, and trading it for a verdict.

use std::sync::Arc;
use std::time::Duration;

use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::id::{Occurrence, Token};
use hookonce_core::reason::Reason;

use crate::deliveries::script::{ScriptRequest, millis};
use crate::{Record, Records, State};

/// What a claim asks for.
#[derive(Clone, Debug)]
pub struct ClaimRequest {
    /// Fresh for each delivery, and the same when an unanswered claim is repeated.
    pub token: Token,
    /// Of the occurrence's first copy in Events, as far as the message knows.
    pub sequence: u64,
    pub digest: Option<Digest>,
    /// Set for a message in Events. One in Retries holds work, so it is never a mere copy.
    pub arrival: Option<Arrival>,
    /// Go ahead even if the claim would be [`Claim::Copy`].
    pub in_place: bool,
    pub lease: Duration,
    pub timeout: Duration,
    pub max_attempts: u32,
    /// An attempt whose worker vanished ends `DEAD`, instead of running again.
    pub hold: bool,
    /// Go ahead even if the claim would be [`Claim::Abandoned`].
    pub take_over: bool,
    pub reopens: Option<Token>,
    pub generation: Option<Token>,
}

pub enum Claim {
    /// The lock is ours, and an attempt is counted.
    Won(Lease),
    /// Its worker vanished, and it may run again. Nothing has changed.
    Abandoned,
    /// Its worker vanished, and this claim marked it `DEAD`.
    MarkedDead(Record),
    /// Not to be run now. If it is not final, `wait` is how long that holds.
    Found { record: Record, wait: Duration },
    /// Another copy of the event runs, or has run. Nothing has changed.
    Copy(Record),
    /// The message was acked long ago, and a consumer that was made again has brought it back.
    Acked,
    /// Redis has lost its data, and nothing starts until the records are restored.
    Forgotten,
    /// Left alone, for the reason given.
    Unreadable(anyhow::Error),
}

pub struct Lease {
    records: Records,
    id: Occurrence,
    length: Duration,
    record: Record,
    claimed: Arc<str>,
}

#[derive(Debug, PartialEq)]
pub enum Ownership<T = ()> {
    Owned(T),
    /// Someone else has changed the record since.
    Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// `keep` is how long later copies are stopped.
    Completed {
        keep: Duration,
    },
    /// `refund` gives the attempt back.
    Failed {
        error: String,
        delay: Duration,
        refund: bool,
    },
    Dead {
        error: String,
        reason: Reason,
    },
}

impl Records {
    pub async fn claim(&self, id: Occurrence, wanted: &ClaimRequest) -> anyhow::Result<Claim> {
        let request = ScriptRequest {
            step: "claim",
            token: wanted.token.as_str(),
            seq: Some(wanted.sequence),
            digest: wanted.digest.as_ref(),
            copy: wanted.arrival.as_ref().map(Into::into),
            in_place: wanted.in_place,
            lease_ms: Some(millis(wanted.lease)),
            timeout_ms: Some(millis(wanted.timeout)),
            max_attempts: Some(wanted.max_attempts),
            hold: wanted.hold,
            take_over: wanted.take_over,
            reopens: wanted.reopens.as_ref(),
            generation: wanted.generation.as_ref(),
            ..ScriptRequest::default()
        };
        let answer = self.run(id, &request, Arc::default()).await?;
        Ok(match (answer.word.as_str(), answer.record()) {
            ("acked", _) => Claim::Acked,
            ("forgotten", _) => Claim::Forgotten,
            ("void", _) => Claim::Unreadable(anyhow::anyhow!("its claim was handed back")),
            (_, Err(error)) => Claim::Unreadable(error),
            ("claimed", Ok(record)) => Claim::Won(Lease {
                records: self.clone(),
                id,
                length: wanted.lease,
                record,
                claimed: answer.stored.into(),
            }),
            ("copy", Ok(record)) => Claim::Copy(record),
            ("abandoned", _) => Claim::Abandoned,
            ("buried", Ok(record)) => Claim::MarkedDead(record),
            (_, Ok(record)) => Claim::Found { record, wait: answer.wait },
        })
    }

    /// Undoes a claim that went unanswered and was not acted on, even if Redis has yet to run it.
    pub async fn hand_back(&self, id: Occurrence, token: &Token) -> anyhow::Result<()> {
        let request =
            ScriptRequest { step: "hand_back", token: token.as_str(), ..ScriptRequest::default() };
        self.run(id, &request, Arc::default()).await.map(drop)
    }
}

impl Lease {
    /// The record as it was claimed.
    pub fn record(&self) -> &Record {
        &self.record
    }

    pub async fn renew(&self) -> anyhow::Result<Ownership> {
        let request = ScriptRequest {
            step: "renew",
            token: self.record.token.as_str(),
            lease_ms: Some(millis(self.length)),
            ..ScriptRequest::default()
        };
        let answer = self.records.run(self.id, &request, self.claimed.clone()).await?;
        Ok(if answer.word == "owned" { Ownership::Owned(()) } else { Ownership::Lost })
    }

    /// Writes the verdict with what the destination answered, and gives the record that results.
    pub async fn settle(
        &self,
        verdict: &Verdict,
        status: Option<i32>,
        output: &str,
    ) -> anyhow::Result<Ownership<Record>> {
        let token = self.record.token.as_str();
        let output = Some(output).filter(|output| !output.is_empty());
        let request =
            ScriptRequest { step: "settle", token, status, output, ..ScriptRequest::default() };
        let request = match *verdict {
            Verdict::Completed { keep } => ScriptRequest {
                state: Some(State::Completed),
                keep_ms: Some(millis(keep)),
                ..request
            },
            Verdict::Failed { ref error, delay, refund } => ScriptRequest {
                state: Some(State::Failed),
                error: Some(error),
                delay_ms: Some(millis(delay)),
                refund,
                ..request
            },
            Verdict::Dead { ref error, reason } => ScriptRequest {
                state: Some(State::Dead),
                error: Some(error),
                reason: Some(reason),
                ..request
            },
        };
        let answer = self.records.run(self.id, &request, self.claimed.clone()).await?;
        Ok(if answer.word == "owned" {
            Ownership::Owned(answer.record()?)
        } else {
            Ownership::Lost
        })
    }
}
