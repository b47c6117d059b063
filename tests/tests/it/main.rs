//! The end-to-end tests. They are one binary, so that they link once and run side by side.
#![allow(clippy::unwrap_used, reason = "a test's helpers should fail it on the spot")]

mod admin;
mod chaos;
mod clients;
mod faults;
mod idempotency;
mod pipeline;
mod senders;
mod surface;
