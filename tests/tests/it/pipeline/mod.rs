//! The promise, end to end: real processes on real servers.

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
