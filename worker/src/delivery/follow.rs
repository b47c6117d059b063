//! Moving a message on, once its record says where the event stands.

use std::time::Duration;

use hookonce_core::reason::Reason;
use hookonce_records::{Record, State};
use hookonce_streams::{DeadLetterInfo, Origin, Stream};
use tracing::warn;

use super::{Delivery, SOON};
use crate::pull::Reply;

impl Delivery<'_> {
    /// Does what the record asks of this message.
    pub async fn follow(&self, record: &Record, wait: Duration) -> Reply {
        let Self { route, at, message, .. } = self;
        let origin = || Origin {
            sequence: record.sequence,
            opened: self.placed.occurrence.opened,
            reopens: None,
            generation: record.generation.clone(),
        };
        let (stream, copied, max_wait) = match record.state {
            State::Completed | State::Discarded => return Reply::Ack,
            State::Pending | State::Processing => return Reply::Later(wait.min(SOON)),
            State::Failed if at.stream == Stream::Retries => return Reply::Later(wait),
            State::Failed => {
                let cause =
                    format!("{}.{}.{}", at.sequence, at.stored_at.as_nanosecond(), record.token);
                let copy = message.copy(origin(), None);
                // Boxed, so that a delivery which makes no copy does not carry its room.
                let copied = Box::pin(route.streams.store_retry(&route.name, &cause, &copy)).await;
                (Stream::Retries, copied, wait.min(route.lease))
            }
            State::Dead => {
                let letter = DeadLetterInfo {
                    verdict: record.token.clone(),
                    reason: record.reason.unwrap_or(Reason::Unknown),
                    attempts: record.attempts,
                    error: record.error().map(str::to_owned),
                };
                let copy = message.copy(origin(), Some(letter));
                let copied = Box::pin(route.streams.store_letter(&route.name, &copy)).await;
                (Stream::Dead, copied, route.lease)
            }
        };
        match copied {
            Ok(_) => Reply::Ack,
            Err(error) => {
                warn!(%error, stream = stream.as_str(), "could not store a copy, so the event stays where it is");
                route.shared.metrics.copy_failed(&route.name, stream);
                Reply::Later(max_wait)
            }
        }
    }
}
