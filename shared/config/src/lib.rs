//! The config file.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

mod file;

pub use file::*;
