//! Sees to it that an event's first copy is judged first, whichever worker gets to Redis first.
//!
//! Copies that wait in a backlog can be pulled together, and a later one could then win the claim
//! with its own body, or open the dedup window at its own time. So a worker notes in Redis, in
//! order, the earlier messages that are not acked yet. Copies are stored at least a duplicate
//! window apart, which makes one such look good for that long.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use hookonce_streams::{Stream, first_unfinished, subjects_of};
use jiff::Timestamp;

use crate::pull::Position;
use crate::route::Route;

#[derive(Default)]
pub struct FirstCopies {
    /// Every message stored before this has a record, or was acked.
    noted_until: Mutex<Option<Timestamp>>,
    turn: tokio::sync::Mutex<()>,
}

impl FirstCopies {
    /// Ends once any earlier copy of the message at `at` has a record.
    pub async fn note_before(&self, route: &Route, at: Position) -> anyhow::Result<()> {
        // Half, as a cluster's clocks differ.
        let reach = route.streams.duplicate_window() / 2;
        let is_covered = || self.noted_until().is_some_and(|until| at.stored_at <= until + reach);
        if is_covered() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        if !is_covered() {
            // Boxed, so that every other delivery does not carry its room.
            let until = Box::pin(note(route, at)).await?;
            *self.noted_until() = Some(until);
        }
        Ok(())
    }

    fn noted_until(&self) -> MutexGuard<'_, Option<Timestamp>> {
        self.noted_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Goes as far as the consumer has delivered, so that one look serves a whole pull.
async fn note(route: &Route, at: Position) -> anyhow::Result<Timestamp> {
    let Route { streams, records, .. } = route;
    let consumer = streams.consumer(Stream::Events, &route.name).await?;
    let consumer = consumer.context("its consumer is missing")?;
    let (mut from, delivered) = (first_unfinished(&consumer), consumer.delivered.stream_sequence);
    if consumer.num_ack_pending <= 1 && at.sequence <= delivered {
        return Ok(at.stored_at);
    }
    // One slow event holds the ack floor back, and what came after it need not be read again.
    if let Some(noted) = records.noted_until().await? {
        from = from
            .max(streams.first_since(Stream::Events, noted.min(at.stored_at)).await?.unwrap_or(0));
    }
    let mut scan = streams.scan(Stream::Events, subjects_of(&consumer), from).await?;
    let mut until = at.stored_at;
    loop {
        let page = scan.page_through(delivered.max(at.sequence)).await?;
        let Some(last) = page.last() else { break };
        until = until.max(last.stored_at);
        records.note_firsts(&route.arrivals(&page)).await?;
    }
    records.set_noted_until(until).await?;
    Ok(until)
}
