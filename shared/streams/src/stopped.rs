//! The trace that a copy leaves when it does not run, whether ingest or a worker stops it.

use hookonce_core::metrics::ChangedCopies;
use tracing::{info, warn};

use super::copies::Kept;
use super::tally::Tallies;
use super::{Envelope, Message, Streams};

#[derive(Clone)]
pub struct StoppedCopies {
    streams: Streams,
    tallies: Tallies,
    changed: ChangedCopies,
}

impl StoppedCopies {
    pub fn new(streams: &Streams, changed: &ChangedCopies) -> Self {
        Self {
            streams: streams.clone(),
            tallies: Tallies::start(streams),
            changed: changed.clone(),
        }
    }

    /// Keeps a changed copy, and counts any other. `is_changed` is `None` if the first copy is
    /// gone, and in that doubt it is kept. `sequence` is its own in Events, if it was stored there.
    pub async fn stop(
        &self,
        copy: &Message,
        is_changed: Option<bool>,
        sequence: Option<u64>,
    ) -> anyhow::Result<()> {
        let kept = match is_changed {
            Some(false) => Kept::Known,
            _ => self.streams.keep_changed(copy).await?,
        };
        let (source, event) = (&*copy.envelope.source, copy.envelope.id);
        match kept {
            Kept::New(copy) if is_changed.is_some() => {
                warn!(source, %event, copy, "duplicate with another body; it is kept, and does not run")
            }
            Kept::NoRoom if is_changed.is_some() => {
                warn!(source, %event, "duplicate with another body; there is no room to keep it")
            }
            _ => info!(source, %event, "duplicate"),
        }
        if is_changed.is_some() && matches!(kept, Kept::New(_) | Kept::NoRoom) {
            self.changed.get_or_create(&[("source", source.into())]).inc();
        }
        // Another destination may have kept this very message.
        let may_be_this_one =
            kept == Kept::Known && is_changed != Some(false) && sequence.is_some();
        if !matches!(kept, Kept::New(_)) && !may_be_this_one {
            self.tallies.count(&copy.envelope, kept == Kept::NoRoom, sequence);
        }
        Ok(())
    }

    /// For a copy that is known to say the same as the first.
    pub fn count(&self, copy: &Envelope, sequence: Option<u64>) {
        self.tallies.count(copy, false, sequence);
    }
}
