#![allow(clippy::unwrap_used)]

mod batches;
mod delivery;
mod generic;
mod handshakes;
mod identity;
mod paypal;
mod properties;
mod settings;
mod signatures;
mod support;
mod vectors;
