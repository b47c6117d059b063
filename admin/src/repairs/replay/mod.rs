//! Running stored events again.
//!
//! For each event the order is: read its letters, read its record, publish a copy that names the
//! verdict, delete those letters. Stopping anywhere leaves a letter, a copy or both, and any
//! number of copies undo a verdict only once.

mod backfill;
mod decide;
mod request;
mod select;

use std::collections::BTreeMap;

use anyhow::Context;
use hookonce_core::id::{EventId, Token};
use hookonce_records::{Record, State};
use hookonce_streams::{Message, Origin, StoredMessage, Stream};
use serde::Serialize;
use utoipa::ToSchema;

use self::decide::{ReplayFacts, ReplayOptions, decide};
use self::{backfill::Backfill, select::Candidate};
use crate::input::{self, given};
use crate::queries::find::is_changed_from;
use crate::queries::lookup::DeliveryLookup;
use crate::{Admin, DeliveryState, Error, Result};

pub use self::decide::Skip;
pub use self::request::Replay;

/// How many ids a dry run lists.
const MAX_LISTED: usize = 10_000;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Replayed {
    pub replayed: u64,
    pub skipped: u64,
    /// `skipped`, by cause.
    pub skipped_as: BTreeMap<Skip, u64>,
    /// On a dry run, the first 10,000 that would be replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub ids: Option<Vec<EventId>>,
}

impl Replayed {
    fn count(&mut self, id: EventId, outcome: std::result::Result<(), Skip>) {
        match outcome {
            Ok(()) => {
                self.replayed += 1;
                if let Some(ids) = self.ids.as_mut().filter(|ids| ids.len() < MAX_LISTED) {
                    ids.push(id);
                }
            }
            Err(skip) => {
                self.skipped += 1;
                *self.skipped_as.entry(skip).or_default() += 1;
            }
        }
    }
}

impl Admin {
    /// After each event, `progress` hears the counts so far and how many events there are in all.
    pub async fn replay(
        &self,
        request: &Replay,
        mut progress: impl FnMut(&Replayed, usize),
    ) -> Result<Replayed> {
        let name = input::name(&request.destination)?;
        let (_, destination) = self.config.destination(&name).map_err(Error::not_found)?;
        let label = match (request.force, given(&request.label)) {
            (true, label) => Some(label.map_or_else(|| Token::random().to_string(), Into::into)),
            (false, None) => None,
            (false, Some(_)) => return Err(Error::invalid("`label` goes with `force` only")),
        };
        let generation = label.as_deref().map(Token::from_label);
        let advice = label.map(|label| format!("; take it up with the label {label:?}"));
        let advice = advice.unwrap_or_default();
        if request.copy.is_some() && !(request.force && request.ids.iter().flatten().count() == 1) {
            return Err(Error::invalid("`copy` goes with `force` and one id"));
        }
        let (by_id, unknown) = (request.ids.is_some(), request.include_unknown);
        let options = ReplayOptions { by_id, only_dead: request.dead, unknown, generation };

        let lookup = self.lookup(&name).await?;
        let (candidates, missing) = self.select(request, destination, &lookup).await?;
        let backfill = Backfill::read(self, &lookup).await?;
        let total = candidates.len() + missing.len();
        let mut done = Replayed { ids: request.dry_run.then(Vec::new), ..Replayed::default() };
        missing.into_iter().for_each(|id| done.count(id, Err(Skip::NotStored)));
        for candidate in candidates {
            let outcome =
                self.replay_one(&lookup, &backfill, &candidate, &options, request.dry_run).await;
            let stopped =
                || format!("stopped after replaying {}; nothing is lost{advice}", done.replayed);
            let outcome = outcome.with_context(stopped)?;
            done.count(candidate.occurrence.id, outcome);
            progress(&done, total);
        }
        Ok(done)
    }

    async fn replay_one(
        &self,
        lookup: &DeliveryLookup<'_>,
        backfill: &Backfill<'_>,
        candidate: &Candidate,
        options: &ReplayOptions,
        dry_run: bool,
    ) -> anyhow::Result<std::result::Result<(), Skip>> {
        let id = candidate.occurrence;
        // Dead letters first: the record is then at least as new as any dead letter that gets deleted.
        let letters = self.streams.letters(&lookup.name, id).await?;
        let record = lookup.records.get(id).await?;
        let record = record.filter(|record| record.state != State::Pending);
        let letter = letters.last().map(|found| &found.message);
        let mut state =
            lookup.state(id, candidate.addressed, record.as_ref(), letter.is_some()).await?;
        if let Some(record) = &record
            && letter.is_none()
            && (options.generation.is_some() || options.by_id)
            && lookup.is_reopened(id, record).await?
        {
            state = Some(DeliveryState::Pending);
        }
        if state.is_none() && backfill.may_have_run(candidate.arrival.received_at) {
            state = Some(DeliveryState::Expired);
        }

        let letter_says = letter.and_then(|message| message.letter.as_ref());
        let case = ReplayFacts {
            state,
            is_wanted: candidate.is_wanted,
            may_be_stranded: letter.is_some()
                || options.by_id
                    && record.is_some()
                    && !lookup.has_message(id, candidate.addressed).await?,
            reason: (record.as_ref().and_then(|record| record.reason))
                .or(letter_says.map(|letter| letter.reason)),
            generation: match &record {
                Some(record) => record.generation.clone(),
                None => letter.and_then(|message| message.origin.clone()?.generation),
            },
        };
        let decision = decide(&case, options);
        if dry_run {
            return Ok(decision);
        }

        if decision.is_ok() {
            let body = self.body_for(candidate, record.as_ref(), letters.last()).await?;
            let Some((event, sequence)) = body else { return Ok(Err(Skip::NotStored)) };
            if candidate.addressed.is_none() {
                backfill.note().await?;
                lookup.records.place_all(std::slice::from_ref(&candidate.arrival)).await?;
            }
            // Only a verdict is named. A lock's token turns into one when its attempt ends.
            let verdict = record.filter(|_| !case.is_unfinished()).map(|record| record.token);
            let origin = Origin {
                sequence,
                opened: id.opened,
                reopens: Some(verdict.unwrap_or_else(Token::random)),
                generation: options.generation.clone().or(case.generation.clone()),
            };
            // A fresh Msg-Id, as JetStream would drop a repeated one even if its first copy is gone.
            let cause = format!("replay.{}", Token::random());
            let copy = event.copy(origin, None);
            self.streams.store_retry(&lookup.name, &cause, &copy).await?;
        }
        if decision.is_ok() || case.is_finished() {
            for letter in &letters {
                self.streams.delete(letter.stream, letter.sequence).await?;
            }
        }
        Ok(decision)
    }

    /// Also gives the first copy's sequence. The letter serves even when the event has left Events.
    async fn body_for(
        &self,
        candidate: &Candidate,
        record: Option<&Record>,
        letter: Option<&StoredMessage>,
    ) -> anyhow::Result<Option<(Message, u64)>> {
        let first = record.map(|record| record.sequence);
        if let Some(chosen) = &candidate.chosen {
            return Ok(Some((*chosen.clone(), first.unwrap_or(candidate.arrival.sequence))));
        }
        // Where it was seen comes last, as that may be a later copy.
        let letter = letter.map(|at| (at.stream, at.sequence));
        let places = [letter, first.map(|first| (Stream::Events, first)), Some(candidate.at)];
        for (stream, sequence) in places.into_iter().flatten() {
            let Some(found) = self.streams.read(stream, sequence, candidate.occurrence.id).await?
            else {
                continue;
            };
            let is_later = stream == Stream::Events && first != Some(sequence);
            if !(is_later && record.is_some_and(|record| is_changed_from(&found, record))) {
                let first = first.unwrap_or(found.first_sequence());
                return Ok(Some((found.message, first)));
            }
        }
        Ok(None)
    }
}
