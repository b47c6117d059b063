//! `Idempotency-Key` for payment APIs: a client that retries `POST /charges` is charged once.
//!
//! ```no_run
//! use axum::{Router, http::HeaderName, routing::post};
//! use hookonce_idempotency::{IdempotencyLayer, Store};
//!
//! # fn main() -> Result<(), hookonce_idempotency::Error> {
//! # async fn charge() {}
//! let store = Store::redis("redis://127.0.0.1:6379", "payments")?;
//! let idempotency = IdempotencyLayer::new(store, [HeaderName::from_static("x-account-id")]);
//! let app: Router = Router::new().route("/charges", post(charge)).layer(idempotency);
//! # Ok(())
//! # }
//! ```
//!
//! The layer acts on a POST or PATCH with an `Idempotency-Key` or `X-Idempotency-Key` header, and
//! leaves all other requests alone.
//!
//! | Request | Answer |
//! |---|---|
//! | the first with its key | runs to the end, even if the client hangs up; its response is stored |
//! | a repeat of a finished one | the stored response, with `Idempotent-Replayed: true` |
//! | a repeat of a running one | 409, unless it may [`wait`](IdempotencyLayer::wait) |
//! | the same key with another method, path, query, body or account | 422 |
//! | a repeat that lacks a `scope` header, with other credentials than the first | 403 |
//! | any, while the store is unreachable | 503, and that attempt does not run |
//! | one that outlasts the timeout | 504, but it runs on; see [`late_answer`](IdempotencyLayer::late_answer) |
//! | one that never answered, panicked or lost its process | 504; see [`OnUnknown`] |
//!
//! A replay does not reach the inner service, so put authentication outside this layer.
#![warn(missing_docs)]

mod asked;
mod body;
mod guard;
mod key;
mod layer;
mod lease;
mod metrics;
mod once;
#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod proxy;
mod redirect;
mod refusal;
mod response;
mod run;
mod store;

pub use layer::{Idempotency, IdempotencyLayer, OnUnknown};
pub use store::{Error, Store};
