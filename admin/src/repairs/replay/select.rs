//! Which events a replay is about. They are all chosen before any is replayed, so one that dies
//! again at once does not come round a second time.

use std::collections::{BTreeSet, HashMap, HashSet};

use hookonce_config::Destination;
use hookonce_core::arrival::Arrival;
use hookonce_core::id::{EventId, Occurrence};
use hookonce_streams::{Message, StoredMessage, Stream};

use crate::input::{self, EventSelection};
use crate::queries::lookup::DeliveryLookup;
use crate::{Admin, Error, Replay, Result};

const MAX_IDS: usize = 1000;

pub struct Candidate {
    pub occurrence: Occurrence,
    pub arrival: Arrival,
    /// The changed copy that a person picked.
    pub chosen: Option<Box<Message>>,
    /// Where a copy was seen.
    pub at: (Stream, u64),
    /// See [`DeliveryLookup::addressed`].
    pub addressed: Option<u64>,
    pub is_wanted: bool,
}

impl Admin {
    /// Each occurrence once, and the ids of those that were named but are not stored.
    pub(super) async fn select(
        &self,
        request: &Replay,
        destination: &Destination,
        lookup: &DeliveryLookup<'_>,
    ) -> Result<(Vec<Candidate>, Vec<EventId>)> {
        let filter = EventSelection::new(
            &request.source,
            &request.event_type,
            request.since,
            request.until,
        )?;
        if let Some(source) = &filter.source {
            self.config.source(source).map_err(Error::not_found)?;
        }
        let (mut candidates, mut missing) = (Vec::new(), Vec::new());
        let mut consider = |found: StoredMessage, chosen: Option<Message>| {
            let envelope = &chosen.as_ref().unwrap_or(&found.message).envelope;
            let (event_type, action) = (envelope.event_type.as_deref(), envelope.action.as_deref());
            let (addressed, is_wanted) =
                (lookup.addressed(&found), destination.wants(&envelope.source, event_type, action));
            let is_meant = request.ids.is_some() || found.stream == Stream::Dead;
            if (is_meant || is_wanted || addressed.is_some()) && filter.matches(envelope) {
                candidates.push(Candidate {
                    occurrence: found.message.occurrence(),
                    arrival: self.arrival(&found),
                    chosen: chosen.map(Box::new),
                    at: (found.stream, found.sequence),
                    addressed,
                    is_wanted,
                });
            }
        };

        let is_timed = request.since.is_some() || request.until.is_some();
        match &request.ids {
            Some(ids) if ids.len() > MAX_IDS => {
                return Err(Error::Invalid(format!("give at most {MAX_IDS} `ids` at a time")));
            }
            Some(ids) if !ids.is_empty() && !request.dead && !is_timed => {
                let ids = ids.iter().map(|id| input::event_id(id)).collect::<Result<Vec<_>>>()?;
                for wanted in ids {
                    // An event's id means its dead occurrences too.
                    if wanted.opened.is_none() && request.copy.is_none() {
                        let letters =
                            self.streams.letters_of_event(&lookup.name, wanted.id).await?;
                        letters.into_iter().for_each(|letter| consider(letter, None));
                    }
                    let chosen = match request.copy {
                        Some(number) => Some(self.copy(wanted, number).await?),
                        None => None,
                    };
                    // A changed copy can outlast the first.
                    let alone = |message: &Message| {
                        let (subject, message) = ("".into(), message.clone());
                        StoredMessage { stream: Stream::Copies, sequence: 0, subject, message }
                    };
                    match self.find(wanted).await?.or(chosen.as_ref().map(alone)) {
                        Some(found) => consider(found, chosen),
                        None => missing.push(wanted.id),
                    }
                }
            }
            None if request.dead || is_timed => {
                if !request.dead {
                    let subject = |source: &_| self.streams.subject(Stream::Events, source);
                    let sources = destination.sources.iter().map(|source| subject(source));
                    let subjects = Vec::from_iter(BTreeSet::from_iter(sources));
                    let range = self.sequences_within(&filter).await?;
                    self.streams
                        .each_header(Stream::Events, &subjects, range, |found| {
                            consider(found, None)
                        })
                        .await?;
                }
                // For a stretch of time too, as a dead letter outlives its event's place in Events.
                let subject = self.streams.letters_subject(&lookup.name);
                self.streams
                    .each_under(Stream::Dead, subject, |found| consider(found, None))
                    .await?;
            }
            _ => {
                return Err(Error::invalid(
                    "choose the events in one way: by `ids`, as `dead`, or with `since` and `until`",
                ));
            }
        }
        Ok((distinct(candidates, lookup).await?, missing))
    }
}

/// Keeps the first of each occurrence's copies. Where no worker has judged an event that is known
/// by its content, as in a backfill, its windows are worked out here as a worker would.
async fn distinct(
    candidates: Vec<Candidate>,
    lookup: &DeliveryLookup<'_>,
) -> anyhow::Result<Vec<Candidate>> {
    let (mut distinct, mut seen, mut opened) = (Vec::new(), HashSet::new(), HashMap::new());
    for mut candidate in candidates {
        let copy = &candidate.arrival;
        if let Some(window) = copy.window.filter(|_| candidate.at.0 == Stream::Events) {
            let is_open = |(at, _): &&(jiff::Timestamp, _)| copy.received_at < *at + window.length;
            match lookup.records.window_of(copy).await? {
                Some(placed) => candidate.occurrence = placed.occurrence,
                None => match opened.get(&copy.id).filter(is_open) {
                    Some((_, occurrence)) => candidate.occurrence = *occurrence,
                    None => _ = opened.insert(copy.id, (copy.received_at, candidate.occurrence)),
                },
            }
        }
        if seen.insert(candidate.occurrence) {
            distinct.push(candidate);
        }
    }
    Ok(distinct)
}
