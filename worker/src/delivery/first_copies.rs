//! Sees to it that an event's first copy is judged first, whichever worker gets to Redis first.
//!
//! Copies that wait in a backlog can be pulled together, and a later one could then win the claim
//! with its own body, or open the dedup window at its own time. So a worker notes in Redis, in
//! order, the earlier messages that are not acked yet. Copies are stored at least a duplicate
//! window apart, which makes one such look good for that long.

use anyhow::Context;
use hookonce_streams::{AckAction, Position, Stream};
use jiff::Timestamp;

use super::{later, wait_for_restore};
use crate::destination::runner::DestinationRunner;

/// Every message stored before `until` has a record, or was acked.
#[derive(Clone, Copy)]
pub struct Covered {
    until: Timestamp,
    /// Redis can lose those, so each step that counts on them has it check.
    by_notes: bool,
}

/// Ends once any earlier copy of the message at `at` has a record. Gives its `needs_noted`.
pub async fn note_before(
    runner: &DestinationRunner,
    at: Position,
) -> Result<Option<Timestamp>, AckAction> {
    // Half, as a cluster's clocks differ.
    let needed = at.stored_at - runner.streams.duplicate_window() / 2;
    let known = || runner.covered.lock().filter(|covered| needed <= covered.until);
    let needs_noted = |covered: Covered| covered.by_notes.then_some(needed);
    if let Some(covered) = known() {
        return Ok(needs_noted(covered));
    }
    let turn = runner.note_turn.lock().await;
    if let Some(covered) = known() {
        return Ok(needs_noted(covered));
    }
    // Boxed, so that every other delivery does not carry its room.
    let Some(covered) = Box::pin(note(runner, at)).await.map_err(later)? else {
        drop(turn);
        return Err(wait_for_restore(runner).await);
    };
    *runner.covered.lock() = Some(covered);
    Ok(needs_noted(covered))
}

/// Goes as far as the consumer has delivered, so that one look serves a whole pull. Gives `None` if
/// Redis has lost its data.
async fn note(runner: &DestinationRunner, at: Position) -> anyhow::Result<Option<Covered>> {
    let DestinationRunner { streams, records, .. } = runner;
    let consumer = streams.consumer(Stream::Events, &runner.plan.name).await?;
    let consumer = consumer.context("its consumer is missing")?;
    let (mut from, delivered) = (consumer.first_unfinished, consumer.delivered);
    if consumer.unacked <= 1 && at.sequence <= delivered {
        return Ok(Some(Covered { until: at.stored_at, by_notes: false }));
    }
    let Some(before) = records.noted().await? else { return Ok(None) };
    // One slow event holds the ack floor back, and what came after it need not be read again.
    if let Some(noted) = before.until {
        from = from
            .max(streams.first_since(Stream::Events, noted.min(at.stored_at)).await?.unwrap_or(0));
    }
    let mut scan = streams.scan(Stream::Events, consumer.subjects.clone(), from).await?;
    let mut until = at.stored_at;
    loop {
        let page = scan.page_through(delivered.max(at.sequence)).await?;
        let Some(last) = page.last() else { break };
        until = until.max(last.stored_at);
        records.note_page(before, &runner.arrivals(&page)).await?;
    }
    Ok(records.set_noted(before, until).await?.then_some(Covered { until, by_notes: true }))
}
