//! Finding one event, and what became of it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::future::try_join_all;
use hookonce_core::id::EventId;
use hookonce_core::streams::{Envelope, Stream};
use hookonce_records::Record;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::page::{Listing, SCAN_LIMIT};
use crate::{Admin, Delivery, Error, Result, stored::Found};

/// All but `id` can be null for an event that was purged or erased, and of which only records are left.
#[derive(Debug, Serialize, ToSchema)]
pub struct Identity {
    #[schema(value_type = String)]
    pub id: EventId,
    #[schema(required)]
    pub source: Option<String>,
    #[serde(rename = "type")]
    #[schema(required)]
    pub event_type: Option<String>,
    #[schema(required)]
    pub provider_id: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime, required)]
    pub received_at: Option<Timestamp>,
}

impl Identity {
    pub(crate) fn bare(id: EventId) -> Self {
        Self { id, source: None, event_type: None, provider_id: None, received_at: None }
    }
}

impl From<&Envelope> for Identity {
    fn from(envelope: &Envelope) -> Self {
        Self {
            id: envelope.id,
            source: Some(envelope.source.to_string()),
            event_type: envelope.event_type.clone(),
            provider_id: envelope.provider_id.clone(),
            received_at: Some(envelope.received_at),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Event {
    #[serde(flatten)]
    pub identity: Identity,
    /// The kept headers, as pairs of name and value.
    #[schema(value_type = Vec<Vec<String>>)]
    pub headers: Vec<(String, String)>,
    #[schema(required)]
    pub query: Option<String>,
    /// Null once the event is purged or erased.
    #[schema(required)]
    pub body_bytes: Option<usize>,
    /// By destination.
    pub deliveries: BTreeMap<String, Delivery>,
}

impl Admin {
    pub async fn event(&self, id: EventId) -> Result<Event> {
        let found = self.find(id).await?;
        let deliveries = self.deliveries(id, found.as_ref()).await?;
        let Some(Found { message, .. }) = found else {
            if deliveries.is_empty() {
                return Err(unknown(id));
            }
            let identity = Identity::bare(id);
            return Ok(Event {
                identity,
                headers: vec![],
                query: None,
                body_bytes: None,
                deliveries,
            });
        };
        let headers = message.envelope.headers();
        let headers = headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Ok(Event {
            identity: (&message.envelope).into(),
            headers: headers.collect(),
            query: message.envelope.query,
            body_bytes: Some(message.body.len()),
            deliveries,
        })
    }

    pub async fn body(&self, id: EventId) -> Result<Bytes> {
        Ok(self.find(id).await?.ok_or_else(|| unknown(id))?.message.body)
    }

    pub(crate) async fn deliveries(
        &self,
        id: EventId,
        event: Option<&Found>,
    ) -> anyhow::Result<BTreeMap<String, Delivery>> {
        let mut deliveries = BTreeMap::new();
        for name in self.destinations_of(event) {
            let standings = self.standings(&name).await?;
            let addressed = event.and_then(|event| standings.addressed(event));
            deliveries.extend(standings.delivery(id, addressed).await?.map(|found| (name, found)));
        }
        Ok(deliveries)
    }

    /// Those that its envelope names, and those that a replay may have brought it to.
    pub(crate) fn destinations_of(&self, event: Option<&Found>) -> BTreeSet<String> {
        let envelope = event.map(|event| &event.message.envelope);
        let takers = self.config.destinations.iter().filter(|(_, destination)| {
            envelope.is_none_or(|envelope| destination.sources.contains(&envelope.source))
        });
        let named = envelope.into_iter().flat_map(|envelope| &envelope.destinations);
        takers.map(|(name, _)| name).chain(named).map(|name| name.to_string()).collect()
    }

    /// Any copy of the event, with its body.
    pub(crate) async fn find(&self, id: EventId) -> anyhow::Result<Option<Found>> {
        // With Redis away, the scans can still find it.
        let records = self.records_of(id).await.unwrap_or_default();
        if let Some(found) = self.look_up(id, &records).await? {
            return Ok(Some(found));
        }
        let is_it = |found: &Found| found.message.envelope.id == id;
        let listing = Listing {
            stream: Stream::Events,
            subject: self.streams.subject(Stream::Events, "*"),
            range: self.sequences(Stream::Events).await?,
            limit: 1,
        };
        let mut seen = self.newest(listing, is_it).await?.items;
        if seen.is_empty() {
            self.each_retry("*", |copy| seen.extend(Some(copy).filter(is_it))).await?;
        }
        match seen.pop() {
            Some(seen) => self.read(seen.stream, seen.sequence, id).await,
            None => Ok(None),
        }
    }

    /// Without a scan: where a record points, or a dead letter.
    pub(crate) async fn look_up(
        &self,
        id: EventId,
        records: &[Record],
    ) -> anyhow::Result<Option<Found>> {
        for record in records {
            if let Some(found) = self.read(Stream::Events, record.sequence, id).await? {
                return Ok(Some(found));
            }
        }
        match self.letters("*", id).await?.pop() {
            Some(letter) => self.read(Stream::Dead, letter.sequence, id).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn records_of(&self, id: EventId) -> anyhow::Result<Vec<Record>> {
        let all: Vec<_> = self.config.destinations.keys().map(|name| self.records(name)).collect();
        let records = try_join_all(all.iter().map(|records| records.get(id))).await?;
        Ok(records.into_iter().flatten().collect())
    }
}

fn unknown(id: EventId) -> Error {
    Error::NotFound(format!(
        "event {id} is not stored: it never arrived, or was purged or erased. If no worker has seen it \
         and over {SCAN_LIMIT} events came after it, list events by their time"
    ))
}
