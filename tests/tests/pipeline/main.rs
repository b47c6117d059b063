//! The promise, end to end: real processes on real servers.
#![allow(clippy::unwrap_used, reason = "a test's helpers should fail it on the spot")]

mod cli;
mod command;
mod field;
mod ingest;
mod limits;
mod once;
mod providers;
mod retries;
mod traces;
mod url;
