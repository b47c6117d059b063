//! One message, from pull to ack.
//!
//! The order is always verdict, copy, ack. A crash between any two leaves the message to be
//! delivered again, and that delivery finds the verdict and does the rest.

mod attempt;
mod claim;
mod copy;
mod follow;

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use hookonce_core::arrival::Arrival;
use hookonce_core::text::causes;
use hookonce_records::{Claim, Ownership, Placed, Placing, REDIS, Record, State};
use hookonce_service::traces;
use hookonce_streams::{Message, Stream};
use tokio::time::timeout;
use tracing::{Instrument, Span, error, error_span, warn};

use self::claim::Bid;
use crate::pull::{Position, Pulled, Reply};
use crate::route::Route;

/// For a message that waits on something that is usually brief.
const SOON: Duration = Duration::from_secs(1);
const REDIS_RETRY: Duration = Duration::from_millis(100);

pub async fn deliver(route: Arc<Route>, pulled: Pulled, is_probe: bool) {
    let at = pulled.position;
    let reply = match pulled.read() {
        Err(why) => {
            error!(destination = %route.name, stream = route.streams.name(at.stream), sequence = at.sequence, "leaving a message in place: {why}");
            Reply::Later(route.lease)
        }
        Ok(message) if at.stream == Stream::Events && !route.is_owed(&message.envelope) => {
            Reply::Ack
        }
        Ok(message) => {
            let span = span(&route, &message);
            let run = async {
                let delivery = Delivery::place(&route, at, message, is_probe).await?;
                let (record, wait) = delivery.run().await?;
                Ok(delivery.follow(&record, wait).await)
            };
            tokio::select! {
                reply = run.instrument(span) => reply.unwrap_or_else(identity),
                never = pulled.keep_alive(route.lease / 3) => match never {},
            }
        }
    };
    pulled.reply(reply).await;
}

/// Tries an event that is still queued in Events. Its own delivery finds the verdict, and does the rest.
pub async fn probe_ahead(route: &Route, at: Position, message: Message) {
    let span = span(route, &message);
    _ = async { Delivery::place(route, at, message, true).await?.run().await }
        .instrument(span)
        .await;
}

fn span(route: &Route, message: &Message) -> Span {
    // At this level, so that a log of only trouble still names the event.
    let span = error_span!("delivery", destination = %route.name, event = %message.envelope.id);
    traces::join(&span, message.envelope.traceparent.as_deref());
    span
}

/// A step that ends a delivery early gives the reply to NATS as its error.
struct Delivery<'a> {
    route: &'a Route,
    at: Position,
    message: Arc<Message>,
    /// Set for a message in Events.
    arrival: Option<Arrival>,
    placed: Placed,
    is_probe: bool,
}

impl<'a> Delivery<'a> {
    /// Finds which occurrence of its event the message is.
    async fn place(
        route: &'a Route,
        at: Position,
        message: Message,
        is_probe: bool,
    ) -> Result<Self, Reply> {
        let arrival = (at.stream == Stream::Events)
            .then(|| message.envelope.arrival(at.sequence, route.policy.retention));
        let placed = match &arrival {
            Some(arrival) => {
                route.first_copies.note_before(route, at).await.map_err(later)?;
                match route.records.place(arrival).await {
                    Ok(Placing::In(placed)) => placed,
                    Ok(Placing::Acked) => return Err(Reply::Ack),
                    Ok(Placing::Forgotten) => return Err(wait_for_restore(route).await),
                    failed => {
                        route.shared.readiness.report(REDIS, &failed);
                        return Err(Reply::Later(SOON));
                    }
                }
            }
            None => Placed {
                occurrence: message.occurrence(),
                first: message.origin.as_ref().map_or(at.sequence, |origin| origin.sequence),
            },
        };
        Ok(Self { route, at, message: Arc::new(message), arrival, placed, is_probe })
    }

    /// Gives the record, and the wait before any retry.
    async fn run(&self) -> Result<(Record, Duration), Reply> {
        let route = self.route;
        let (mut suspect_slot, mut in_place) = (None, false);
        loop {
            let Some(Ok(slot)) = route.shared.stop.run_until_cancelled(route.slots.acquire()).await
            else {
                return Err(Reply::Later(Duration::ZERO));
            };
            if route.health().is_down() && !self.is_probe {
                return Err(Reply::Later(SOON));
            }
            let mut bid = Bid::new(self, suspect_slot.is_some(), in_place);
            let claim = bid.claim().await;
            let attempt = match &claim {
                Some((Claim::Won(lease), deadline)) => self.attempt(lease, *deadline).await,
                _ => Ownership::Lost,
            };
            bid.end();
            let (record, wait) = match claim.ok_or(Reply::Later(SOON))?.0 {
                Claim::Won(_) => match attempt {
                    Ownership::Owned(settled) => settled,
                    Ownership::Lost => {
                        warn!(
                            "another worker took the event over, so this attempt is not recorded"
                        );
                        return Err(Reply::Later(SOON));
                    }
                },
                // It may be what kills workers, so it must not take the other suspects with it.
                Claim::Abandoned => {
                    drop(slot);
                    let turn = timeout(SOON, route.shared.suspect_slot.acquire()).await;
                    suspect_slot = Some(turn.map_err(|_| Reply::Later(SOON))?);
                    continue;
                }
                Claim::MarkedDead(record) => {
                    self.announce(&record, Duration::ZERO);
                    (record, Duration::ZERO)
                }
                Claim::Found { record, wait } => {
                    if record.state == State::Completed {
                        self.announce_duplicate(&record);
                    }
                    (record, wait)
                }
                Claim::Copy(record) => {
                    drop(slot);
                    // Boxed, so that a delivery of a first copy does not carry their room.
                    in_place = Box::pin(self.is_first_lost(&record)).await.map_err(later)?;
                    if in_place {
                        continue;
                    }
                    Box::pin(self.stop_copy(&record)).await.map_err(later)?;
                    return Err(Reply::Ack);
                }
                Claim::Acked => return Err(Reply::Ack),
                Claim::Forgotten => return Err(wait_for_restore(route).await),
                Claim::Unreadable(why) => {
                    error!("leaving the event in place: {why:#}");
                    return Err(Reply::Later(route.lease));
                }
            };
            self.count_if_later_copy(&record);
            return Ok((record, wait));
        }
    }
}

async fn wait_for_restore(route: &Route) -> Reply {
    route.is_whole.send_replace(false);
    route.shared.stop.run_until_cancelled(route.wait_until_whole()).await;
    Reply::Later(Duration::ZERO)
}

fn later(error: anyhow::Error) -> Reply {
    warn!("cannot compare the event with its other copies yet: {}", causes(&error));
    Reply::Later(SOON)
}
