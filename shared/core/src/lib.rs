//! Ids, checked values, secrets and safe text. It depends on no other hookonce crate.
//!
//! Internal to hookonce: nothing here is a stable API.
#![doc(hidden)]

pub mod arrival;
pub mod headers;
pub mod id;
pub mod key_rules;
pub mod metrics;
pub mod multipart;
pub mod problem;
pub mod reason;
pub mod secret;
pub mod text;
pub mod tls;
pub mod values;
