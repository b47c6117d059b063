//! What every hookonce process shares: config, event ids, the stream layout and telemetry.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

pub mod arrival;
pub mod client;
pub mod config;
pub mod id;
pub mod monitor;
pub mod problem;
pub mod process;
pub mod reason;
#[cfg(feature = "streams")]
pub mod streams;
pub mod telemetry;
pub mod text;
pub mod tls;
#[cfg(feature = "traces")]
pub mod traces;
