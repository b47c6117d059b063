//! What every long-running process has: flags, signals, logs, traces, readiness and an HTTP client.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

pub mod client;
pub mod monitor;
pub mod process;
pub mod telemetry;
pub mod traces;
