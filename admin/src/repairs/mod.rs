//! What a person can change: pauses, dead letters, replays, erasure and pruning.

pub mod control;
pub mod dead;
pub mod erase;
pub mod prune;
pub mod replay;
pub mod retention;
