//! Takes entries from the schedule as the worker has room, and tells it how they went.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hookonce_core::id::Token;
use hookonce_records::{Done, EntryName, REDIS, Take};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{job, tenant_limits};
use crate::delivery::Pull;
use crate::destination::runner::DestinationRunner;

/// Only the filer's own worker hears of new entries at once.
const POLL: Duration = Duration::from_millis(100);
/// An event that could not start for this long is blocked, and not merely next.
const BLOCKED_AFTER: Duration = Duration::from_secs(5);
/// Redis serves nobody else during a script.
const MOST_AT_ONCE: usize = 128;

struct Taker {
    runner: Arc<DestinationRunner>,
    rules: String,
    held: Vec<(EntryName, Token)>,
    /// Kept until Redis has answered.
    done: Vec<Done>,
    ended: mpsc::UnboundedSender<Done>,
    renewed: Instant,
    probed: Instant,
    fronts: VecDeque<(Instant, u64)>,
}

/// Ends once the runner has stopped and its entries are handed back.
pub async fn run(runner: Arc<DestinationRunner>) {
    // It never holds more than the entries that were taken.
    let (ended, mut endings) = mpsc::unbounded_channel();
    let (held, done, fronts) = Default::default();
    let (renewed, probed) = (Instant::now(), Instant::now());
    let mut taker = Taker {
        runner: runner.clone(),
        rules: runner.plan.shaping.rules(),
        held,
        done,
        ended,
        renewed,
        probed,
        fronts,
    };
    loop {
        let took = taker.take().await;
        if took.is_err() {
            runner.context.readiness.report(REDIS, &took);
        }
        if runner.stop.is_cancelled() && taker.held.is_empty() {
            return;
        }
        let (pause, mut ended) = (took.unwrap_or(POLL), Vec::new());
        tokio::select! {
            biased;
            _ = endings.recv_many(&mut ended, MOST_AT_ONCE) => {}
            () = std::future::ready(()), if pause.is_zero() => {}
            () = runner.schedule.wake.notified() => {}
            () = sleep(pause) => {}
        }
        for done in ended {
            taker.held.retain(|(name, owner)| (name, owner) != (&done.name, &done.owner));
            taker.done.push(done);
        }
    }
}

impl Taker {
    /// Gives how long it is until there may be more.
    async fn take(&mut self) -> anyhow::Result<Duration> {
        let runner = self.runner.clone();
        let (lease, is_down) = (runner.plan.lease, runner.health().is_down());
        let must_renew = self.renewed.elapsed() > lease / 3;
        let renew = Vec::from_iter(self.held.iter().filter(|_| must_renew).cloned());
        let (want, limits) = (self.room(is_down), tenant_limits(&runner.plan.shaping));
        let took = runner
            .records
            .take(Take { done: &self.done, renew: &renew, want, rules: &self.rules, lease, limits })
            .await?;
        self.done.clear();
        if must_renew {
            self.renewed = Instant::now();
        }
        self.note_front(took.front);

        let has_more = want > 0 && took.taken.len() == want && !is_down;
        for taken in took.taken {
            let pull = match self.held.len() < runner.plan.concurrency {
                _ if is_down => Pull::Probe,
                true => Pull::ForSlot,
                false => Pull::Ahead,
            };
            self.probed = Instant::now();
            self.held.push((taken.name, taken.owner.clone()));
            let (own, ended) = (runner.clone(), self.ended.clone());
            // Boxed, as each future that wraps it would otherwise copy it and double its size.
            runner.spawn(Box::pin(async move {
                let ending = job::run(&own, &taken, pull).await;
                _ = ended.send(taken.done(ending));
            }));
        }
        Ok(match has_more && self.room(false) > 0 {
            true => Duration::ZERO,
            false => took.wait_ms.map_or(POLL, Duration::from_millis).min(POLL),
        })
    }

    fn room(&self, is_down: bool) -> usize {
        let (runner, slots) = (&self.runner, self.runner.plan.concurrency);
        if runner.stop.is_cancelled()
            || !runner.old_workers.are_gone()
            || !*runner.is_whole.borrow()
        {
            0
        } else if is_down {
            // A probe that is listening for a late answer does not hold up the next.
            let is_over = self.held.is_empty() || self.probed.elapsed() > runner.plan.timeout;
            (is_over && runner.health().is_probe_due() && runner.slots.has_free()).into()
        } else if runner.limiter.applies() {
            // Whatever waited here for a limit would be ahead of a tenant whose turn it is by then.
            (!runner.limiter.is_waiting() && self.held.len() < slots).into()
        } else {
            (slots + runner.ahead()).saturating_sub(self.held.len()).min(MOST_AT_ONCE)
        }
    }

    fn note_front(&mut self, front: u64) {
        let schedule = &self.runner.schedule;
        // The schedule is being filed again.
        if schedule.front.swap(front, Relaxed) > front {
            self.fronts.clear();
            schedule.passed.store(0, Relaxed);
        }
        if self.fronts.back().is_none_or(|(at, _)| at.elapsed() > POLL) {
            self.fronts.push_back((Instant::now(), front));
        }
        while let Some((_, passed)) =
            self.fronts.pop_front_if(|(at, _)| at.elapsed() > BLOCKED_AFTER)
        {
            schedule.passed.store(passed, Relaxed);
        }
    }
}
