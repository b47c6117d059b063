//! The config file.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod file;
mod plan;

pub use file::*;
pub use plan::*;
