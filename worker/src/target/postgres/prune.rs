//! Removes the inbox rows that no event can need again.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use hookonce_streams::{Stream, Streams};
use tokio::time::{sleep, timeout};
use tokio_postgres::{error::SqlState, types::Type};
use tracing::warn;

use super::{Parameters, Postgres};

/// Well before their expiry, which a replay could otherwise fall just after.
const RENEW: &str = "
    UPDATE hookonce_inbox SET expires_at = now() + make_interval(secs => $3)
    WHERE destination = $1 AND expires_at < now() + interval '1 hour' AND event_id = ANY($2)";

const PRUNE: &str = "
    DELETE FROM hookonce_inbox WHERE idempotency_key IN (
        SELECT idempotency_key FROM hookonce_inbox
        WHERE destination = $1 AND expires_at < least(now(), $2)
        LIMIT 5000 FOR UPDATE SKIP LOCKED)";
const PRUNE_EVERY: Duration = Duration::from_mins(10);

impl Postgres {
    pub async fn keep_pruning(&self, streams: &Streams) -> Infallible {
        loop {
            if let Ok(Err(error)) = timeout(PRUNE_EVERY, self.prune(streams)).await {
                warn!(destination = %self.destination, "cannot prune hookonce_inbox: {}", error.root_cause());
            }
            sleep(PRUNE_EVERY.min(self.retention)).await;
        }
    }

    /// A row outlasts its expiry while a stream holds a message from before it, which could be its event.
    async fn prune(&self, streams: &Streams) -> anyhow::Result<()> {
        let mut oldest = SystemTime::now();
        for stream in [Stream::Events, Stream::Retries] {
            let state = streams.get(stream).await?.cached_info().state.clone();
            if state.messages > 0 {
                oldest = oldest.min(state.first_timestamp.into());
            }
        }
        self.renew_for_letters(streams).await?;
        let parameters: &Parameters =
            &[(&&*self.destination, Type::TEXT), (&oldest, Type::TIMESTAMPTZ)];
        while self.change(PRUNE, parameters).await? > 0 {}
        Ok(())
    }

    /// An event can be dead though its commit went through, and be replayed at any time.
    async fn renew_for_letters(&self, streams: &Streams) -> anyhow::Result<()> {
        let letters = streams.dead_lettered(&self.destination).await?;
        let ids = Vec::from_iter(letters.iter().map(|occurrence| occurrence.id.to_string()));
        let keep = self.retention.as_secs_f64();
        for ids in ids.chunks(5000) {
            let parameters: &Parameters = &[
                (&&*self.destination, Type::TEXT),
                (&ids, Type::TEXT_ARRAY),
                (&keep, Type::FLOAT8),
            ];
            self.change(RENEW, parameters).await?;
        }
        Ok(())
    }

    /// Gives the number of rows changed, which is none before the table is made.
    async fn change(&self, sql: &str, parameters: &Parameters<'_>) -> anyhow::Result<u64> {
        match self.pool.get().await?.execute_typed(sql, parameters).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(0),
            changed => Ok(changed?),
        }
    }
}
