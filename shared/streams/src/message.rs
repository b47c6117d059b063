//! What a stream stores. The payload is the webhook's body, untouched. All else is JSON in
//! headers of our own, so a sender's text never becomes a NATS header, and a search can skip bodies.

use std::time::Duration;

use async_nats::{HeaderMap, HeaderValue};
use bytes::Bytes;
use hookonce_core::arrival::{Arrival, Digest, Window, remembered_for};
use hookonce_core::id::{EventId, Occurrence, Token};
use hookonce_core::reason::Reason;
use hookonce_core::values::Name;
use hookonce_expressions::{Body, Failure, Input, LARGEST_BODY};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A version 1 worker would run each occurrence under the first one's record, so it must leave these.
const VERSION: u32 = 2;
const ENVELOPE: &str = "Hookonce-Envelope";
const ORIGIN: &str = "Hookonce-Origin";
const LETTER: &str = "Hookonce-Letter";

/// What a message needs of the server's `max_payload` beside its body: NATS's limit on headers.
pub const ENVELOPE_ROOM: usize = 64 * 1024;
/// Leaves a copy room for its origin and dead letter.
const MAX_ENVELOPE: usize = 48 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    v: u32,
    pub id: EventId,
    pub source: Name,
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    pub received_at: Timestamp,
    dedup_ms: u64,
    /// Its identity is its content, and so lasts for one dedup window.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_content: bool,
    /// From version 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Matched by ingest, so that workers with another config agree on where the event goes.
    pub destinations: Vec<Name>,
    /// Values are Latin-1, so that any bytes fit in JSON.
    headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_suffix: Option<String>,
    /// Cut from a batch, so the provider's signature no longer fits the body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub split: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered: Option<Recovered>,
}

/// How an event came, if ingest did not accept it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recovered {
    /// From the provider's API.
    Fetched,
    /// From a refused request.
    Retried,
}

impl Envelope {
    pub fn dedup_window(&self) -> Duration {
        Duration::from_millis(self.dedup_ms)
    }

    /// The occurrence that it is, unless it falls in an earlier copy's window.
    fn own_occurrence(&self) -> Occurrence {
        Occurrence {
            id: self.id,
            opened: self.by_content.then(|| self.received_at.as_millisecond()),
        }
    }

    pub fn arrival(&self, sequence: u64, retention: Duration) -> Arrival {
        // Version 1 does not say. Its window is noted all the same, for copies in version 2.
        let may_be_content = self.by_content || self.v == 1 && self.provider_id.is_none();
        let window = Window { length: self.dedup_window(), opens: self.own_occurrence() };
        Arrival {
            id: self.id,
            source: self.source.clone(),
            sequence,
            received_at: self.received_at,
            digest: self.digest.clone(),
            keep: remembered_for(retention, self.dedup_window()),
            window: may_be_content.then_some(window),
            needs_noted: None,
        }
    }

    /// The sender's headers that were kept.
    pub fn headers(&self) -> http::HeaderMap {
        let header = |(name, value): &(String, String)| {
            let bytes: Vec<u8> = value.chars().map(|character| character as u8).collect();
            Some((name.parse::<http::HeaderName>().ok()?, http::HeaderValue::try_from(bytes).ok()?))
        };
        self.headers.iter().filter_map(header).collect()
    }
}

/// Where a copy in Retries or Dead came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The event's sequence in Events.
    pub sequence: u64,
    /// See [`Occurrence::opened`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened: Option<i64>,
    /// Set by a replay: the one verdict that this copy may undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reopens: Option<Token>,
    /// Set by a forced replay, to change the `Idempotency-Key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<Token>,
}

/// Why a copy is in Dead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetterInfo {
    pub verdict: Token,
    pub reason: Reason,
    pub attempts: u32,
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub envelope: Envelope,
    pub body: Bytes,
    pub origin: Option<Origin>,
    pub letter: Option<DeadLetterInfo>,
    /// The envelope as stored, so that a copy keeps fields added by a newer release.
    stored: HeaderValue,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}, and this release reads up to {VERSION}; upgrade hookonce")]
    Newer(u32),
    #[error(
        "its {0} header is missing or damaged; remove it with `nats stream rmm`, and publish to hookonce's streams only through ingest"
    )]
    Damaged(&'static str),
}

impl Message {
    /// A new event, or `None` if its headers and query are too large to store.
    pub fn new(
        source: &Name,
        webhook: hookonce_providers::Verified,
        dedup_window: Duration,
        destinations: impl FnOnce(Option<&str>, Option<&str>) -> Vec<Name>,
    ) -> Option<Self> {
        let webhook = webhook.into_inner();
        let latin1 =
            |value: &http::HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
        let envelope = Envelope {
            v: VERSION,
            id: EventId::new(source, &webhook.key),
            source: source.clone(),
            destinations: destinations(webhook.event_type.as_deref(), webhook.action.as_deref()),
            action: webhook.action,
            by_content: matches!(webhook.key, hookonce_core::id::DedupKey::Content(_)),
            digest: Some(Digest::new(webhook.fingerprint, &webhook.body)),
            event_type: webhook.event_type,
            provider_id: match webhook.key {
                hookonce_core::id::DedupKey::Id(id) => Some(id),
                _ => None,
            },
            received_at: Timestamp::now(),
            dedup_ms: dedup_window.as_millis() as u64,
            headers: webhook
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), latin1(value)))
                .collect(),
            query: webhook.query,
            path_suffix: webhook.path_suffix,
            split: webhook.split,
            traceparent: hookonce_service::traces::traceparent(),
            recovered: None,
        };
        let stored = encode(&envelope);
        let fits = stored.as_str().len() <= MAX_ENVELOPE;
        fits.then_some(Self { envelope, body: webhook.body, origin: None, letter: None, stored })
    }

    /// Marks a new event, and lets `edit` change more of its envelope.
    pub fn recovered(mut self, how: Recovered, edit: impl FnOnce(&mut Envelope)) -> Self {
        self.envelope.recovered = Some(how);
        if how == Recovered::Fetched {
            self.envelope.digest = Some(Digest::new(0, &self.body));
        }
        edit(&mut self.envelope);
        Self { stored: encode(&self.envelope), ..self }
    }

    pub fn read(headers: Option<&HeaderMap>, body: Bytes) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }

        let get = |name| headers.and_then(|headers| headers.get(name));
        let stored = get(ENVELOPE).ok_or(Unreadable::Damaged(ENVELOPE))?;
        let envelope = match decode::<Envelope>(ENVELOPE, stored) {
            Ok(envelope) if (1..=VERSION).contains(&envelope.v) => envelope,
            _ => match decode::<Version>(ENVELOPE, stored)?.v {
                newer if newer > VERSION => return Err(Unreadable::Newer(newer)),
                _ => return Err(Unreadable::Damaged(ENVELOPE)),
            },
        };
        let origin = get(ORIGIN).map(|value| decode(ORIGIN, value)).transpose()?;
        let letter = get(LETTER).map(|value| decode(LETTER, value)).transpose()?;
        Ok(Self { envelope, body, origin, letter, stored: stored.clone() })
    }

    /// In Events, the occurrence that it is unless it falls in an earlier copy's window.
    pub fn occurrence(&self) -> Occurrence {
        match &self.origin {
            Some(origin) => Occurrence { id: self.envelope.id, opened: origin.opened },
            None => self.envelope.own_occurrence(),
        }
    }

    /// Whether it says something else than `other`, a copy of the same event. Both have their bodies.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (&self.envelope.digest, &other.envelope.digest) {
            (Some(ours), Some(theirs)) => ours.differs_from(theirs),
            _ => self.body != other.body,
        }
    }

    /// About what it takes up in a stream.
    pub fn size(&self) -> usize {
        self.body.len() + self.stored.as_str().len()
    }

    /// As expressions see it.
    pub fn input(&self) -> Result<Input, Failure> {
        let (event, headers) = (&self.envelope, self.envelope.headers());
        let body = hookonce_providers::decode_body(&headers, &self.body, LARGEST_BODY as u64);
        Ok(Input {
            id: event.id.to_string(),
            provider_id: event.provider_id.clone(),
            source: event.source.to_string(),
            event_type: event.event_type.clone(),
            received_at: event.received_at,
            query: event.query.clone(),
            body: body.map_err(|_| Failure::new("the body is over 32 MiB once it is decoded"))?,
            headers,
        })
    }

    /// For a handler, and never to be stored. It has none of the sender's headers, nor its query.
    pub fn transformed(&self, body: Body) -> Self {
        let headers = vec![("content-type".into(), body.content_type().into())];
        let envelope = Envelope { headers, query: None, ..self.envelope.clone() };
        Self { envelope, body: body.bytes, origin: None, letter: None, stored: self.stored.clone() }
    }

    /// The same event, for Retries or, with a dead letter, for Dead.
    pub fn copy(&self, origin: Origin, letter: Option<DeadLetterInfo>) -> Self {
        Self { origin: Some(origin), letter, ..self.clone() }
    }

    pub(super) fn nats_headers(&self, message_id: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(async_nats::header::NATS_MESSAGE_ID, HeaderValue::from_lossy(message_id));
        headers.insert(ENVELOPE, self.stored.clone());
        if let Some(origin) = &self.origin {
            headers.insert(ORIGIN, encode(origin));
        }
        if let Some(letter) = &self.letter {
            headers.insert(LETTER, encode(letter));
        }
        headers
    }
}

pub(crate) fn encode(value: &impl Serialize) -> HeaderValue {
    let json = serde_json::to_string(value).expect("plain data always serializes");
    // NATS finds its own headers by searching the whole block for their names.
    HeaderValue::from_lossy(&json.replace("Nats-", r"Nats\u002d"))
}

fn decode<T: DeserializeOwned>(name: &'static str, value: &HeaderValue) -> Result<T, Unreadable> {
    serde_json::from_str(value.as_str()).map_err(|_| Unreadable::Damaged(name))
}
