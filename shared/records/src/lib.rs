//! Leases and records, for the worker and the proxy.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod deliveries;
pub mod idempotency;
pub mod postgres;
mod redis;

pub use deliveries::erased::{Erased, Erasures};
pub use deliveries::lease::{Claim, ClaimRequest, Lease, Ownership, Verdict};
pub use deliveries::notes::Death;
pub use deliveries::progress::{RestoreStep, Restoring};
pub use deliveries::record::{Failure, Record, State};
pub use deliveries::records::{Discard, Records};
pub use deliveries::sweep::{Sweep, Sweepable};
pub use deliveries::windows::{Placed, Placing};
pub use deliveries::worker_status::{Heard, WorkerStatus};

pub use self::redis::{REDIS, Redis};
