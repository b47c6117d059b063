//! SQL that commits together with an inbox row, so that its effect happens exactly once
//! whatever becomes of Redis or the worker.

mod prune;

use std::time::Duration;

use deadpool_postgres::{Object, Pool};
use hookonce_core::config::{self, Config, Name, remembered_for};
use hookonce_records::postgres::{ensure_table, pool};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::Event;
use crate::outcome::{Outcome, Report};

const CREATE: &str = include_str!("../inbox.sql");

/// A second transaction with the same key waits here for the first to commit or fail.
const ADMIT: &str = "
    INSERT INTO hookonce_inbox (idempotency_key, destination, event_id, expires_at)
    VALUES ($1, $2, $3, now() + make_interval(secs => $4))
    ON CONFLICT (idempotency_key) DO NOTHING";

pub struct Postgres {
    pool: Pool,
    destination: Name,
    begin: String,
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
        Ok(Self {
            pool: pool(
                "postgres.url",
                &settings.url,
                settings.ca.as_ref(),
                destination.concurrency,
                *destination.timeout / 2,
            )?,
            destination: name.clone(),
            // So that a frozen or vanished worker cannot keep its locks.
            begin: format!(
                "BEGIN; SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {limit}"
            ),
            sql: settings.sql.clone(),
            retention: *config.nats.retention,
        })
    }

    pub async fn run(&self, event: &Event) -> Report {
        let Ok(body) = str::from_utf8(event.body_without_bom()) else {
            return Report::new(Outcome::Refused, "the body is not UTF-8 text");
        };
        let mut borrowed = Borrowed(None);
        let client = match self.pool.get().await {
            Ok(client) => borrowed.0.insert(client),
            Err(error) => {
                return Report::new(
                    Outcome::Unreachable,
                    format!("cannot connect: {}", anyhow::anyhow!(error).root_cause()),
                );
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

    /// All but the commit. Gives whether the event was new.
    async fn transact(
        &self,
        client: &Object,
        event: &Event,
        body: &str,
    ) -> Result<bool, tokio_postgres::Error> {
        let admit = match client.prepare_cached(ADMIT).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                ensure_table(client, "hookonce_inbox", CREATE).await?;
                client.prepare_cached(ADMIT).await?
            }
            prepared => prepared?,
        };
        let sql = client.prepare_typed_cached(&self.sql, &[const { Type::TEXT }; 4]).await?;
        let keep =
            remembered_for(self.retention, event.message.envelope.dedup_window()).as_secs_f64();

        client.batch_execute(&self.begin).await?;
        let is_new = client
            .execute(&admit, &[&event.idempotency_key(), &&*self.destination, &event.id(), &keep])
            .await?
            == 1;
        if is_new {
            client
                .execute(&sql, &[&event.id(), &event.source(), &event.event_type(), &body])
                .await?;
        }
        Ok(is_new)
    }
}

/// `if_cut_off` is the outcome when the connection, not the statement, failed.
fn failure(error: &tokio_postgres::Error, if_cut_off: Outcome) -> Report {
    let Some(error) = error.as_db_error() else {
        return Report::new(if_cut_off, format!("PostgreSQL: {error}"));
    };
    let code = error.code().code();
    let (outcome, what) = match code.get(..2) {
        Some("22") => (Outcome::Refused, "the event's data does not fit the SQL"),
        Some("08" | "57") => (if_cut_off, error.message()),
        Some("42") => (Outcome::Failed, error.message()),
        // Other messages may quote the payload.
        _ => (Outcome::Failed, "the SQL failed"),
    };
    Report::new(outcome, format!("SQLSTATE {code}: {what}"))
        .with_answer(None, error.message().as_bytes())
}
