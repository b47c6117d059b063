//! Taking a record's lock, keeping it, and trading it for a verdict.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::id::{Occurrence, Token};
use hookonce_core::reason::Reason;
use tokio::time::Instant;

use crate::deliveries::mark::Mark;
use crate::deliveries::script::{ScriptRequest, millis};
use crate::{Limit, Limits, Record, Records, Skipped, State};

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
    pub limits: Option<Limits>,
    /// Where it would be won, answer [`Claim::Runnable`].
    pub peek: bool,
}

impl ClaimRequest {
    fn is_counted(&self) -> bool {
        self.limits.as_ref().is_some_and(|limits| limits.max_running.is_some())
    }
}

pub enum Claim {
    /// The lock is ours, and an attempt is counted.
    Won(Lease),
    /// It could run, but for a limit. Nothing has changed.
    Limited(Limit, Duration),
    /// It could run. Nothing has changed.
    Runnable,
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
    /// Redis has lost its data, or the notes that this copy needs. They must be put back first.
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
    began: Instant,
    took: OnceLock<Duration>,
    /// Toward `max_running`.
    counted: bool,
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
    /// Failed with a 429, which slows the whole destination after a `pause`.
    Throttled {
        error: String,
        delay: Duration,
        refund: bool,
        pause: Duration,
    },
    /// There was no try.
    Skipped {
        why: Skipped,
        keep: Duration,
    },
    Dead {
        error: String,
        reason: Reason,
    },
}

impl Records {
    pub async fn claim(&self, id: Occurrence, wanted: &ClaimRequest) -> anyhow::Result<Claim> {
        if let Some(lease) = self.claim_first(id, wanted, false).await? {
            return Ok(Claim::Won(lease));
        }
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
            limits: wanted.limits.as_ref(),
            counted: wanted.is_counted(),
            peek: wanted.peek,
            ..ScriptRequest::default()
        };
        let (answer, sent) = self.script.run(self.step(id, &request, Arc::default())?).await?;
        if let Some(limit) = Limit::named(&answer.word) {
            return Ok(Claim::Limited(limit, answer.wait));
        }
        Ok(match (answer.word.as_str(), answer.record()) {
            ("runnable", _) => Claim::Runnable,
            ("acked", _) => Claim::Acked,
            ("forgotten", _) => Claim::Forgotten,
            ("void", _) => Claim::Unreadable(anyhow::anyhow!("its claim was handed back")),
            (_, Err(error)) => Claim::Unreadable(error),
            ("claimed", Ok(record)) => {
                Claim::Won(self.lease(id, wanted, record, answer.stored, sent))
            }
            ("copy", Ok(record)) => Claim::Copy(record),
            ("abandoned", _) => Claim::Abandoned,
            ("buried", Ok(record)) => Claim::MarkedDead(record),
            (_, Ok(record)) => Claim::Found { record, wait: answer.wait },
        })
    }

    /// Claims an event before it has a slot, but only if it has no record. Until the lease is
    /// renewed or settled, the attempt does not count if its worker vanishes.
    pub async fn claim_ahead(
        &self,
        id: Occurrence,
        wanted: &ClaimRequest,
    ) -> anyhow::Result<Option<Lease>> {
        self.claim_first(id, wanted, true).await
    }

    pub(crate) fn lease(
        &self,
        id: Occurrence,
        wanted: &ClaimRequest,
        record: Record,
        text: String,
        began: Instant,
    ) -> Lease {
        let (records, length) = (self.clone(), wanted.lease);
        Lease {
            records,
            id,
            length,
            record,
            claimed: text.into(),
            took: OnceLock::new(),
            began,
            counted: wanted.is_counted(),
        }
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

    /// Just before Redis began to count its timeout. A handler whose time counts from here is
    /// over before anyone may take its event.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// For the verdict to say how long the handler ran, which may be less than the lock was held.
    pub fn note_duration(&self, took: Duration) {
        _ = self.took.set(took);
    }

    pub async fn renew(&self) -> anyhow::Result<Ownership> {
        let request = ScriptRequest {
            step: "renew",
            token: self.record.token.as_str(),
            lease_ms: Some(millis(self.length)),
            counted: self.counted,
            ..ScriptRequest::default()
        };
        let answer = self.records.run(self.id, &request, self.claimed.clone()).await?;
        Ok(if answer.word == "owned" { Ownership::Owned(()) } else { Ownership::Lost })
    }

    /// Undoes a claim that was made ahead. The record that is left expires after `keep`.
    pub async fn release(&self, keep: Duration) -> anyhow::Result<()> {
        let request = ScriptRequest {
            step: "release",
            token: self.record.token.as_str(),
            keep_ms: Some(millis(keep)),
            ..ScriptRequest::default()
        };
        self.records.run(self.id, &request, Arc::default()).await.map(drop)
    }

    /// Writes the verdict with what the destination answered, and gives the record that results.
    pub async fn settle(
        &self,
        verdict: &Verdict,
        status: Option<i32>,
        output: &str,
    ) -> anyhow::Result<Ownership<Record>> {
        let token = self.record.token.as_str();
        let took_ms = self.took.get().copied().map(millis);
        let mark = match *verdict {
            Verdict::Completed { keep } => {
                Mark::completed(&self.record, keep, status, output, took_ms)
            }
            _ => None,
        };
        let output = Some(output).filter(|output| !output.is_empty());
        if let Some(mark) = &mark
            && !self.counted
            && let Some(at) =
                self.records.complete_first(self.id, self.claimed.clone(), mark).await?
        {
            return Ok(Ownership::Owned(Record {
                state: State::Completed,
                at,
                expires: Some(at + mark.keep),
                first_try: None,
                took: mark.took,
                status,
                output: output.map(str::to_owned),
                ..self.record.clone()
            }));
        }
        let request = ScriptRequest {
            step: "settle",
            took_ms,
            token,
            counted: self.counted,
            status,
            output,
            mark,
            ..ScriptRequest::default()
        };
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
            Verdict::Throttled { ref error, delay, refund, pause } => ScriptRequest {
                state: Some(State::Failed),
                error: Some(error),
                delay_ms: Some(millis(delay)),
                slow_ms: Some(millis(pause)),
                refund,
                ..request
            },
            Verdict::Skipped { why, keep } => ScriptRequest {
                state: Some(State::Skipped),
                skipped: Some(why),
                keep_ms: Some(millis(keep)),
                refund: true,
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
