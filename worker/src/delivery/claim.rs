//! Taking a slot and the event's lock, or learning why this message is not to run.

use std::time::Duration;

use hookonce_core::id::Token;
use hookonce_core::values::OnUnknown;
use hookonce_records::{Claim, ClaimRequest, Lease, Record, State};
use hookonce_streams::AckAction;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout};
use tracing::error;

use super::claimant::Claimant;
use super::{Delivery, SOON, later, wait_for_restore};

pub enum Claimed<'a> {
    Won(Box<Won<'a>>),
    /// The record says what comes next, and after how long.
    Decided(Box<Record>, Duration),
}

pub struct Won<'a> {
    pub lease: Lease,
    /// When the handler must be over.
    pub deadline: Instant,
    pub claimant: Claimant<'a>,
    _slots: (SemaphorePermit<'a>, Option<SemaphorePermit<'a>>),
}

impl<'a> Delivery<'a> {
    pub(super) async fn claim(&self) -> Result<Claimed<'a>, AckAction> {
        let runner = self.runner;
        let (mut suspect_slot, mut in_place) = (None, false);
        loop {
            let slot = self.take_slot().await?;
            let request = self.claim_request(suspect_slot.is_some(), in_place);
            let mut claimant = Claimant::new(runner, self.placed.occurrence, request);
            let claim = match claimant.claim().await {
                Some((Claim::Won(lease), deadline)) => {
                    let won = Won { lease, deadline, claimant, _slots: (slot, suspect_slot) };
                    return Ok(Claimed::Won(won.into()));
                }
                other => other,
            };
            claimant.end();
            drop(slot);
            match claim.map(|(claim, _)| claim) {
                // It may be what kills workers, so it must not take the other suspects with it.
                Some(Claim::Abandoned) => {
                    let turn = timeout(SOON, runner.context.suspect_slot.acquire()).await;
                    suspect_slot =
                        Some(turn.ok().and_then(Result::ok).ok_or(AckAction::Later(SOON))?);
                }
                Some(Claim::MarkedDead(record)) => {
                    self.announce(&record, Duration::ZERO);
                    return Ok(Claimed::Decided(record.into(), Duration::ZERO));
                }
                Some(Claim::Found { record, wait }) => {
                    if record.state == State::Completed {
                        self.announce_duplicate(&record);
                    }
                    return Ok(Claimed::Decided(record.into(), wait));
                }
                Some(Claim::Copy(record)) => {
                    // Boxed, so that a delivery of a first copy does not carry their room.
                    in_place = Box::pin(self.is_first_lost(&record)).await.map_err(later)?;
                    if !in_place {
                        Box::pin(self.stop_copy(&record)).await.map_err(later)?;
                        return Err(AckAction::Ack);
                    }
                }
                Some(Claim::Acked) => return Err(AckAction::Ack),
                Some(Claim::Forgotten) => return Err(wait_for_restore(runner).await),
                Some(Claim::Unreadable(why)) => {
                    error!("leaving the event in place: {why:#}");
                    return Err(AckAction::Later(runner.plan.lease));
                }
                // Redis did not answer. A claim that was won has been returned above.
                None | Some(Claim::Won(_)) => return Err(AckAction::Later(SOON)),
            }
        }
    }

    /// A message that has no slot when its runner stops goes back at once, for the next runner.
    async fn take_slot(&self) -> Result<SemaphorePermit<'a>, AckAction> {
        let runner = self.runner;
        let slot = runner.stop.run_until_cancelled(runner.slots.acquire()).await;
        let slot = slot.and_then(Result::ok).ok_or(AckAction::Later(Duration::ZERO))?;
        if runner.health().is_down() && !self.is_probe {
            return Err(AckAction::Later(SOON));
        }
        Ok(slot)
    }

    fn claim_request(&self, take_over: bool, in_place: bool) -> ClaimRequest {
        let runner = self.runner;
        let origin = self.message.origin.clone().unwrap_or_default();
        ClaimRequest {
            token: Token::random(),
            sequence: self.placed.first,
            digest: self.message.envelope.digest.clone(),
            arrival: self.arrival.clone(),
            in_place,
            lease: runner.plan.lease,
            timeout: runner.plan.timeout,
            max_attempts: runner.plan.retry.attempts,
            hold: runner.plan.on_unknown == OnUnknown::Hold,
            take_over,
            reopens: origin.reopens,
            generation: origin.generation,
        }
    }
}
