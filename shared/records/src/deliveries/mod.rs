//! The records of deliveries, and what workers tell each other. `record.lua` alone writes a record.

pub mod erased;
pub mod lease;
pub mod notes;
pub mod progress;
pub mod record;
pub mod records;
pub mod script;
pub mod sweep;
pub mod windows;
pub mod worker_status;
