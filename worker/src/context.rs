//! What the destinations of one worker have in common.

use std::sync::Arc;

use hookonce_core::values::Name;
use hookonce_records::Redis;
use hookonce_service::monitor::Readiness;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

#[derive(Clone)]
pub struct WorkerContext {
    pub namespace: Name,
    pub redis: Redis,
    pub readiness: Readiness,
    pub metrics: Metrics,
    /// For the one event at a time, of any destination, that runs again after its worker vanished.
    pub suspect_slot: Arc<Semaphore>,
    /// The process is draining. A reload stops only a runner, and sets no such deadline.
    pub stop: CancellationToken,
    /// Drop what is still running.
    pub give_up: CancellationToken,
}
