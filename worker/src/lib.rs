//! Runs the business logic for each stored webhook once.
//!
//! The `hookonce-worker` binary serves `url`, `command` and `postgres` destinations. To write the
//! logic in Rust, give a destination `handler = "orders"` and build a worker of your own:
//!
//! ```no_run
//! use hookonce_worker::{Error, Event, Worker};
//!
//! async fn fulfil(event: Event) -> Result<(), Error> {
//!     let payment: serde_json::Value = event.json()?;
//!     println!("{} under key {}", payment["type"], event.idempotency_key());
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> std::process::ExitCode {
//!     Worker::new().handler("orders", fulfil).main().await
//! }
//! ```
#![warn(missing_docs)]

mod breaker;
mod delivery;
mod event;
mod first_copies;
mod handler;
mod health;
mod janitor;
mod lane;
mod look_ahead;
mod metrics;
mod outcome;
mod policy;
mod restore;
mod route;
mod target;
mod worker;

pub use event::Event;
pub use handler::{Error, Handler};
pub use worker::Worker;
