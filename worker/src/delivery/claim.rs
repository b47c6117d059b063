//! Asking Redis for an event's lock, and taking back a request that it never answered.

use std::time::Duration;

use hookonce_core::id::Token;
use hookonce_core::values::OnUnknown;
use hookonce_records::{Claim, ClaimRequest, REDIS};
use tokio::time::{Instant, sleep};

use super::{Delivery, REDIS_RETRY};

/// One token's try for the lock.
pub struct Bid<'a> {
    delivery: &'a Delivery<'a>,
    claim_request: ClaimRequest,
    /// Redis may yet run such a request, and it would look like a worker that vanished.
    went_unanswered: bool,
}

impl<'a> Bid<'a> {
    pub(super) fn new(delivery: &'a Delivery<'a>, take_over: bool, in_place: bool) -> Self {
        let (route, message) = (delivery.route, &delivery.message);
        let origin = message.origin.clone().unwrap_or_default();
        let claim_request = ClaimRequest {
            token: Token::random(),
            sequence: delivery.placed.first,
            digest: message.envelope.digest.clone(),
            arrival: delivery.arrival.clone(),
            in_place,
            lease: route.lease,
            timeout: route.timeout,
            max_attempts: route.policy.retry.attempts,
            hold: route.policy.on_unknown == OnUnknown::Hold,
            take_over,
            reopens: origin.reopens,
            generation: origin.generation,
        };
        Self { delivery, claim_request, went_unanswered: false }
    }

    /// Gives the claim and the time by which a handler must be over, or `None` if Redis stays away.
    pub async fn claim(&mut self) -> Option<(Claim, Instant)> {
        let route = self.delivery.route;
        let give_up = Instant::now() + route.lease;
        let mut time_to_run = route.timeout;
        loop {
            // Counted from before Redis counts it, so the handler ends before anyone may take over.
            let deadline = Instant::now() + time_to_run;
            match route.records.claim(self.delivery.placed.occurrence, &self.claim_request).await {
                Ok(claim) => return Some((claim, deadline)),
                failed => route.shared.readiness.report(REDIS, &failed),
            }
            self.went_unanswered = true;
            // The message goes back, as another worker's link to Redis may be sound.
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

    /// For when nothing runs under the token, or will. It goes on however late Redis answers.
    pub fn end(self) {
        if !self.went_unanswered {
            return;
        }
        let (route, token) = (self.delivery.route, self.claim_request.token);
        let (records, occurrence) = (route.records.clone(), self.delivery.placed.occurrence);
        route.shared.spawn(async move {
            while records.hand_back(occurrence, &token).await.is_err() {
                sleep(REDIS_RETRY).await;
            }
        });
    }
}
