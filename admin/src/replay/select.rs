//! Which events a replay is about. They are all chosen before any is replayed, so one that dies
//! again at once does not come round a second time.

use std::collections::{BTreeSet, HashSet};

use hookonce_core::config::Destination;
use hookonce_core::id::EventId;
use hookonce_core::streams::Stream;

use crate::input::{self, Filter};
use crate::standing::Standings;
use crate::{Admin, Error, Replay, Result, stored::Found};

const MAX_IDS: usize = 1000;

pub struct Candidate {
    pub id: EventId,
    /// Where a copy was seen.
    pub at: (Stream, u64),
    /// See [`Standings::addressed`].
    pub addressed: Option<u64>,
    pub is_wanted: bool,
}

impl Admin {
    /// Each event once, and the ids of those that were named but are not stored.
    pub(super) async fn select(
        &self,
        request: &Replay,
        destination: &Destination,
        standings: &Standings<'_>,
    ) -> Result<(Vec<Candidate>, Vec<EventId>)> {
        let filter =
            Filter::new(&request.source, &request.event_type, request.since, request.until)?;
        if let Some(source) = &filter.source {
            self.config.source(source).map_err(Error::not_found)?;
        }
        let (mut candidates, mut missing, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut consider = |found: Found| {
            let envelope = &found.message.envelope;
            let candidate = Candidate {
                id: envelope.id,
                at: (found.stream, found.sequence),
                addressed: standings.addressed(&found),
                is_wanted: destination.wants(
                    &envelope.source,
                    envelope.event_type.as_deref(),
                    envelope.action.as_deref(),
                ),
            };
            let is_meant = request.ids.is_some() || found.stream == Stream::Dead;
            let concerns = is_meant || candidate.is_wanted || candidate.addressed.is_some();
            if concerns && filter.matches(envelope) && seen.insert(candidate.id) {
                candidates.push(candidate);
            }
        };

        let is_timed = request.since.is_some() || request.until.is_some();
        match &request.ids {
            Some(ids) if ids.len() > MAX_IDS => {
                return Err(Error::Invalid(format!("give at most {MAX_IDS} `ids` at a time")));
            }
            Some(ids) if !ids.is_empty() && !request.dead && !is_timed => {
                let ids = ids.iter().map(|id| input::event_id(id)).collect::<Result<Vec<_>>>()?;
                for id in ids {
                    match self.find(id).await? {
                        Some(found) => consider(found),
                        None => missing.push(id),
                    }
                }
            }
            None if request.dead || is_timed => {
                if !request.dead {
                    let subject = |source: &_| self.streams.subject(Stream::Events, source);
                    let sources = destination.sources.iter().map(|source| subject(source));
                    let subjects = Vec::from_iter(BTreeSet::from_iter(sources));
                    let range = self.sequences_within(&filter).await?;
                    self.each_header(Stream::Events, &subjects, range, &mut consider).await?;
                }
                // For a stretch of time too, as a letter outlives its event's place in Events.
                let subjects = [self.all_letters(&standings.name)];
                let range = self.sequences(Stream::Dead).await?;
                self.each_header(Stream::Dead, &subjects, range, &mut consider).await?;
            }
            _ => {
                return Err(Error::invalid(
                    "choose the events in one way: by `ids`, as `dead`, or with `since` and `until`",
                ));
            }
        }
        Ok((candidates, missing))
    }
}
