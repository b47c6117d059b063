//! What it takes to judge one copy of an event against the others, without its body.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::id::{EventId, Occurrence};
use crate::values::Name;

/// A copy as it stands in Events.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub id: EventId,
    pub source: Name,
    pub sequence: u64,
    pub received_at: Timestamp,
    /// Version 1 envelopes have none.
    pub digest: Option<Digest>,
    /// How long its record is kept.
    pub keep: Duration,
    /// Set if its identity is its content.
    pub window: Option<Window>,
    /// It cannot be judged unless Redis holds the notes of the copies stored before this time.
    pub needs_noted: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub length: Duration,
    /// The occurrence that it is if it falls in no earlier copy's window.
    pub opens: Occurrence,
}

/// Tells copies of one event apart: 16 hex digits for what the copy says, then 8 for its bytes.
/// A true retry can differ in the second alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(Box<str>);

/// The fingerprint 0 fits every other. An event from its provider's API has it, as the webhook may
/// be rendered otherwise.
const ANY: &str = "0000000000000000";

impl Digest {
    pub fn new(fingerprint: u64, body: &[u8]) -> Self {
        Self(format!("{fingerprint:016x}{:08x}", xxh3_64(body) as u32).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same for a true retry, and different for a changed copy.
    pub fn fingerprint(&self) -> &str {
        self.0.get(..16).unwrap_or(&self.0)
    }

    /// Whether it is of a changed copy of `other`, and not of a true retry.
    pub fn differs_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.fingerprint(), other.fingerprint());
        ours != theirs && ours != ANY && theirs != ANY
    }
}

/// How long a finished event's later copies are stopped: as long as NATS or the provider can bring one.
pub fn remembered_for(retention: Duration, dedup_window: Duration) -> Duration {
    retention.max(dedup_window)
}
