//! Why a delivery is dead. Its record and its dead letter both say.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// Out of attempts, or unreachable for the whole of `retention`.
    Exhausted,
    /// The destination said that it will never take this event.
    Refused,
    /// It may have run, and `on_unknown = "hold"` leaves that to a person.
    Unknown,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
        }
    }
}
