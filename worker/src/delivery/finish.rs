//! Moving a message on, once its record says where the event stands.

use std::time::Duration;

use hookonce_core::reason::Reason;
use hookonce_records::Record;
use hookonce_streams::{AckAction, DeadLetterInfo, Origin, Stream};
use tracing::warn;

use super::Delivery;
use super::next::{Next, next};

impl Delivery<'_> {
    /// Does what the record asks of this message.
    pub async fn finish(&self, record: &Record, wait: Duration) -> AckAction {
        let Self { runner, at, message, .. } = self;
        let origin = || Origin {
            sequence: record.sequence,
            opened: self.placed.occurrence.opened,
            reopens: None,
            generation: record.generation.clone(),
        };
        let (stream, copied, max_wait) = match next(record.state, at.stream, wait) {
            Next::Ack => return AckAction::Ack,
            Next::Wait(wait) => return AckAction::Later(wait),
            Next::Retry => {
                let cause =
                    format!("{}.{}.{}", at.sequence, at.stored_at.as_nanosecond(), record.token);
                let copy = message.copy(origin(), None);
                // Boxed, so that a delivery which makes no copy does not carry its room.
                let copied =
                    Box::pin(runner.streams.store_retry(&runner.plan.name, &cause, &copy)).await;
                (Stream::Retries, copied, wait.min(runner.plan.lease))
            }
            Next::DeadLetter => {
                let letter = DeadLetterInfo {
                    verdict: record.token.clone(),
                    reason: record.reason.unwrap_or(Reason::Unknown),
                    attempts: record.attempts,
                    error: record.error().map(str::to_owned),
                };
                let copy = message.copy(origin(), Some(letter));
                let copied = Box::pin(runner.streams.store_letter(&runner.plan.name, &copy)).await;
                (Stream::Dead, copied, runner.plan.lease)
            }
        };
        match copied {
            Ok(_) => AckAction::Ack,
            Err(error) => {
                warn!(%error, stream = stream.as_str(), "could not store a copy, so the event stays where it is");
                runner.context.metrics.copy_failed(&runner.plan.name, stream);
                AckAction::Later(max_wait)
            }
        }
    }
}
