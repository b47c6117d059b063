//! Finding which occurrence of its event a message is, and so which record it has.

use std::sync::Arc;

use hookonce_records::{Placed, Placing, REDIS};
use hookonce_streams::{AckAction, Message, Position, Stream};

use super::{Delivery, Pull, SOON, first_copies, wait_for_restore};
use crate::destination::runner::DestinationRunner;

impl<'a> Delivery<'a> {
    pub async fn admit(
        runner: &'a DestinationRunner,
        at: Position,
        message: Message,
        pull: Pull,
    ) -> Result<Self, AckAction> {
        let mut arrival = (at.stream == Stream::Events)
            .then(|| message.envelope.arrival(at.sequence, runner.streams.retention()));
        let placed = match &mut arrival {
            Some(arrival) => {
                arrival.needs_noted = first_copies::note_before(runner, at).await?;
                match runner.records.place(arrival).await {
                    Ok(Placing::In(placed)) => placed,
                    Ok(Placing::Acked) => return Err(AckAction::Ack),
                    Ok(Placing::Forgotten) => return Err(wait_for_restore(runner).await),
                    failed => {
                        runner.context.readiness.report(REDIS, &failed);
                        return Err(AckAction::Later(SOON));
                    }
                }
            }
            None => Placed {
                occurrence: message.occurrence(),
                first: message.origin.as_ref().map_or(at.sequence, |origin| origin.sequence),
            },
        };
        Ok(Self { runner, at, message: Arc::new(message), arrival, placed, pull, turn: None })
    }
}
