//! What keeps a public port bounded, whoever is sending.

mod body;
mod connections;
mod memory;

pub use body::read_body;
pub use connections::{Connection, Connections};
pub use memory::{Claim, Memory};
