//! Purges finished events. Events has no age limit of its own, as NATS would apply that to
//! unfinished events too.

use anyhow::ensure;
use async_nats::jetstream::stream;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use tracing::info;

use crate::server::is_held_by;
use crate::{ConsumerState, Stream, Streams, name_in};

/// Room is made in this many steps, oldest first, so that as much as possible stays for replay.
const STEPS: u64 = 10;

impl Streams {
    /// Makes room if Events is nearly full and, with `expire`, removes what is past the retention.
    pub async fn purge_finished(&self, expire: bool, count: &Counter) -> anyhow::Result<()> {
        // Read first: whatever is stored later is beyond this round, wherever it is routed.
        let events = self.get(Stream::Events).await?;
        let before = events.cached_info();
        let (first, end) = (before.state.first_sequence, before.state.last_sequence + 1);
        let horizon = Timestamp::now() - self.retention();
        if expire {
            self.purge_copies(horizon).await?;
        }
        let has_expired =
            expire && before.state.first_timestamp.unix_timestamp_nanos() < horizon.as_nanosecond();
        if before.state.messages == 0 || !(has_expired || self.is_nearly_full(before)) {
            return Ok(());
        }

        let floors = self.floors(&events, end).await?;
        if has_expired {
            let young = self.first_since(Stream::Events, horizon).await?.unwrap_or(end);
            count.inc_by(self.purge(&events, &floors, young).await?);
        }
        for step in 1..=STEPS {
            if !self.is_nearly_full(&events.get_info().await?) {
                break;
            }
            count.inc_by(self.purge(&events, &floors, first + (end - first) * step / STEPS).await?);
        }
        Ok(())
    }

    async fn purge_copies(&self, horizon: Timestamp) -> anyhow::Result<()> {
        // It is missing if NATS had no room for it.
        let Ok(copies) = self.get(Stream::Copies).await else { return Ok(()) };
        let state = &copies.cached_info().state;
        if state.messages == 0
            || state.first_timestamp.unix_timestamp_nanos() >= horizon.as_nanosecond()
        {
            return Ok(());
        }
        let young = self.first_since(Stream::Copies, horizon).await?;
        let below = young.unwrap_or(state.last_sequence + 1);
        // To NATS, a purge below 0 or 1 means everything.
        if below > 1 {
            copies.purge().sequence(below).await?;
        }
        Ok(())
    }

    /// Over four fifths, or without room for the largest event.
    fn is_nearly_full(&self, events: &stream::Info) -> bool {
        u64::try_from(events.config.max_bytes).is_ok_and(|max_bytes| {
            let headroom = (max_bytes / 5).max(self.client.max_payload() as u64);
            events.state.bytes + headroom > max_bytes
        })
    }

    /// For each subject, the sequence below which every consumer has finished it.
    async fn floors(
        &self,
        events: &stream::Stream,
        end: u64,
    ) -> anyhow::Result<Vec<(String, u64)>> {
        let consumers = self.consumers(Stream::Events).await?;
        for (name, sources) in &self.plan().consumers {
            let reads_all =
                |consumer: &ConsumerState| sources.iter().all(|source| consumer.reads(source));
            ensure!(
                consumers.iter().any(|consumer| consumer.name == **name && reads_all(consumer)),
                "consumer {name} is missing"
            );
        }
        let subjects = events.info_with_subjects(">").await?.map_ok(|(subject, _)| {
            let floor = consumers
                .iter()
                .filter(|consumer| consumer.reads(name_in(&subject)))
                .map(|consumer| consumer.first_unfinished)
                .fold(end, u64::min);
            (subject, floor)
        });
        let floors: Vec<_> = subjects.try_collect().await?;
        if is_held_by(events.cached_info(), [2, 15, 1]) {
            return Ok(floors);
        }
        // Purging one subject makes an older server skip what a consumer has yet to finish on its others.
        let lowest = floors.into_iter().map(|(_, floor)| floor).fold(end, u64::min);
        Ok(vec![(self.subject(Stream::Events, ">"), lowest)])
    }

    /// Removes what is finished below `limit`, and gives how many messages that was.
    async fn purge(
        &self,
        events: &stream::Stream,
        floors: &[(String, u64)],
        limit: u64,
    ) -> anyhow::Result<u64> {
        let mut total = 0;
        for (subject, floor) in floors {
            let below = limit.min(*floor);
            // To NATS, a purge below 0 or 1 means everything.
            if below <= events.cached_info().state.first_sequence.max(1) {
                continue;
            }
            ensure!(
                events.get_info().await?.created == events.cached_info().created,
                "the stream was made again"
            );
            let purged = events.purge().filter(subject).sequence(below).await?.purged;
            if purged > 0 {
                info!(subject, purged, "purged finished events");
                total += purged;
            }
        }
        Ok(total)
    }
}
