//! SQL that commits together with an inbox row, so that its effect happens exactly once
//! whatever becomes of Redis or the worker.

mod failure;
mod prune;

use std::time::Duration;

use deadpool_postgres::{Object, Pool};
use hookonce_core::config::{self, Config, Name, remembered_for};
use hookonce_records::postgres::{ensure_table, pool};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use self::failure::failure;
use crate::Event;
use crate::outcome::{Outcome, Report};

const CREATE: &str = include_str!("../inbox.sql");

/// A second transaction with the same key waits here for the first to commit or fail.
const ADMIT: &str = "
    INSERT INTO hookonce_inbox (idempotency_key, destination, event_id, expires_at)
    VALUES ($1, $2, $3, now() + make_interval(secs => $4))
    ON CONFLICT (idempotency_key) DO NOTHING";

type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub struct Postgres {
    pool: Pool,
    destination: Name,
    begin: String,
    /// For a connection and the start of its transaction.
    patience: Duration,
    sql: String,
    retention: Duration,
}

/// A connection that goes back to the pool only if it is known to be idle. Closing it rolls back.
struct Borrowed(Option<Object>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Postgres {
    pub fn new(settings: &config::Postgres, name: &Name, config: &Config) -> anyhow::Result<Self> {
        let destination = &config.destinations[name];
        let limit = destination.timeout.as_millis().min(i32::MAX as u128);
        let patience = *destination.timeout / 2;
        Ok(Self {
            pool: pool(
                "postgres.url",
                &settings.url,
                settings.ca.as_ref(),
                destination.concurrency,
                patience,
            )?,
            destination: name.clone(),
            // So that a frozen or vanished worker cannot keep its locks.
            begin: format!(
                "BEGIN; SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {limit}"
            ),
            patience,
            sql: settings.sql.clone(),
            retention: *config.nats.retention,
        })
    }

    pub async fn run(&self, event: &Event) -> Report {
        let Ok(body) = str::from_utf8(event.body_without_bom()) else {
            return Report::new(Outcome::Refused, "the body is not UTF-8 text");
        };
        let mut borrowed = Borrowed(None);
        let begun = timeout(self.patience, self.begin(&mut borrowed)).await;
        let client = match begun.unwrap_or_else(|_| Err(anyhow::anyhow!("no answer in time"))) {
            Ok(client) => client,
            Err(error) => {
                let summary = format!("cannot connect: {}", error.root_cause());
                return Report::new(Outcome::Unreachable, summary);
            }
        };
        let is_new = match self.transact(client, event, body).await {
            Ok(is_new) => is_new,
            Err(error) => return failure(&error, Outcome::Failed),
        };
        if let Err(error) = client.batch_execute("COMMIT").await {
            return failure(&error, Outcome::Unknown);
        }
        drop(borrowed.0.take());
        Report::new(Outcome::Completed, "")
            .with_answer(None, if is_new { b"" } else { b"already in the inbox" })
    }

    /// A pooler takes a connection though its server is down, so only this shows that one is there.
    async fn begin<'a>(&self, borrowed: &'a mut Borrowed) -> anyhow::Result<&'a Object> {
        let client = borrowed.0.insert(self.pool.get().await?);
        client.batch_execute(&self.begin).await?;
        Ok(client)
    }

    /// All between the start and the commit. Gives whether the event was new.
    async fn transact(
        &self,
        client: &Object,
        event: &Event,
        body: &str,
    ) -> Result<bool, tokio_postgres::Error> {
        let keep =
            remembered_for(self.retention, event.message.envelope.dedup_window()).as_secs_f64();
        let row: &Parameters = &[
            (&event.idempotency_key(), Type::TEXT),
            (&&*self.destination, Type::TEXT),
            (&event.id(), Type::TEXT),
            (&keep, Type::FLOAT8),
        ];
        let admitted = match client.execute_typed(ADMIT, row).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                client.batch_execute("ROLLBACK").await?;
                ensure_table(client, "hookonce_inbox", CREATE).await?;
                client.batch_execute(&self.begin).await?;
                client.execute_typed(ADMIT, row).await?
            }
            admitted => admitted?,
        };
        let is_new = admitted == 1;
        if is_new {
            let event: &Parameters = &[
                (&event.id(), Type::TEXT),
                (&event.source(), Type::TEXT),
                (&event.event_type(), Type::TEXT),
                (&body, Type::TEXT),
            ];
            client.execute_typed(&self.sql, event).await?;
        }
        Ok(is_new)
    }
}
