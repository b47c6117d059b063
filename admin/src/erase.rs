//! Removing every copy of an event, and all that handlers said of it.

use std::collections::BTreeMap;
use std::time::Duration;

use hookonce_core::id::EventId;
use hookonce_core::streams::Stream;
use hookonce_records::{Discard, State};
use serde::Serialize;
use tokio::time::sleep;
use utoipa::ToSchema;

use crate::{Admin, Error, Result, stored::Found};

/// Longer than a worker waits for NATS to store a copy.
const COPY_UNDER_WAY: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, ToSchema)]
pub struct Erased {
    /// Messages removed from the three streams.
    pub copies: usize,
}

impl Admin {
    /// Marks first, so that no worker starts on the event or makes more copies, then deletes.
    /// Whatever a crash leaves behind, erasing again finds.
    pub async fn erase(&self, id: EventId) -> Result<Erased> {
        let originals = self.originals(id).await?;
        let copies = self.copies(id).await?;
        // A worker that wrote its verdict just before the mark still goes on to store a copy.
        if self.mark_erased(id, &originals, &copies).await? {
            sleep(COPY_UNDER_WAY).await;
        }
        let copies = self.copies(id).await?;
        for found in copies.iter().chain(&originals) {
            self.delete(found).await?;
        }
        Ok(Erased { copies: copies.len() + originals.len() })
    }

    /// Gives whether a destination had tried the event and not finished it.
    async fn mark_erased(
        &self,
        id: EventId,
        originals: &[Found],
        copies: &[Found],
    ) -> Result<bool> {
        let any = originals.iter().chain(copies).next();
        let mut is_owed = BTreeMap::<String, bool>::new();
        let consumers = self.streams.consumers(Stream::Events).await?;
        is_owed.extend(consumers.into_iter().map(|consumer| (consumer.name, false)));
        is_owed.extend(self.destinations_of(any).into_iter().map(|name| (name, false)));
        for found in originals.iter().chain(copies) {
            let named = found.message.envelope.destinations.iter().map(|name| &**name);
            is_owed.extend(named.chain(found.destination()).map(|name| (name.to_owned(), true)));
        }

        let mut marks = Vec::new();
        for (name, is_owed) in is_owed {
            let state = self.records(&name).get(id).await?.map(|record| record.state);
            if is_owed || state.is_some() {
                marks.push((name, state));
            }
        }
        if marks.is_empty() && any.is_none() {
            return Err(Error::NotFound(format!("nothing is kept of event {id}")));
        }
        // Those that may refuse go first, so that a refusal changes nothing.
        marks.sort_by_key(|(_, state)| *state != Some(State::Processing));

        let keep = self.keep(any.map(|found| &found.message.envelope));
        let sequence = any.map_or(0, Found::first_sequence);
        let mut was_tried = false;
        for (name, before) in marks {
            let Discard::Done(record) =
                self.records(&name).discard(id, sequence, keep, true).await?
            else {
                return Err(Error::running(&name));
            };
            let is_new = record.state == State::Discarded && before != Some(State::Discarded);
            was_tried |= is_new && (record.attempts > 0 || before.is_some());
        }
        Ok(was_tried)
    }

    /// A provider may have sent the event again days later, so this reads every header of its source.
    async fn originals(&self, id: EventId) -> anyhow::Result<Vec<Found>> {
        let known = self.look_up(id, &self.records_of(id).await?).await?;
        let source = known.as_ref().map_or("*", |found| &found.message.envelope.source);
        let subjects = [self.streams.subject(Stream::Events, source)];
        let mut originals = Vec::new();
        let note = |found| originals.extend(of_event(found, id));
        self.each_header(Stream::Events, &subjects, self.sequences(Stream::Events).await?, note)
            .await?;
        Ok(originals)
    }

    /// In the order that an event moves, so that one on its way is not missed.
    async fn copies(&self, id: EventId) -> anyhow::Result<Vec<Found>> {
        let mut copies = Vec::new();
        self.each_retry("*", |found| copies.extend(of_event(found, id))).await?;
        copies.extend(self.letters("*", id).await?);
        Ok(copies)
    }
}

fn of_event(found: Found, id: EventId) -> Option<Found> {
    (found.message.envelope.id == id).then_some(found)
}
