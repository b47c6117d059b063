//! Everything that one worker has for one destination. Routes share no queue, slot or NATS
//! connection, so one destination never delays another.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hookonce_config::Config;
use hookonce_core::arrival::Arrival;
use hookonce_core::id::Token;
use hookonce_core::values::Name;
use hookonce_records::{REDIS, Records, Redis, WorkerStatus};
use hookonce_service::monitor::Readiness;
use hookonce_streams::{Envelope, Scanned, StoppedCopies, Streams};
use tokio::sync::{Semaphore, watch};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::first_copies::FirstCopies;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::outcome::Report;
use crate::policy::Policy;
use crate::target::Target;

/// What the routes of a worker have in common.
#[derive(Clone)]
pub struct Shared {
    pub redis: Redis,
    pub readiness: Readiness,
    pub metrics: Metrics,
    pub deliveries: TaskTracker,
    /// For the one event at a time, of any destination, that runs again after its worker vanished.
    pub suspect_slot: Arc<Semaphore>,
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
    pub late_answer: Duration,
    pub concurrency: usize,
    /// One for each handler that may run.
    pub slots: Semaphore,
    pub probe_turn: tokio::sync::Mutex<()>,
    pub copies: StoppedCopies,
    pub first_copies: FirstCopies,
    /// False until Redis is known to have this destination's records.
    pub is_whole: watch::Sender<bool>,
    health: Mutex<Health>,
}

impl Route {
    pub fn new(
        config: &Config,
        name: &Name,
        target: Target,
        streams: Streams,
        copies: &StoppedCopies,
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
            late_answer: destination.late_answer(),
            concurrency: destination.concurrency,
            slots: Semaphore::new(destination.concurrency),
            probe_turn: tokio::sync::Mutex::default(),
            copies: copies.clone(),
            first_copies: FirstCopies::default(),
            is_whole: watch::Sender::new(false),
            health: Mutex::new(Health::new(destination.on_unknown)),
        })
    }

    /// Its consumer also brings the events of its sources that its `types` passed over.
    pub fn is_owed(&self, event: &Envelope) -> bool {
        event.destinations.contains(&self.name)
    }

    /// The events of a page that it is owed.
    pub fn arrivals(&self, page: &[Scanned]) -> Vec<Arrival> {
        let arrival = |scanned: &Scanned| {
            let event = &scanned.message.as_ref().ok()?.envelope;
            self.is_owed(event).then(|| event.arrival(scanned.sequence, self.policy.retention))
        };
        page.iter().filter_map(arrival).collect()
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns from a try how the destination is doing.
    pub fn observe(&self, event: &Envelope, report: &Report, is_probe: bool) {
        self.health().observe(event, report, is_probe);
    }

    pub async fn wait_until_whole(&self) {
        // Cannot fail: `self` has the sender.
        _ = self.is_whole.subscribe().wait_for(|is_whole| *is_whole).await;
    }

    fn worker_status(&self) -> WorkerStatus {
        let health = self.health();
        WorkerStatus {
            running: (self.concurrency - self.slots.available_permits()) as u64,
            down: health.breaker.looks_down(health.any_success),
            last_error: health.last_error(),
        }
    }

    async fn announce(&self, worker: &Token, worker_status: &WorkerStatus) -> anyhow::Result<()> {
        let since_success = self.health().breaker.last_success().map(|at| at.elapsed());
        let heard = self.records.announce(worker, worker_status, since_success).await?;
        self.health().any_success =
            heard.since_success.and_then(|since| Instant::now().checked_sub(since));
        if !heard.is_whole {
            self.is_whole.send_replace(false);
        }
        Ok(())
    }
}

/// Keeps telling Redis how the routes are doing, which also shows whether Redis is there.
pub async fn heartbeat(routes: &[Arc<Route>], shared: &Shared) -> Infallible {
    let worker = Token::random();
    loop {
        let mut announced = Ok(());
        for route in routes {
            let worker_status = route.worker_status();
            shared.metrics.worker_status(&route.name, &worker_status);
            if announced.is_ok() {
                announced = route.announce(&worker, &worker_status).await;
            }
        }
        shared.readiness.report(REDIS, &announced);
        sleep(Duration::from_millis(if announced.is_ok() { 1000 } else { 200 })).await;
    }
}
