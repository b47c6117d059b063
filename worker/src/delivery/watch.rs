//! A message in Events whose event runs from the schedule. Nothing starts here.
//!
//! It is acked once its record says that it is over. If it is blocked, it moves to Retries, so that
//! it does not keep later events from being purged. That also rescues any that was never filed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hookonce_records::{Claim, ClaimRequest, REDIS, State};
use hookonce_streams::{AckAction, Message, Origin, Position, Stream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;
use tracing::{debug, error};

use super::{Delivery, Pull, SOON, later, wait_for_restore};
use crate::destination::runner::DestinationRunner;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// `message` has no body, so that a backlog takes no memory.
pub async fn watch(
    runner: &DestinationRunner,
    at: Position,
    message: Message,
    size: usize,
) -> Result<AckAction, AckAction> {
    let rest = async |pause| {
        runner.stop.run_until_cancelled(sleep(pause)).await.ok_or(AckAction::Later(Duration::ZERO))
    };
    while !runner.schedule.has_reached(at.sequence) {
        rest(2 * FIRST_PAUSE).await?;
    }
    let mut delivery = Delivery::admit(runner, at, message, Pull::Watch).await?;
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(action) = delivery.look(size).await? {
            return Ok(action);
        }
        rest(pause).await?;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

impl Delivery<'_> {
    /// `None` while it is to stay.
    async fn look(&mut self, size: usize) -> Result<Option<AckAction>, AckAction> {
        let runner = self.runner;
        if let Some(copy) = &self.arrival
            && let Ok(true) = runner.records.has_completed(self.placed.occurrence, copy).await
        {
            return Ok(Some(AckAction::Ack));
        }
        let is_blocked = runner.schedule.has_passed(self.at.sequence);
        let request = ClaimRequest { peek: true, ..self.claim_request(true, false) };
        let claim = runner.records.claim(self.placed.occurrence, &request).await;
        if claim.is_err() {
            runner.context.readiness.report(REDIS, &claim);
        }
        let (record, wait) = match claim.map_err(|_| AckAction::Later(SOON))? {
            Claim::Acked => return Ok(Some(AckAction::Ack)),
            Claim::Forgotten => return Err(wait_for_restore(runner).await),
            Claim::Unreadable(why) => {
                error!("leaving the event in place: {why:#}");
                return Err(AckAction::Later(runner.plan.lease));
            }
            Claim::Found { record, .. } if record.state == State::Processing => return Ok(None),
            Claim::Found { record, wait } => (record, wait),
            Claim::MarkedDead(record) => {
                self.announce(&record, Duration::ZERO);
                (record, Duration::ZERO)
            }
            Claim::Copy(record)
                if !Box::pin(self.is_first_lost(&record)).await.map_err(later)? =>
            {
                let _room = self.fetch_body(size).await?;
                Box::pin(self.stop_copy(&record)).await.map_err(later)?;
                return Ok(Some(AckAction::Ack));
            }
            _ if is_blocked => return Box::pin(self.park(size)).await,
            _ => return Ok(None),
        };
        let _room = match record.state.is_finished() {
            true => None,
            false => self.fetch_body(size).await?,
        };
        Ok(Some(self.finish(&record, wait).await))
    }

    async fn park(&mut self, size: usize) -> Result<Option<AckAction>, AckAction> {
        let runner = self.runner;
        // Its record must say which copy came first before any is in Retries.
        runner.records.note_firsts(self.arrival.as_slice()).await.map_err(later)?;
        // Failed events and replays need the rest. It stays in Events, and still runs in its turn.
        let retries = runner.streams.usage(Stream::Retries).await.map_err(later)?;
        if retries.max_bytes > 0 && retries.bytes.cast_signed() > retries.max_bytes / 2 {
            runner.stop.run_until_cancelled(sleep(5 * SOON)).await;
            return Ok(None);
        }
        let _room = self.fetch_body(size).await?;
        let (sequence, opened) = (self.at.sequence, self.placed.occurrence.opened);
        let copy = self.message.copy(Origin { sequence, opened, ..Origin::default() }, None);
        // Fresh, as JetStream would drop a repeated Msg-Id even if its first copy is gone.
        let cause = format!("blocked.{}", hookonce_core::id::Token::random());
        let stored = runner.streams.store_retry(&runner.plan.name, &cause, &copy).await;
        Ok(stored
            .inspect_err(|error| debug!(%error, "it stays in Events"))
            .ok()
            .map(|_| AckAction::Ack))
    }

    async fn fetch_body(&mut self, size: usize) -> Result<Option<OwnedSemaphorePermit>, AckAction> {
        let (runner, at) = (self.runner, self.at);
        let room = runner.context.room_for_body(size).await;
        let fetch = async {
            let fetched = runner.streams.fetch(at.stream, at.sequence, size).await?;
            // After NATS has lost data, the sequence can be another event's.
            let message = fetched.map(|fetched| fetched.message).transpose()?;
            let is_it = |message: &Message| message.envelope.id == self.message.envelope.id;
            message.filter(is_it).context("it is no longer stored")
        };
        self.message = Arc::new(Box::pin(fetch).await.map_err(later)?);
        Ok(room)
    }
}
