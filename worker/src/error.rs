use std::fmt;

use crate::outcome::Outcome;

/// Why a handler failed. `?` turns any error into one that is retried.
///
/// The message is logged and kept in the record, so leave payloads and secrets out of it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Error {
    pub(crate) outcome: Outcome,
    message: String,
}

impl Error {
    /// The work was not done: try again after a backoff.
    pub fn retry(message: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Failed, message: message.to_string() }
    }

    /// Trying again cannot help: the event becomes a dead letter at once.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Refused, message: message.to_string() }
    }

    /// The work may have been done, as when a call timed out: `on_unknown` decides.
    pub fn unknown(message: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Unknown, message: message.to_string() }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::retry(format_args!("{:#}", anyhow::Error::from_boxed(error.into())))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
