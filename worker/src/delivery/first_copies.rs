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

/// Ends once any earlier copy of the message at `at` has a record.
pub async fn note_before(runner: &DestinationRunner, at: Position) -> Result<(), AckAction> {
    // Half, as a cluster's clocks differ.
    let reach = runner.streams.duplicate_window() / 2;
    let is_covered =
        || runner.noted_until.lock().is_some_and(|until| at.stored_at <= until + reach);
    if is_covered() {
        return Ok(());
    }
    let turn = runner.note_turn.lock().await;
    if !is_covered() {
        // Boxed, so that every other delivery does not carry its room.
        let Some(until) = Box::pin(note(runner, at)).await.map_err(later)? else {
            drop(turn);
            return Err(wait_for_restore(runner).await);
        };
        *runner.noted_until.lock() = Some(until);
    }
    Ok(())
}

/// Goes as far as the consumer has delivered, so that one look serves a whole pull. Gives `None` if
/// Redis has lost its data.
async fn note(runner: &DestinationRunner, at: Position) -> anyhow::Result<Option<Timestamp>> {
    let DestinationRunner { streams, records, .. } = runner;
    let consumer = streams.consumer(Stream::Events, &runner.plan.name).await?;
    let consumer = consumer.context("its consumer is missing")?;
    let (mut from, delivered) = (consumer.first_unfinished, consumer.delivered);
    if consumer.unacked <= 1 && at.sequence <= delivered {
        return Ok(Some(at.stored_at));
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
        records.note_firsts(&runner.arrivals(&page)).await?;
    }
    Ok(records.set_noted(before, until).await?.then_some(until))
}
