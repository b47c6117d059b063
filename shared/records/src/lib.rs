//! Leases and records, for the worker and the proxy.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod deliveries;
pub mod idempotency;
pub mod postgres;
mod redis;
mod schedule;

pub use deliveries::erased::{Erased, Erasures};
pub use deliveries::history;
pub use deliveries::lease::{Claim, ClaimRequest, Lease, Ownership, Verdict};
pub use deliveries::limits::{Limit, Limits};
pub use deliveries::notes::Death;
pub use deliveries::progress::{Noted, RestoreStep, Restoring};
pub use deliveries::record::{Failure, Record, Skipped, State};
pub use deliveries::records::{Discard, Records};
pub use deliveries::runs::Run;
pub use deliveries::sweep::{Horizon, Sweep, Sweepable};
pub use deliveries::windows::{Placed, Placing};
pub use deliveries::worker_status::{Heard, WorkerStatus};
pub use schedule::*;

pub use self::redis::{REDIS, Redis};
