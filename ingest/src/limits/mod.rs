//! What keeps a public port bounded, whoever is sending.

mod body;
mod connections;
mod memory;
mod rate;

pub use body::read_body;
pub use connections::{Connection, Connections};
pub use memory::{Memory, MemoryPermit};
pub use rate::RateLimiter;
