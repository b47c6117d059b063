//! Counting, on each event, the copies that were stopped and not kept.
//!
//! A count is written behind the answer and at a bounded pace, so that a duplicate stays cheap.
//! It is for people to read, and a crash or a flood can leave it short.

use std::collections::HashMap;
use std::time::Duration;

use hookonce_core::id::EventId;
use hookonce_core::text::causes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, time::sleep};
use tracing::debug;

use super::publish::Outgoing;
use super::{Stream, Streams};

const QUEUE: usize = 10_000;
const GAP: Duration = Duration::from_millis(10);
const TRIES: usize = 5;
const SEQUENCES: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Copies that said the same as one that is stored.
    pub duplicates: u64,
    /// Changed copies that there was no room for.
    pub not_kept: u64,
    pub last_at: Option<Timestamp>,
    /// The latest in Events that are counted, as each destination reports each of them.
    sequences: Vec<u64>,
}

struct Note {
    is_changed: bool,
    received_at: Timestamp,
    sequence: Option<u64>,
}

impl Tally {
    /// Gives whether it was new.
    fn add(&mut self, note: &Note) -> bool {
        if let Some(sequence) = note.sequence {
            let Err(place) = self.sequences.binary_search(&sequence) else { return false };
            if self.sequences.len() >= SEQUENCES && place == 0 {
                return false;
            }
            self.sequences.insert(place, sequence);
            self.sequences.drain(..self.sequences.len().saturating_sub(SEQUENCES));
        }
        *if note.is_changed { &mut self.not_kept } else { &mut self.duplicates } += 1;
        self.last_at = self.last_at.max(Some(note.received_at));
        true
    }
}

#[derive(Clone)]
pub(super) struct Tallies(mpsc::Sender<(EventId, Note)>);

impl Tallies {
    pub fn start(streams: &Streams) -> Self {
        let (queue, notes) = mpsc::channel(QUEUE);
        tokio::spawn(write_all(streams.clone(), notes));
        Self(queue)
    }

    /// `sequence` is the copy's own in Events, if it was stored there.
    pub fn count(&self, copy: &super::Envelope, is_changed: bool, sequence: Option<u64>) {
        _ = self
            .0
            .try_send((copy.id, Note { is_changed, received_at: copy.received_at, sequence }));
    }
}

async fn write_all(streams: Streams, mut queue: mpsc::Receiver<(EventId, Note)>) {
    let mut notes = Vec::new();
    while queue.recv_many(&mut notes, QUEUE).await > 0 {
        let mut by_event = HashMap::<_, Vec<_>>::new();
        notes.drain(..).for_each(|(id, note)| by_event.entry(id).or_default().push(note));
        for (id, notes) in by_event {
            if let Err(error) = streams.add_to_tally(id, &notes).await {
                debug!(event = %id, "cannot count a copy on its event: {}", causes(&error));
            }
            sleep(GAP).await;
        }
    }
}

impl Streams {
    pub async fn tally(&self, id: EventId) -> anyhow::Result<Tally> {
        match self.has_copies().await? {
            true => Ok(self.read_tally(id).await?.1),
            false => Ok(Tally::default()),
        }
    }

    async fn read_tally(&self, id: EventId) -> anyhow::Result<(u64, Tally)> {
        let subject = self.copies_subject(id, "tally");
        Ok(match self.raw(Stream::Copies, 1, Some(&subject)).await? {
            Some(raw) => (raw.sequence, serde_json::from_slice(&raw.payload).unwrap_or_default()),
            None => (0, Tally::default()),
        })
    }

    async fn add_to_tally(&self, id: EventId, notes: &[Note]) -> anyhow::Result<()> {
        let subject = self.copies_subject(id, "tally");
        for _ in 0..TRIES {
            let (sequence, mut tally) = self.read_tally(id).await?;
            if notes.iter().filter(|note| tally.add(note)).count() == 0 {
                break;
            }
            let body = serde_json::to_vec(&tally)?.into();
            let outgoing =
                Outgoing { subject: subject.as_str().into(), headers: Default::default(), body };
            if self.store_after(outgoing, &subject, sequence).await? {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_copy_counts_once_however_many_destinations_report_it() {
        let mut tally = Tally::default();
        let note = |sequence| Note { is_changed: false, received_at: Timestamp::MIN, sequence };
        for sequence in (1..=100).chain(1..=100).map(Some).chain([None, None]) {
            tally.add(&note(sequence));
        }
        assert_eq!((tally.duplicates, tally.sequences.len()), (102, SEQUENCES));
    }
}
