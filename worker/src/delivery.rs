//! One message, from pull to ack.
//!
//! The order is always verdict, copy, ack. A crash between any two leaves the message to be
//! delivered again, and that delivery finds the verdict and does the rest.

use std::sync::Arc;
use std::time::Duration;

use hookonce_core::config::OnUnknown;
use hookonce_core::id::Token;
use hookonce_core::reason::Reason;
use hookonce_core::streams::{Letter, Message, Origin, Stream};
use hookonce_core::traces;
use hookonce_records::{Claim, Lease, Ownership, REDIS, Record, State, Terms, Verdict};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, error, error_span, info, warn};

use crate::Event;
use crate::outcome::Report;
use crate::policy::Attempt;
use crate::pull::{Pulled, Reply};
use crate::route::Route;

/// For a message that waits on something that is usually brief.
const SOON: Duration = Duration::from_secs(1);
const REDIS_RETRY: Duration = Duration::from_millis(100);

pub async fn deliver(route: Arc<Route>, pulled: Pulled, is_probe: bool) {
    let reply = match pulled.read() {
        Err(why) => {
            error!(destination = %route.name, stream = route.streams.name(pulled.stream), sequence = pulled.sequence, "leaving a message in place: {why}");
            Reply::Later(route.lease)
        }
        Ok(message)
            if pulled.stream == Stream::Events
                && !message.envelope.destinations.contains(&route.name) =>
        {
            Reply::Ack
        }
        Ok(message) => {
            // At this level, so that a log of only trouble still names the event.
            let span =
                error_span!("delivery", destination = %route.name, event = %message.envelope.id);
            traces::join(&span, message.envelope.traceparent.as_deref());
            let delivery =
                Delivery { route: &route, pulled: &pulled, message: Arc::new(message), is_probe };
            tokio::select! {
                reply = delivery.run().instrument(span) => reply,
                never = pulled.keep_alive(route.lease / 3) => match never {},
            }
        }
    };
    pulled.reply(reply).await;
}

struct Delivery<'a> {
    route: &'a Route,
    pulled: &'a Pulled,
    message: Arc<Message>,
    is_probe: bool,
}

impl Delivery<'_> {
    async fn run(&self) -> Reply {
        let route = self.route;
        let mut suspect_slot = None;
        loop {
            let Some(Ok(slot)) = route.shared.stop.run_until_cancelled(route.slots.acquire()).await
            else {
                return Reply::Later(Duration::ZERO);
            };
            if route.breaker().is_down() && !self.is_probe {
                return Reply::Later(SOON);
            }
            let Some((claim, deadline)) = self.claim(suspect_slot.is_some()).await else {
                return Reply::Later(SOON);
            };
            let (record, wait) = match claim {
                Claim::Won(lease) => match self.attempt(&lease, deadline).await {
                    Ownership::Owned(settled) => settled,
                    Ownership::Lost => {
                        warn!(
                            "another worker took the event over, so this attempt is not recorded"
                        );
                        return Reply::Later(SOON);
                    }
                },
                // It may be what kills workers, so it must not take the other suspects with it.
                Claim::Abandoned => {
                    drop(slot);
                    let Ok(turn) = timeout(SOON, route.suspect_slot.acquire()).await else {
                        return Reply::Later(SOON);
                    };
                    suspect_slot = Some(turn);
                    continue;
                }
                Claim::Buried(record) => {
                    self.announce(&record, Duration::ZERO);
                    (record, Duration::ZERO)
                }
                Claim::Found { record, wait } => {
                    if record.state == State::Completed {
                        info!("already completed; not running it again");
                        route.shared.metrics.duplicate(&route.name);
                    }
                    (record, wait)
                }
                Claim::Unreadable(why) => {
                    error!("leaving the event in place: {why:#}");
                    return Reply::Later(route.lease);
                }
            };
            drop((slot, suspect_slot));
            return self.follow(&record, wait).await;
        }
    }

    /// Gives the claim and the time by which a handler must be over, or `None` if Redis stays away.
    async fn claim(&self, take_over: bool) -> Option<(Claim, Instant)> {
        let route = self.route;
        let origin = self
            .message
            .origin
            .clone()
            .unwrap_or(Origin { sequence: self.pulled.sequence, ..Origin::default() });
        let terms = Terms {
            token: Token::random(),
            sequence: origin.sequence,
            lease: route.lease,
            timeout: route.timeout,
            max_attempts: route.policy.retry.attempts,
            hold: route.policy.on_unknown == OnUnknown::Hold,
            take_over,
            reopens: origin.reopens,
            generation: origin.generation,
        };
        // An unanswered claim may have gone through. Asking again finds out, where giving up
        // would leave what looks like a vanished worker.
        let give_up = Instant::now() + route.lease;
        let mut time_to_run = route.timeout;
        loop {
            // Counted from before Redis counts it, so the handler ends before anyone may take over.
            let deadline = Instant::now() + time_to_run;
            match route.records.claim(self.message.envelope.id, &terms).await {
                Ok(claim) => return Some((claim, deadline)),
                failed => route.shared.readiness.report(REDIS, &failed),
            }
            if Instant::now() >= give_up {
                return None;
            }
            sleep(REDIS_RETRY).await;
            // The drain could cut off a handler that starts this late, so the claim is handed back.
            if route.shared.stop.is_cancelled() {
                time_to_run = Duration::ZERO;
            }
        }
    }

    /// Runs the handler and records the verdict. Gives the record, and the wait before any retry.
    async fn attempt(&self, lease: &Lease, deadline: Instant) -> Ownership<(Record, Duration)> {
        let (route, envelope, claimed) = (self.route, &self.message.envelope, lease.record());
        let event = Event {
            message: self.message.clone(),
            id: envelope.id.to_string(),
            idempotency_key: envelope.id.idempotency_key(&route.name, claimed.generation.as_ref()),
            attempt: claimed.attempts,
        };
        let started = Instant::now();
        let report = tokio::select! {
            biased;
            report = route.target.run(event, deadline) => report,
            () = renew_until_lost(lease, route.lease / 3) => return Ownership::Lost,
        };
        route.shared.metrics.attempt(&route.name, report.outcome, started.elapsed());
        route.observe(envelope.id, &report, self.is_probe);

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
        let verdict = route.policy.verdict(&report, attempt, rand::random());
        let Ownership::Owned(record) = self.settle(lease, &verdict, &report).await else {
            return Ownership::Lost;
        };
        let wait = if let Verdict::Failed { delay, .. } = verdict { delay } else { Duration::ZERO };
        self.announce(&record, wait);
        Ownership::Owned((record, wait))
    }

    /// Keeps trying, because a verdict that goes unwritten costs a second run.
    async fn settle(&self, lease: &Lease, verdict: &Verdict, report: &Report) -> Ownership<Record> {
        loop {
            match lease.settle(verdict, report.status, &report.output).await {
                Ok(settled) => return settled,
                failed => self.route.shared.readiness.report(REDIS, &failed),
            }
            sleep(REDIS_RETRY).await;
        }
    }

    fn announce(&self, record: &Record, wait: Duration) {
        let (route, attempts, error) = (self.route, record.attempts, record.error());
        match record.reason {
            Some(reason) => {
                error!(attempts, error, reason = reason.as_str(), "dead");
                route.shared.metrics.dead(&route.name, reason);
            }
            None if record.state == State::Failed => {
                warn!(attempts, error, "failed; trying again in {wait:.1?}")
            }
            None => {
                info!(attempts, "completed");
                route.shared.metrics.completed(&route.name, self.message.envelope.received_at);
            }
        }
    }

    /// Does what the record asks of this message. The only place that lets an owed event be acked.
    async fn follow(&self, record: &Record, wait: Duration) -> Reply {
        let Self { route, pulled, message, .. } = self;
        let origin = || Origin {
            sequence: record.sequence,
            reopens: None,
            generation: record.generation.clone(),
        };
        let (stream, copied, patience) = match record.state {
            State::Completed | State::Discarded => return Reply::Ack,
            State::Processing => return Reply::Later(wait.min(SOON)),
            State::Failed if pulled.stream == Stream::Retries => return Reply::Later(wait),
            State::Failed => {
                let cause = format!("{}.{}.{}", pulled.sequence, pulled.stored_at, record.token);
                let copy = message.copy(origin(), None);
                // Boxed, so that a delivery which makes no copy does not carry its room.
                let copied = Box::pin(route.streams.store_retry(&route.name, &cause, &copy)).await;
                (Stream::Retries, copied, wait.min(route.lease))
            }
            State::Dead => {
                let letter = Letter {
                    verdict: record.token.clone(),
                    reason: record.reason.unwrap_or(Reason::Unknown),
                    attempts: record.attempts,
                    error: record.error().map(str::to_owned),
                };
                let copy = message.copy(origin(), Some(letter));
                let copied = Box::pin(route.streams.store_letter(&route.name, &copy)).await;
                (Stream::Dead, copied, route.lease)
            }
        };
        match copied {
            Ok(_) => Reply::Ack,
            Err(error) => {
                warn!(%error, stream = stream.as_str(), "could not store a copy, so the event stays where it is");
                route.shared.metrics.copy_failed(&route.name, stream);
                Reply::Later(patience)
            }
        }
    }
}

/// Ends only on seeing another owner: while Redis is away, the handler runs on.
async fn renew_until_lost(lease: &Lease, every: Duration) {
    loop {
        sleep(every).await;
        if let Ok(Ownership::Lost) = lease.renew().await {
            return;
        }
    }
}
