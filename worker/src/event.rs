use std::sync::Arc;
use std::time::SystemTime;

use hookonce_core::id::{Occurrence, Token};
use hookonce_streams::Message;
use serde::Deserialize;

use crate::Error;

/// One attempt at one webhook.
#[derive(Clone)]
#[non_exhaustive]
pub struct Event {
    pub(crate) message: Arc<Message>,
    pub(crate) id: String,
    pub(crate) idempotency_key: String,
    pub(crate) occurrence: Occurrence,
    pub(crate) generation: Option<Token>,
    pub(crate) attempt: u32,
}

impl Event {
    /// hookonce's id for the event: 64 hex digits, the same for every copy. An event that is
    /// known by its content has the same id in each dedup window, and another idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The same on every attempt at this destination. Pass it on to whatever the handler calls.
    pub fn idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// The name of the source in the config.
    pub fn source(&self) -> &str {
        &self.message.envelope.source
    }

    /// The provider's name for this kind of event, such as `payment_intent.succeeded`.
    pub fn event_type(&self) -> Option<&str> {
        self.message.envelope.event_type.as_deref()
    }

    /// Counts from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When ingest received it.
    pub fn received_at(&self) -> SystemTime {
        self.message.envelope.received_at.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The sender's headers that ingest kept.
    pub fn headers(&self) -> http::HeaderMap {
        self.message.envelope.headers()
    }

    /// The request's query, as it was sent.
    pub fn query(&self) -> Option<&str> {
        self.message.envelope.query.as_deref()
    }

    /// What the final `*` of the source's `path` matched, still percent-encoded.
    pub fn path_suffix(&self) -> Option<&str> {
        self.message.envelope.path_suffix.as_deref()
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &[u8] {
        &self.message.body
    }

    /// The body as JSON. A body that does not fit `T` never will, so the error is [permanent](Error::permanent).
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        serde_json::from_slice(self.body_without_bom()).map_err(|error| {
            // serde's own message quotes the payload, and errors are logged.
            let (wanted, line, column) = (std::any::type_name::<T>(), error.line(), error.column());
            Error::permanent(format!(
                "the body is not JSON that fits {wanted}, at line {line} column {column}"
            ))
        })
    }

    fn body_without_bom(&self) -> &[u8] {
        self.body().strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.body())
    }
}

/// Leaves out the payload.
impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event")
            .field("id", &self.id)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}
