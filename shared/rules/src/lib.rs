//! Reads values out of a request: selectors, JSON and forms. It does no I/O.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

pub mod form;
pub mod json;
pub mod payload;
pub mod selector;
