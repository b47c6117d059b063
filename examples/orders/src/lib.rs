//! A Rust handler that fulfils an order when its payment succeeds.
