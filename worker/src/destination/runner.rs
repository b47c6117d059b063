//! Everything that one worker has for one destination under one plan. Runners share no queue, slot
//! or NATS connection, so one destination never delays another.

use std::sync::Arc;
use std::time::Instant;

use hookonce_config::DestinationPlan;
use hookonce_core::arrival::Arrival;
use hookonce_core::id::Token;
use hookonce_records::{Records, WorkerStatus};
use hookonce_streams::{Envelope, Scanned, StoppedCopies, Streams};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::health::Health;
use super::history::History;
use super::limiter::Limiter;
use super::old_workers::OldWorkers;
use super::pace::Pace;
use super::slots::Slots;
use crate::context::WorkerContext;
use crate::delivery::first_copies::Covered;
use crate::executor::Executor;
use crate::outcome::Report;
use crate::policy::Policy;
use crate::schedule::Schedule;

pub struct DestinationRunner {
    pub plan: DestinationPlan,
    pub executor: Executor,
    pub context: WorkerContext,
    pub streams: Streams,
    pub records: Records,
    pub copies: StoppedCopies,
    /// Start nothing more. What is running goes on.
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    pub covered: Mutex<Option<Covered>>,
    pub note_turn: tokio::sync::Mutex<()>,
    pub probe_turn: tokio::sync::Mutex<()>,
    pub pace: Mutex<Pace>,
    pub limiter: Limiter,
    /// Whether Redis took its last heartbeat. On a cluster, another destination's node may be down.
    has_redis: watch::Sender<bool>,
    pub schedule: Schedule,

    // These pass to the runner that replaces this one.
    pub slots: Arc<Slots>,
    /// False until Redis is known to have this destination's records.
    pub is_whole: watch::Sender<bool>,
    pub old_workers: OldWorkers,
    pub history: History,
    health: Arc<Mutex<Health>>,
}

impl DestinationRunner {
    pub fn new(
        (plan, executor): (DestinationPlan, Executor),
        streams: Streams,
        copies: &StoppedCopies,
        context: &WorkerContext,
        previous: Option<&Self>,
    ) -> Arc<Self> {
        let (slots, is_whole, health) = match previous {
            Some(previous) => {
                previous.slots.resize(plan.concurrency);
                previous.health().breaker.reconfigure(plan.on_unknown);
                (previous.slots.clone(), previous.is_whole.clone(), previous.health.clone())
            }
            None => {
                let health = Mutex::new(Health::new(plan.on_unknown));
                (Slots::new(plan.concurrency).into(), watch::Sender::new(false), health.into())
            }
        };
        Arc::new(Self {
            records: Records::new(&context.redis, &context.namespace, &plan.name),
            limiter: Limiter::new(plan.shaping.limits),
            schedule: Schedule::default(),
            has_redis: watch::Sender::new(previous.is_some_and(|it| *it.has_redis.borrow())),
            plan,
            executor,
            context: context.clone(),
            streams,
            copies: copies.clone(),
            stop: context.stop.child_token(),
            tasks: TaskTracker::new(),
            covered: Mutex::default(),
            note_turn: tokio::sync::Mutex::default(),
            probe_turn: tokio::sync::Mutex::default(),
            pace: Mutex::default(),
            history: previous.map(|previous| previous.history.clone()).unwrap_or_default(),
            old_workers: previous.map(|previous| previous.old_workers.clone()).unwrap_or_default(),
            slots,
            is_whole,
            health,
        })
    }

    /// Runs a task that the worker waits for when it stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.tasks.spawn(self.context.give_up.clone().run_until_cancelled_owned(task))
    }

    /// Its consumer also brings the events of its sources that its `types` passed over.
    pub fn is_routed(&self, event: &Envelope) -> bool {
        event.destinations.contains(&self.plan.name)
    }

    /// The events of a page that were routed to it.
    pub fn arrivals(&self, page: &[Scanned]) -> Vec<Arrival> {
        let arrival = |scanned: &Scanned| {
            let event = &scanned.message.as_ref().ok()?.envelope;
            self.is_routed(event).then(|| event.arrival(scanned.sequence, self.streams.retention()))
        };
        page.iter().filter_map(arrival).collect()
    }

    /// How many events it may take beyond its slots. Under a limit they would only wait.
    pub fn ahead(&self) -> usize {
        if self.limiter.applies() { 0 } else { self.pace.lock().ahead(self.plan.concurrency) }
    }

    pub fn policy(&self) -> Policy {
        let DestinationPlan { retry, on_unknown, .. } = self.plan;
        Policy { retry, on_unknown, retention: self.streams.retention() }
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock()
    }

    /// Learns from a try how the destination is doing.
    pub fn observe(&self, event: &Envelope, report: &Report, is_probe: bool) {
        self.health().observe(event, report, is_probe);
    }

    pub async fn wait_for_redis(&self) {
        // Cannot fail: `self` has the sender.
        _ = self.has_redis.subscribe().wait_for(|has_redis| *has_redis).await;
    }

    pub async fn wait_until_whole(&self) {
        // Cannot fail: `self` has the sender.
        _ = self.is_whole.subscribe().wait_for(|is_whole| *is_whole).await;
    }

    pub fn status(&self) -> WorkerStatus {
        let health = self.health();
        WorkerStatus {
            running: self.slots.running() as u64,
            down: health.breaker.looks_down(health.any_success),
            last_error: health.last_error(),
            limit: self.limiter.holding(),
        }
    }

    pub async fn announce(&self, worker: &Token, status: &WorkerStatus) -> anyhow::Result<()> {
        let since_success = self.health().breaker.last_success().map(|at| at.elapsed());
        let heard = self.records.announce(worker, status, since_success).await;
        self.has_redis.send_replace(heard.is_ok());
        let heard = heard?;
        self.health().any_success =
            heard.since_success.and_then(|since| Instant::now().checked_sub(since));
        self.old_workers.hear(&self.plan.name, heard.old_workers);
        self.limiter.set_slowed(heard.is_slowed);
        if !heard.is_whole {
            self.is_whole.send_replace(false);
        }
        self.history.write(&self.records).await;
        Ok(())
    }
}
