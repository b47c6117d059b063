//! Event ids, and the hashes and random tokens that are made the same way.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What makes two requests to one source the same event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DedupKey {
    Id(String),
    /// A hash of an id that is too long or not text.
    HashedId([u8; 32]),
    /// A hash of the type and body.
    Content([u8; 32]),
    AlwaysNew,
}

/// The same for every copy of an event. It is the `Nats-Msg-Id` and names the event's records.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId(#[serde(with = "hex")] [u8; 32]);

impl EventId {
    pub fn new(source: &str, key: &DedupKey) -> Self {
        let source = source.as_bytes();
        Self(match key {
            DedupKey::Id(id) => framed_hash([source, b"id", id.as_bytes()]),
            DedupKey::HashedId(digest) | DedupKey::Content(digest) => {
                framed_hash([source, b"content", digest])
            }
            DedupKey::AlwaysNew => framed_hash([source, b"new", &random::<16>()]),
        })
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl From<[u8; 32]> for EventId {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for EventId {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// What runs once at a destination, and has a record, an `Idempotency-Key` and perhaps a dead letter.
///
/// An event with an id has one. An event known by its content has one for each dedup window.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Occurrence {
    pub id: EventId,
    /// When the copy that opened its window was received, in Unix milliseconds.
    pub opened: Option<i64>,
}

impl Occurrence {
    /// Only a forced replay has a `generation`.
    pub fn idempotency_key(&self, destination: &str, generation: Option<&Token>) -> String {
        let generation = generation.map_or("", Token::as_str);
        let opened = self.opened.map(i64::to_be_bytes);
        let parts = [destination.as_bytes(), &self.id.0, generation.as_bytes()];
        hex::encode(framed_hash(parts.into_iter().chain(opened.as_ref().map(|bytes| &bytes[..]))))
    }
}

impl From<EventId> for Occurrence {
    fn from(id: EventId) -> Self {
        Self { id, opened: None }
    }
}

/// `<event id>` or `<event id>.<opened>`, which also serves as the end of a NATS subject.
impl fmt::Display for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        self.opened.map_or(Ok(()), |opened| write!(f, ".{opened}"))
    }
}

impl fmt::Debug for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Occurrence {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Ok(match text.split_once('.') {
            Some((id, opened)) => Self { id: id.parse()?, opened: Some(opened.parse()?) },
            None => text.parse::<EventId>()?.into(),
        })
    }
}

/// Names a lock's owner, and then the verdict that the owner wrote.
///
/// Random, because a counter can be issued twice across a Redis failover.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(hex::encode(random::<8>()))
    }

    /// The same for the same label, so that a forced replay can be taken up again.
    pub fn from_label(label: &str) -> Self {
        Self(hex::encode(&framed_hash([label.as_bytes()])[..8]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// SHA-256 with each part's length before it, so that parts cannot run together.
pub fn framed_hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

/// Bytes from a generator fit for secrets.
pub fn random<const N: usize>() -> [u8; N] {
    rand::random()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(source: &str, id: &str) -> EventId {
        EventId::new(source, &DedupKey::Id(id.into()))
    }

    // Records are stored under these, so a change here would run old events again.
    #[test]
    fn ids_and_idempotency_keys_never_change() {
        let id = id("stripe", "evt_1");
        assert_eq!(
            id.to_string(),
            "a13b6de62ef562121b0104f1156627cd49cd9b4fe41d7b197f34d60a01716d13"
        );
        assert_eq!(
            Occurrence::from(id).idempotency_key("billing", None),
            "7b8c73012ca46445741bf802d562150235af6e79128e7b769042e3274ba841fd"
        );
        assert_eq!(
            EventId::new("stripe", &DedupKey::Content([7; 32])).to_string(),
            "933256d4266b6c970628a5fed1ce55c59ffebf2ca4e61f90b070d1105a1b24aa"
        );
    }

    #[test]
    fn parts_cannot_run_together() {
        assert_ne!(id("a", "idb"), id("aid", "b"));
        assert_ne!(id("a", &"x".repeat(32)), EventId::new("a", &DedupKey::Content([b'x'; 32])));
    }

    #[test]
    fn an_event_without_identity_is_always_new() {
        assert_ne!(
            EventId::new("a", &DedupKey::AlwaysNew),
            EventId::new("a", &DedupKey::AlwaysNew)
        );
    }

    #[test]
    fn the_key_differs_by_destination_generation_and_occurrence() {
        let id = Occurrence::from(id("stripe", "evt_1"));
        let key = id.idempotency_key("billing", None);
        let opened = |at| Occurrence { opened: Some(at), ..id }.idempotency_key("billing", None);
        assert!(key != opened(1) && opened(1) != opened(2));
        assert_ne!(key, id.idempotency_key("email", None));
        assert_ne!(key, id.idempotency_key("billing", Some(&Token::random())));
    }
}
