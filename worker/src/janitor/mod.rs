//! Purges finished events. The stream has no age limit of its own, as NATS would apply that to owed events too.

mod erased;
mod sweep;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::ensure;
use async_nats::jetstream::{consumer, stream};
use futures_util::TryStreamExt;
use hookonce_config::Config;
use hookonce_core::text::causes;
use hookonce_records::Redis;
use hookonce_streams::{Stream, Streams, first_unfinished, is_held_by, sources_of};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep};
use tracing::{debug, info, warn};

const ROUND: Duration = Duration::from_secs(1);
/// Old events are in no hurry, and a purge costs the server more than a look.
const EXPIRY_ROUND: Duration = Duration::from_secs(60);
/// Room is made in this many steps, oldest first, so that as much as possible stays for replay.
const STEPS: u64 = 10;

pub struct Janitor<'a> {
    pub streams: &'a Streams,
    pub redis: &'a Redis,
    pub config: &'a Config,
    pub purged: &'a Counter,
}

impl Janitor<'_> {
    pub async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.keep_purging() => never,
            never = self.keep_sweeping() => never,
            never = self.keep_erasing() => never,
        }
    }

    async fn keep_purging(&self) -> Infallible {
        let (mut next_expiry, mut last_calm) = (Instant::now(), Instant::now());
        loop {
            sleep(ROUND).await;
            let expire = Instant::now() >= next_expiry;
            match self.round(expire).await {
                Ok(()) if expire => {
                    next_expiry = Instant::now() + EXPIRY_ROUND.min(*self.config.nats.retention)
                }
                Ok(()) => {}
                Err(error) if last_calm.elapsed() < EXPIRY_ROUND => {
                    debug!("the janitor skips a round: {}", causes(&error));
                    continue;
                }
                Err(error) => {
                    warn!("the janitor has purged nothing for a minute: {}", causes(&error))
                }
            }
            last_calm = Instant::now();
        }
    }

    async fn round(&self, expire: bool) -> anyhow::Result<()> {
        // Read first: whatever is stored later is beyond this round, whoever it is owed to.
        let events = self.streams.get(Stream::Events).await?;
        let before = events.cached_info();
        let (first, end) = (before.state.first_sequence, before.state.last_sequence + 1);
        let horizon = Timestamp::now() - *self.config.nats.retention;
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
            let young = self.streams.first_since(Stream::Events, horizon).await?.unwrap_or(end);
            self.purge(&events, &floors, young).await?;
        }
        for step in 1..=STEPS {
            if !self.is_nearly_full(&events.get_info().await?) {
                break;
            }
            self.purge(&events, &floors, first + (end - first) * step / STEPS).await?;
        }
        Ok(())
    }

    async fn purge_copies(&self, horizon: Timestamp) -> anyhow::Result<()> {
        // It is missing if NATS had no room for it.
        let Ok(copies) = self.streams.get(Stream::Copies).await else { return Ok(()) };
        let state = &copies.cached_info().state;
        if state.messages == 0
            || state.first_timestamp.unix_timestamp_nanos() >= horizon.as_nanosecond()
        {
            return Ok(());
        }
        let young = self.streams.first_since(Stream::Copies, horizon).await?;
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
            let headroom = (max_bytes / 5).max(self.streams.client().max_payload() as u64);
            events.state.bytes + headroom > max_bytes
        })
    }

    /// For each subject, the sequence below which every consumer has finished it.
    async fn floors(
        &self,
        events: &stream::Stream,
        end: u64,
    ) -> anyhow::Result<Vec<(String, u64)>> {
        let consumers = self.streams.consumers(Stream::Events).await?;
        for (name, destination) in &self.config.destinations {
            let reads_all =
                |consumer| destination.sources.iter().all(|source| reads(consumer, source));
            ensure!(
                consumers.iter().any(|consumer| consumer.name == **name && reads_all(consumer)),
                "consumer {name} is missing"
            );
        }
        let subjects = events.info_with_subjects(">").await?.map_ok(|(subject, _)| {
            let source = subject.rsplit('.').next().unwrap_or_default();
            let floor = consumers
                .iter()
                .filter(|consumer| reads(consumer, source))
                .map(first_unfinished)
                .fold(end, u64::min);
            (subject, floor)
        });
        let floors: Vec<_> = subjects.try_collect().await?;
        if is_held_by(events.cached_info(), [2, 15, 1]) {
            return Ok(floors);
        }
        // Purging one subject makes an older server skip what a consumer is owed on its others.
        let lowest = floors.into_iter().map(|(_, floor)| floor).fold(end, u64::min);
        Ok(vec![(self.streams.subject(Stream::Events, ">"), lowest)])
    }

    /// Removes what is finished below `limit`.
    async fn purge(
        &self,
        events: &stream::Stream,
        floors: &[(String, u64)],
        limit: u64,
    ) -> anyhow::Result<()> {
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
                self.purged.inc_by(purged);
            }
        }
        Ok(())
    }
}

fn reads(consumer: &consumer::Info, source: &str) -> bool {
    sources_of(consumer).is_none_or(|sources| sources.contains(&source))
}
