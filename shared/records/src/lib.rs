//! Leases and records, for the worker and the proxy.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

pub mod keys;
mod lease;
pub mod postgres;
mod presence;
mod record;
mod records;
mod redis;
mod script;

pub use lease::{Claim, Lease, Ownership, Terms, Verdict};
pub use presence::Presence;
pub use record::{Failure, Record, State};
pub use records::{Discard, Records};

pub use self::redis::{REDIS, Redis};
