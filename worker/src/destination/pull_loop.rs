//! Feeds a destination from one of its two consumers, only as fast as it has room.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hookonce_core::text::causes;
use hookonce_records::REDIS;
use hookonce_streams::{Pulled, Stream, Subscription};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::delivery::deliver;
use crate::destination::runner::DestinationRunner;

/// A loop that holds this much pulls no more, however few messages that is.
const MAX_BYTES: usize = 64 << 20;
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Load {
    messages: usize,
    bytes: usize,
}

pub struct PullLoop {
    runner: Arc<DestinationRunner>,
    subscription: Subscription,
    load: watch::Sender<Load>,
}

impl PullLoop {
    pub fn new(runner: &Arc<DestinationRunner>, stream: Stream) -> Self {
        let subscription = Subscription::new(&runner.streams, stream, &runner.plan.name);
        Self { runner: runner.clone(), subscription, load: watch::Sender::default() }
    }

    pub async fn run(mut self) {
        let stop = self.runner.stop.clone();
        stop.run_until_cancelled(self.feed()).await;
        self.subscription.close().await;
    }

    async fn feed(&mut self) -> Infallible {
        let mut failures = 0_u64;
        loop {
            self.runner.context.readiness.wait_for(REDIS).await;
            self.runner.wait_until_whole().await;
            let is_down = self.runner.health().is_down();
            let pulled = if is_down { self.probe().await } else { self.fill().await };
            // Reconciling reports what is wrong with NATS, and makes a missing consumer again.
            failures = if pulled.is_ok() { 0 } else { failures + 1 };
            match &pulled {
                Err(error) if failures.is_multiple_of(50) => {
                    warn!(destination = %self.runner.plan.name, "pulls keep failing: {}", causes(error));
                }
                Err(error) => {
                    debug!(destination = %self.runner.plan.name, "pull failed: {}", causes(error))
                }
                Ok(()) => {}
            }
            if is_down || pulled.is_err() {
                sleep(PAUSE).await;
            }
        }
    }

    async fn fill(&mut self) -> anyhow::Result<()> {
        let Self { runner, subscription, load } = self;
        let has_room =
            |load: &Load| load.messages < runner.plan.concurrency && load.bytes < MAX_BYTES;
        let room = runner.plan.concurrency - load.subscribe().wait_for(has_room).await?.messages;
        let take = |pulled: Pulled| {
            let share = Share::new(load, pulled.size());
            // Boxed, as each future that wraps it would otherwise copy it and double its size.
            let delivery = Box::pin(deliver(runner.clone(), pulled, false));
            runner.spawn(async move {
                delivery.await;
                drop(share);
            });
        };
        subscription.pull(room, true, take).await
    }

    /// Tries one event at a destination that is down. The two loops take turns, so that one event
    /// which always fails cannot be every probe.
    async fn probe(&mut self) -> anyhow::Result<()> {
        let Self { runner, subscription, .. } = self;
        let _turn = runner.probe_turn.lock().await;
        while runner.health().breaker.is_resting(Instant::now()) {
            sleep(PAUSE).await;
        }
        // Not every message leads to a try: some are finished, and some are not due.
        while runner.health().is_probe_due() && runner.slots.has_free() {
            let mut probe = None;
            subscription
                .pull(1, false, |pulled| {
                    probe = Some(runner.spawn(deliver(runner.clone(), pulled, true)))
                })
                .await?;
            let Some(probe) = probe else { break };
            // One that is listening for a late answer does not hold up the next.
            match timeout(runner.plan.timeout + PAUSE, probe).await {
                Ok(ended) => drop(ended?),
                Err(_) => break,
            }
        }
        Ok(())
    }
}

/// One message's part of a loop's load.
struct Share {
    load: watch::Sender<Load>,
    bytes: usize,
}

impl Share {
    fn new(load: &watch::Sender<Load>, bytes: usize) -> Self {
        load.send_modify(|load| {
            *load = Load { messages: load.messages + 1, bytes: load.bytes + bytes }
        });
        Self { load: load.clone(), bytes }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.load.send_modify(|load| {
            *load = Load { messages: load.messages - 1, bytes: load.bytes - self.bytes }
        });
    }
}
