//! Routing one verified event, and storing it.

use hookonce_core::id::EventId;
use hookonce_core::streams::{Message, Stored, Streams};
use hookonce_core::text::printable;
use hookonce_providers::Verified;
use tracing::info;

use crate::Ingest;
use crate::refusal::Refusal;
use crate::source::Source;

impl Ingest {
    pub async fn store(
        &self,
        streams: &Streams,
        source: &Source,
        event: Verified,
    ) -> Result<(EventId, Stored), Refusal> {
        let subscribers = |event_type: Option<&str>, action: Option<&str>| {
            let wanting = self
                .config
                .destinations
                .iter()
                .filter(|(_, destination)| destination.wants(&source.name, event_type, action));
            wanting.map(|(name, _)| name.clone()).collect()
        };
        let message = Message::new(&source.name, event, source.dedup_window, subscribers)
            .ok_or(Refusal::HeadersTooLarge)?;
        let stored = streams.store_event(&message).await?;

        let envelope = &message.envelope;
        let progress = match (stored.duplicate, envelope.destinations.is_empty()) {
            (true, _) => "duplicate",
            (false, true) => "stored, though no destination wants it",
            (false, false) => "stored",
        };
        info!(source = %source.name, event = %envelope.id, r#type = envelope.event_type.as_deref().map(printable), "{progress}");
        self.metrics.stored(&source.name, stored);
        Ok((envelope.id, stored))
    }
}
