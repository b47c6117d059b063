//! What a release promises to keep: its flags, config keys and stored data. See `docs/compatibility.md`.
#![allow(clippy::unwrap_used, reason = "a test's helpers should fail it on the spot")]

mod help;
mod manual;
mod stored;
