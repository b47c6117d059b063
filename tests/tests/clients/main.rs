//! hookonce as a client of other people's servers: PostgreSQL, its poolers, and HTTP.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod both;
mod connections;
mod pgbouncer;
mod postgres;
mod tls;
