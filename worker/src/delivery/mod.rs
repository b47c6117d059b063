//! One message, from pull to ack, in steps: `admit`, `shape`, `claim`, `execute`, `settle` and `finish`.
//!
//! The order is always verdict, copy, ack. A crash between any two leaves the message to be
//! delivered again, and that delivery finds the verdict and does the rest.

mod admit;
mod ahead;
mod attempt;
mod claim;
mod claimant;
mod copy;
mod finish;
pub mod first_copies;
mod next;
pub mod shape;
mod watch;

use std::convert::identity;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hookonce_core::arrival::Arrival;
use hookonce_core::text::causes;
use hookonce_records::{Ownership, Placed, Record, State, Taken};
use hookonce_service::traces;
use hookonce_streams::{AckAction, Message, Position, Pulled, Stream};
use tracing::{Instrument, Span, error, error_span, warn};

use self::claim::Claimed;
use self::shape::{Shaped, shape};
use crate::destination::runner::DestinationRunner;

/// For a message that waits on something that is usually brief.
const SOON: Duration = Duration::from_secs(1);
const REDIS_RETRY: Duration = Duration::from_millis(100);

/// Why a message was pulled.
#[derive(Clone, Copy, PartialEq)]
pub enum Pull {
    /// There is a slot for it, or soon will be.
    ForSlot,
    /// Beyond the slots, as the handlers are quick.
    Ahead,
    /// To try a destination that is down.
    Probe,
    /// Only to be acked, as its event runs from the schedule.
    Watch,
}

pub async fn deliver(runner: Arc<DestinationRunner>, mut pulled: Pulled, pull: Pull) {
    let at = pulled.position;
    let size = if pull == Pull::Watch { pulled.shed_body() } else { 0 };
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
                if pull == Pull::Watch {
                    // Boxed, so that every other delivery does not carry its room.
                    return Box::pin(watch::watch(&runner, at, message, size)).await;
                }
                let delivery = Delivery::admit(&runner, at, message, pull).await?;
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

/// An entry of the schedule, while a worker has it.
pub struct Turn<'a> {
    pub taken: &'a Taken,
    pub was_called: AtomicBool,
}

/// Delivers an entry of the schedule. Gives the state that it has reached, and what an ack or a NAK
/// would say: whether the message is still needed.
pub async fn deliver_in_turn(
    runner: &DestinationRunner,
    at: Position,
    message: Message,
    pull: Pull,
    turn: &Turn<'_>,
) -> (Option<State>, AckAction) {
    let span = span(runner, &message);
    let run = async {
        let delivery =
            Delivery { turn: Some(turn), ..Delivery::admit(runner, at, message, pull).await? };
        let (record, wait) = delivery.run().await?;
        let action = match record.state {
            // The consumer of Events moves it to Retries.
            State::Failed => AckAction::Later(wait),
            _ => delivery.finish(&record, wait).await,
        };
        Ok((Some(record.state), action))
    };
    run.instrument(span).await.unwrap_or_else(|action| (None, action))
}

/// Tries an event that is still queued in Events. Its own delivery finds the verdict, and does the rest.
pub async fn probe_ahead(runner: &DestinationRunner, at: Position, message: Message) {
    let span = span(runner, &message);
    _ = async { Delivery::admit(runner, at, message, Pull::Probe).await?.run().await }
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
    pull: Pull,
    turn: Option<&'a Turn<'a>>,
}

impl Delivery<'_> {
    fn is_probe(&self) -> bool {
        self.pull == Pull::Probe
    }

    /// Claims the event, and tries it if the claim is won. Gives the record, and the wait before any retry.
    async fn run(&self) -> Result<(Record, Duration), AckAction> {
        let shaped =
            shape(&self.runner.plan.shaping, &self.message, self.turn.map(|it| it.taken)).await;
        let for_call = matches!(shaped, Shaped::Run(_));
        let (record, wait) = match self.claim(for_call).await? {
            Claimed::Won(won) => {
                self.turn.inspect(|turn| turn.was_called.store(for_call, Relaxed));
                let attempt = self.attempt(shaped, &won.lease, won.slot, won.deadline).await;
                drop(won.suspect_slot);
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
    *runner.covered.lock() = None;
    runner.is_whole.send_replace(false);
    runner.stop.run_until_cancelled(runner.wait_until_whole()).await;
    AckAction::Later(Duration::ZERO)
}

fn later(error: anyhow::Error) -> AckAction {
    warn!("cannot compare the event with its other copies yet: {}", causes(&error));
    AckAction::Later(SOON)
}
