//! The config, compiled into the immutable slices that each part of a process needs.
//!
//! Compiling a slice resolves its secrets and no others.

mod streams;

pub use streams::StreamsPlan;
