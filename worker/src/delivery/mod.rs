//! One message, from pull to ack, in steps: `admit`, `claim`, `execute`, `settle` and `finish`.
//!
//! The order is always verdict, copy, ack. A crash between any two leaves the message to be
//! delivered again, and that delivery finds the verdict and does the rest.

mod admit;
mod attempt;
mod claim;
mod claimant;
mod copy;
mod finish;
mod first_copies;
mod next;

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use hookonce_core::arrival::Arrival;
use hookonce_core::text::causes;
use hookonce_records::{Ownership, Placed, Record};
use hookonce_service::traces;
use hookonce_streams::{AckAction, Message, Position, Pulled, Stream};
use tracing::{Instrument, Span, error, error_span, warn};

use self::claim::Claimed;
use crate::destination::runner::DestinationRunner;

/// For a message that waits on something that is usually brief.
const SOON: Duration = Duration::from_secs(1);
const REDIS_RETRY: Duration = Duration::from_millis(100);

pub async fn deliver(runner: Arc<DestinationRunner>, pulled: Pulled, is_probe: bool) {
    let at = pulled.position;
    let action = match pulled.read() {
        Err(why) => {
            error!(destination = %runner.plan.name, stream = runner.streams.name(at.stream), sequence = at.sequence, "leaving a message in place: {why}");
            AckAction::Later(runner.plan.lease)
        }
        Ok(message) if at.stream == Stream::Events && !runner.is_routed(&message.envelope) => {
            AckAction::Ack
        }
        Ok(message) => {
            let span = span(&runner, &message);
            let run = async {
                let delivery = Delivery::admit(&runner, at, message, is_probe).await?;
                let (record, wait) = delivery.run().await?;
                Ok(delivery.finish(&record, wait).await)
            };
            tokio::select! {
                action = run.instrument(span) => action.unwrap_or_else(identity),
                never = pulled.keep_alive(runner.plan.lease / 3) => match never {},
            }
        }
    };
    pulled.reply(action).await;
}

/// Tries an event that is still queued in Events. Its own delivery finds the verdict, and does the rest.
pub async fn probe_ahead(runner: &DestinationRunner, at: Position, message: Message) {
    let span = span(runner, &message);
    _ = async { Delivery::admit(runner, at, message, true).await?.run().await }
        .instrument(span)
        .await;
}

fn span(runner: &DestinationRunner, message: &Message) -> Span {
    // At this level, so that a log of only trouble still names the event.
    let span =
        error_span!("delivery", destination = %runner.plan.name, event = %message.envelope.id);
    traces::join(&span, message.envelope.traceparent.as_deref());
    span
}

/// A step that ends a delivery early gives the reply to NATS as its error.
struct Delivery<'a> {
    runner: &'a DestinationRunner,
    at: Position,
    message: Arc<Message>,
    /// Set for a message in Events.
    arrival: Option<Arrival>,
    placed: Placed,
    is_probe: bool,
}

impl Delivery<'_> {
    /// Claims the event, and tries it if the claim is won. Gives the record, and the wait before any retry.
    async fn run(&self) -> Result<(Record, Duration), AckAction> {
        let (record, wait) = match self.claim().await? {
            Claimed::Won(won) => {
                let attempt = self.attempt(&won.lease, won.deadline).await;
                won.claimant.end();
                let Ownership::Owned(settled) = attempt else {
                    warn!("another worker took the event over, so this attempt is not recorded");
                    return Err(AckAction::Later(SOON));
                };
                settled
            }
            Claimed::Decided(record, wait) => (*record, wait),
        };
        self.count_if_later_copy(&record);
        Ok((record, wait))
    }
}

async fn wait_for_restore(runner: &DestinationRunner) -> AckAction {
    runner.is_whole.send_replace(false);
    runner.stop.run_until_cancelled(runner.wait_until_whole()).await;
    AckAction::Later(Duration::ZERO)
}

fn later(error: anyhow::Error) -> AckAction {
    warn!("cannot compare the event with its other copies yet: {}", causes(&error));
    AckAction::Later(SOON)
}
