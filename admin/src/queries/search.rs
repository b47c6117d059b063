//! Listing and searching events.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use futures_util::future::try_join_all;
use hookonce_core::id::{DedupKey, EventId, Occurrence};
use hookonce_streams::{Message, StoredMessage, Stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::input::{self, EventSelection, given};
use crate::queries::lookup::DeliveryLookup;
use crate::queries::page::Listing;
use crate::{Admin, DeliveryState, Error, Identity, Moment, Page, Result};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    pub source: Option<String>,
    /// `*` stands for any text.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The provider's own id for the event, in full.
    pub provider_id: Option<String>,
    /// Received at or after: an RFC 3339 time, or a length of time ago such as `4h`.
    #[param(value_type = Option<String>)]
    pub since: Option<Moment>,
    /// Received before.
    #[param(value_type = Option<String>)]
    pub until: Option<Moment>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    #[param(minimum = 1, maximum = 500, default = 50)]
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Summary {
    #[serde(flatten)]
    pub identity: Identity,
    /// By destination. Null while Redis is unreachable.
    #[schema(required)]
    pub states: Option<BTreeMap<String, DeliveryState>>,
}

type States = BTreeMap<String, DeliveryState>;

impl Admin {
    /// Newest first. A copy that the provider sent again much later is listed as a duplicate.
    pub async fn events(&self, query: &EventQuery) -> Result<Page<Summary>> {
        let filter =
            EventSelection::new(&query.source, &query.event_type, query.since, query.until)?;
        let provider_id = given(&query.provider_id);
        if let Some(provider_id) = provider_id.filter(|_| given(&query.cursor).is_none()) {
            let items = self.by_provider_id(provider_id, &filter).await?;
            if !items.is_empty() {
                return Ok(Page { items, next: None });
            }
        }

        let subject = self.streams.subject(Stream::Events, filter.source.as_deref().unwrap_or("*"));
        let range = self.sequences_within(&filter).await?;
        let listing = Listing::new(Stream::Events, subject, range, &query.cursor, query.limit)?;
        let matches = |StoredMessage { message, .. }: &StoredMessage| {
            filter.matches(&message.envelope)
                && provider_id.is_none_or(|id| message.envelope.provider_id.as_deref() == Some(id))
        };
        let Page { items, next } = self.newest(listing, matches).await?;
        Ok(Page { items: self.summarize(&items).await?, next })
    }

    /// The event that someone means by our id or by the provider's.
    pub async fn resolve(&self, text: &str) -> Result<Occurrence> {
        let provider_id = text.trim();
        let filter = EventSelection::new(&None, &None, None, None)?;
        if provider_id.is_empty() {
            return Err(Error::invalid("the event's id is empty"));
        }
        // Some providers' ids look like ours, but a sender may not take the place of an event.
        if let Ok(id) = input::event_id(text)
            && (self.by_provider_id(provider_id, &filter).await?.is_empty()
                || self.find(id).await?.is_some())
        {
            return Ok(id);
        }
        let mut query = EventQuery { provider_id: Some(provider_id.into()), ..Default::default() };
        loop {
            let page = self.events(&query).await?;
            let ids = BTreeMap::from_iter(page.items.iter().map(|Summary { identity, .. }| {
                (identity.source.as_deref().unwrap_or_default(), identity.id)
            }));
            match Vec::from_iter(&ids)[..] {
                [(_, id)] => return Ok((*id).into()),
                [] if page.next.is_some() => query.cursor = page.next,
                [] => {
                    return Err(Error::NotFound(format!(
                        "no event has the id {provider_id:?}: it never arrived, or is past nats.retention. \
                         Ingest's log says what it refused"
                    )));
                }
                _ => return Err(ambiguous(provider_id, ids)),
            }
        }
    }

    /// For what cannot be undone. [`Self::resolve`] settles for an event that a worker has seen,
    /// so this reads every header, in case another source sent the same id.
    pub async fn resolve_beyond_doubt(&self, text: &str) -> Result<EventId> {
        let (id, provider_id) = (self.resolve(text).await?.id, text.trim());
        if input::event_id(text).is_ok_and(|ours| ours.id == id) {
            return Ok(id);
        }
        let mut ids = BTreeMap::new();
        let note = |StoredMessage { message: Message { envelope, .. }, .. }| {
            if envelope.provider_id.as_deref() == Some(provider_id) {
                ids.insert(envelope.source, envelope.id);
            }
        };
        self.streams
            .each_under(Stream::Events, self.streams.subject(Stream::Events, "*"), note)
            .await?;
        if ids.values().all(|found| *found == id) {
            Ok(id)
        } else {
            Err(ambiguous(provider_id, ids))
        }
    }

    /// Our id follows from the source and the provider's, so this needs no scan. It finds the
    /// events that a worker has seen.
    async fn by_provider_id(
        &self,
        provider_id: &str,
        filter: &EventSelection,
    ) -> anyhow::Result<Vec<Summary>> {
        let mut items = Vec::new();
        for source in self.config.sources.keys() {
            if filter.source.as_ref().is_some_and(|wanted| wanted != source) {
                continue;
            }
            let id = EventId::new(source, &DedupKey::Id(provider_id.into())).into();
            let Ok(records) = self.records_of(id).await else { return Ok(Vec::new()) };
            match self.look_up(id, &records).await? {
                Some(found) if filter.matches(&found.message.envelope) => {
                    items.extend(self.summarize(&[found]).await?)
                }
                None if !records.is_empty() => {
                    let (source, provider_id) =
                        (Some(source.to_string()), Some(provider_id.into()));
                    let deliveries = self.deliveries(id, None).await?.into_iter();
                    items.push(Summary {
                        identity: Identity { source, provider_id, ..Identity::bare(id) },
                        states: Some(deliveries.map(|(name, found)| (name, found.state)).collect()),
                    });
                }
                _ => {}
            }
        }
        Ok(items)
    }

    async fn summarize(&self, events: &[StoredMessage]) -> anyhow::Result<Vec<Summary>> {
        let names = events.iter().flat_map(|event| &event.message.envelope.destinations);
        let names = BTreeSet::from_iter(names);
        let lookup = try_join_all(names.into_iter().map(|name| self.lookup(name))).await?;
        let states = try_join_all(events.iter().map(|event| states(&lookup, event))).await;
        let mut states = states.unwrap_or_default().into_iter();
        let summary = |event: &StoredMessage| {
            let (states, occurrence) = states.next().unzip();
            let occurrence = occurrence.unwrap_or(event.message.occurrence());
            Summary { identity: Identity::new(&event.message, occurrence), states }
        };
        Ok(events.iter().map(summary).collect())
    }
}

/// Also gives the occurrence that the message belongs to.
async fn states(
    all: &[DeliveryLookup<'_>],
    event: &StoredMessage,
) -> anyhow::Result<(States, Occurrence)> {
    let (mut states, mut occurrence) = (States::new(), event.message.occurrence());
    for lookup in all {
        let Some(state) = lookup.state_of(event).await? else { continue };
        if state == DeliveryState::Duplicate {
            occurrence = lookup.place(event).await?.occurrence;
        }
        states.insert(lookup.name.clone(), state);
    }
    Ok((states, occurrence))
}

fn ambiguous(provider_id: &str, by_source: BTreeMap<impl Display, EventId>) -> Error {
    let ids = Vec::from_iter(by_source.iter().map(|(source, id)| format!("{id} ({source})")));
    Error::Invalid(format!("several sources sent {provider_id:?}; use our id: {}", ids.join(", ")))
}
