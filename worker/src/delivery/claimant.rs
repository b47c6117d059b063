//! Asking Redis for an event's lock, and taking back a request that it never answered.

use std::time::Duration;

use hookonce_core::id::Occurrence;
use hookonce_records::{Claim, ClaimRequest, REDIS};
use tokio::time::{Instant, sleep};

use super::REDIS_RETRY;
use crate::destination::runner::DestinationRunner;

/// One token's try for the lock.
pub struct Claimant<'a> {
    runner: &'a DestinationRunner,
    occurrence: Occurrence,
    request: ClaimRequest,
    /// Redis may yet run such a request, and it would look like a worker that vanished.
    went_unanswered: bool,
}

impl<'a> Claimant<'a> {
    pub fn new(
        runner: &'a DestinationRunner,
        occurrence: Occurrence,
        request: ClaimRequest,
    ) -> Self {
        Self { runner, occurrence, request, went_unanswered: false }
    }

    /// Gives the claim and the time by which a handler must be over, or `None` if Redis stays unreachable.
    pub async fn claim(&mut self) -> Option<(Claim, Instant)> {
        let runner = self.runner;
        let give_up = Instant::now() + runner.plan.lease;
        let mut time_to_run = runner.plan.timeout;
        loop {
            // Counted from before Redis counts it, so the handler ends before anyone may take over.
            let deadline = Instant::now() + time_to_run;
            match runner.records.claim(self.occurrence, &self.request).await {
                Ok(claim) => return Some((claim, deadline)),
                failed => runner.context.readiness.report(REDIS, &failed),
            }
            self.went_unanswered = true;
            // The message goes back, as another worker's link to Redis may be sound.
            if Instant::now() >= give_up {
                return None;
            }
            sleep(REDIS_RETRY).await;
            // The drain could cut off a handler that starts this late, so the claim is handed back.
            if runner.context.stop.is_cancelled() {
                time_to_run = Duration::ZERO;
            }
        }
    }

    /// For when nothing runs under the token, or will. It goes on however late Redis answers.
    pub fn end(self) {
        if !self.went_unanswered {
            return;
        }
        let (runner, token) = (self.runner, self.request.token);
        let (records, occurrence) = (runner.records.clone(), self.occurrence);
        runner.spawn(async move {
            while records.hand_back(occurrence, &token).await.is_err() {
                sleep(REDIS_RETRY).await;
            }
        });
    }
}
