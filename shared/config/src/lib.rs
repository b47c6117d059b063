//! The config: as it is written, as it is compiled for each process, and as it changes.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod diff;
mod file;
mod plan;
mod watch;

pub use diff::Fingerprint;
pub use file::*;
pub use plan::*;
pub use watch::Watch;
