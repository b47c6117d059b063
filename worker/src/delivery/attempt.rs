//! One try at the destination, from a won claim to its verdict.

use std::pin::pin;
use std::time::Duration;

use hookonce_records::{Lease, Ownership, REDIS, Record, State, Verdict};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, info, warn};

use super::{Delivery, REDIS_RETRY};
use crate::Event;
use crate::outcome::Report;
use crate::policy::Attempt;

impl Delivery<'_> {
    /// Runs the handler and records the verdict. Gives the record, and the wait before any retry.
    pub async fn attempt(&self, lease: &Lease, deadline: Instant) -> Ownership<(Record, Duration)> {
        let (runner, envelope, claimed) = (self.runner, &self.message.envelope, lease.record());
        let event = Event {
            message: self.message.clone(),
            id: envelope.id.to_string(),
            idempotency_key: self
                .placed
                .occurrence
                .idempotency_key(&runner.plan.name, claimed.generation.as_ref()),
            occurrence: self.placed.occurrence,
            generation: claimed.generation.clone(),
            attempt: claimed.attempts,
            keep: runner.policy().keep(envelope.dedup_window()),
        };
        let started = Instant::now();
        let report = tokio::select! {
            biased;
            report = self.execute(event, deadline) => report,
            () = renew_until_lost(lease, runner.plan.lease / 3) => return Ownership::Lost,
        };
        runner.context.metrics.attempt(&runner.plan.name, report.outcome, started.elapsed());

        let attempt = Attempt {
            number: claimed.attempts,
            earlier_failures: claimed.failures,
            since_first_try: claimed
                .at
                .duration_since(claimed.first_try.unwrap_or(claimed.at))
                .try_into()
                .unwrap_or_default(),
            dedup_window: envelope.dedup_window(),
            is_probe: self.is_probe,
        };
        let verdict = runner.policy().verdict(&report, attempt, rand::random());
        let Ownership::Owned(record) = self.settle(lease, &verdict, &report).await else {
            return Ownership::Lost;
        };
        let wait = if let Verdict::Failed { delay, .. } = verdict { delay } else { Duration::ZERO };
        self.announce(&record, wait);
        Ownership::Owned((record, wait))
    }

    /// Past `deadline` it goes on listening for `late_answer`, but not so as to hold up a drain.
    async fn execute(&self, event: Event, deadline: Instant) -> Report {
        let runner = self.runner;
        let observe =
            |report: &Report| runner.observe(&self.message.envelope, report, self.is_probe);
        let mut run = pin!(runner.executor.run(event, deadline, runner.plan.late_answer));
        if runner.plan.late_answer.is_zero() {
            let report = run.await;
            observe(&report);
            return report;
        }
        let mut drained = pin!(async {
            runner.context.stop.cancelled().await;
            sleep(runner.plan.timeout).await;
        });
        tokio::select! {
            biased;
            report = &mut run => {
                observe(&report);
                return report;
            }
            () = sleep_until(deadline) => {}
            () = &mut drained => return Report::timed_out(),
        }
        observe(&Report::timed_out());
        warn!("no answer within `timeout`; listening for {:?} more", runner.plan.late_answer);
        let report = tokio::select! {
            biased;
            report = run => report,
            () = drained => Report::timed_out(),
        };
        // The timeout has been counted against the destination already.
        if report.status.is_some() {
            observe(&report);
        }
        report
    }

    /// Keeps trying, because a verdict that goes unwritten costs a second run.
    async fn settle(&self, lease: &Lease, verdict: &Verdict, report: &Report) -> Ownership<Record> {
        loop {
            match lease.settle(verdict, report.status, &report.output).await {
                Ok(settled) => return settled,
                failed => self.runner.context.readiness.report(REDIS, &failed),
            }
            sleep(REDIS_RETRY).await;
        }
    }

    pub fn announce(&self, record: &Record, wait: Duration) {
        let (runner, attempts, error) = (self.runner, record.attempts, record.error());
        match record.reason {
            Some(reason) => {
                error!(attempts, error, reason = reason.as_str(), "dead");
                runner.context.metrics.dead(&runner.plan.name, reason);
            }
            None if record.state == State::Failed => {
                warn!(attempts, error, "failed; trying again in {wait:.1?}")
            }
            None => {
                info!(attempts, "completed");
                runner
                    .context
                    .metrics
                    .completed(&runner.plan.name, self.message.envelope.received_at);
            }
        }
    }
}

/// Ends only on seeing another owner: while Redis is unreachable, the handler runs on.
async fn renew_until_lost(lease: &Lease, every: Duration) {
    loop {
        sleep(every).await;
        if let Ok(Ownership::Lost) = lease.renew().await {
            return;
        }
    }
}
