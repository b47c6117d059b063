#![allow(clippy::unwrap_used)]

mod batches;
mod bodies;
mod copies;
mod delivery;
mod generic;
mod handshakes;
mod identity;
mod mailgun;
mod meta;
mod methods;
mod paypal;
mod properties;
mod settings;
mod shared_ids;
mod signatures;
mod support;
mod vectors;
