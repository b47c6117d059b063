//! Everything that one worker has for one destination. Routes share no queue, slot or NATS
//! connection, so one destination never delays another.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hookonce_core::config::{Config, Name};
use hookonce_core::id::{EventId, Token};
use hookonce_core::{monitor::Readiness, streams::Streams};
use hookonce_records::{Presence, REDIS, Records, Redis};
use tokio::{sync::Semaphore, task::JoinHandle, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::breaker::Breaker;
use crate::metrics::Metrics;
use crate::outcome::{Outcome, Report};
use crate::policy::Policy;
use crate::target::Target;

/// What the routes of a worker have in common.
#[derive(Clone)]
pub struct Shared {
    pub redis: Redis,
    pub readiness: Readiness,
    pub metrics: Metrics,
    pub deliveries: TaskTracker,
    /// Start nothing more.
    pub stop: CancellationToken,
    /// Drop what is still running.
    pub give_up: CancellationToken,
}

impl Shared {
    /// Runs a task that the worker waits for when it stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.deliveries.spawn(self.give_up.clone().run_until_cancelled_owned(task))
    }
}

pub struct Route {
    pub name: Name,
    pub shared: Shared,
    pub streams: Streams,
    pub records: Records,
    pub target: Target,
    pub policy: Policy,
    pub lease: Duration,
    pub timeout: Duration,
    pub concurrency: usize,
    /// One for each handler that may run.
    pub slots: Semaphore,
    /// For the one event at a time that runs again after its worker vanished.
    pub suspect_slot: Semaphore,
    pub probe_turn: tokio::sync::Mutex<()>,
    breaker: Mutex<Breaker>,
    last_error: Mutex<Option<String>>,
}

impl Route {
    pub fn new(
        config: &Config,
        name: &Name,
        target: Target,
        streams: Streams,
        shared: &Shared,
    ) -> Arc<Self> {
        let destination = &config.destinations[name];
        Arc::new(Self {
            name: name.clone(),
            shared: shared.clone(),
            streams,
            records: Records::new(&shared.redis, &config.namespace, name),
            target,
            policy: Policy {
                retry: destination.retry,
                on_unknown: destination.on_unknown,
                retention: *config.nats.retention,
            },
            lease: *config.worker.lease,
            timeout: *destination.timeout,
            concurrency: destination.concurrency,
            slots: Semaphore::new(destination.concurrency),
            suspect_slot: Semaphore::new(1),
            probe_turn: tokio::sync::Mutex::default(),
            breaker: Mutex::new(Breaker::new(destination.on_unknown)),
            last_error: Mutex::default(),
        })
    }

    pub fn breaker(&self) -> MutexGuard<'_, Breaker> {
        self.breaker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn last_error(&self) -> MutexGuard<'_, Option<String>> {
        self.last_error.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_probe_due(&self) -> bool {
        let breaker = self.breaker();
        breaker.is_down() && !breaker.is_resting(Instant::now())
    }

    /// Learns from a try how the destination is doing.
    pub fn observe(&self, id: EventId, report: &Report, is_probe: bool) {
        *self.last_error() = (report.outcome != Outcome::Completed).then(|| report.summary.clone());
        let mut breaker = self.breaker();
        let was_down = breaker.is_down();
        breaker.observe(id, report.outcome, is_probe, Instant::now());
        match (was_down, breaker.is_down()) {
            (false, true) => {
                warn!(error = report.summary, "the destination is down; probing until it answers")
            }
            (true, false) => info!("the destination is up again"),
            _ => {}
        }
    }

    fn presence(&self) -> Presence {
        Presence {
            running: (self.concurrency - self.slots.available_permits()) as u64,
            down: self.breaker().is_down(),
            last_error: self.last_error().clone(),
        }
    }
}

/// Keeps telling Redis how the routes are doing, which also shows whether Redis is there.
pub async fn heartbeat(routes: &[Arc<Route>], shared: &Shared) -> Infallible {
    let worker = Token::random();
    loop {
        let mut announced = Ok(());
        for route in routes {
            let presence = route.presence();
            shared.metrics.presence(&route.name, &presence);
            if announced.is_ok() {
                announced = route.records.announce(&worker, &presence).await;
            }
        }
        shared.readiness.report(REDIS, &announced);
        sleep(Duration::from_millis(if announced.is_ok() { 1000 } else { 200 })).await;
    }
}
