//! Leases and records, for the worker and the proxy.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod erased;
pub mod keys;
mod lease;
mod notes;
pub mod postgres;
mod progress;
mod record;
mod records;
mod redis;
mod script;
mod sweep;
mod windows;
mod worker_status;

pub use erased::{Erased, Erasures};
pub use lease::{Claim, ClaimRequest, Lease, Ownership, Verdict};
pub use notes::Death;
pub use progress::{RestoreStep, Restoring};
pub use record::{Failure, Record, State};
pub use records::{Discard, Records};
pub use sweep::{Sweep, Sweepable};
pub use windows::{Placed, Placing};
pub use worker_status::{Heard, WorkerStatus};

pub use self::redis::{REDIS, Redis};
