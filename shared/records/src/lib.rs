//! Leases and records, for the worker and the proxy.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod erased;
pub mod keys;
mod lease;
mod notes;
pub mod postgres;
mod presence;
mod progress;
mod record;
mod records;
mod redis;
mod script;
mod sweep;
mod windows;

pub use erased::{Erased, Erasures};
pub use lease::{Claim, Lease, Ownership, Terms, Verdict};
pub use notes::Death;
pub use presence::{Heard, Presence};
pub use progress::{RestoreStep, Restoring};
pub use record::{Failure, Record, State};
pub use records::{Discard, Records};
pub use sweep::{Sweep, Sweepable};
pub use windows::{Placed, Placing};

pub use self::redis::{REDIS, Redis};
