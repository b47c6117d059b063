//! SQL that commits together with an inbox row, so that its effect happens exactly once
//! whatever becomes of Redis or the worker.

mod failure;
mod inbox;
mod prune;

use std::time::Duration;

use deadpool_postgres::{Object, Pool};
use hookonce_config::DestinationPlan;
use hookonce_core::values::Name;
use hookonce_providers::decode_body;
use hookonce_records::postgres::{Parameters, ensure_table, pool};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use self::failure::failure;
use crate::Event;
use crate::outcome::{Outcome, Report};

/// No source takes more, and ingest has seen that the body decodes within its limit.
const LARGEST_BODY: u64 = 30 << 20;

pub struct Postgres {
    pool: Pool,
    destination: Name,
    begin: String,
    /// For a connection and the start of its transaction.
    max_wait: Duration,
    sql: String,
}

/// A connection that goes back to the pool only if it is known to be idle. Closing it rolls back.
struct Borrowed(Option<Object>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Postgres {
    pub fn new(
        settings: &hookonce_config::Postgres,
        plan: &DestinationPlan,
    ) -> anyhow::Result<Self> {
        let limit = plan.timeout.as_millis().min(i32::MAX as u128);
        let max_wait = plan.timeout / 2;
        Ok(Self {
            pool: pool(
                "postgres.url",
                &settings.url,
                settings.ca.as_ref(),
                plan.concurrency,
                max_wait,
            )?,
            destination: plan.name.clone(),
            // So that a frozen or vanished worker cannot keep its locks.
            begin: format!(
                "BEGIN; SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {limit}"
            ),
            max_wait,
            sql: settings.sql.clone(),
        })
    }

    pub async fn run(&self, event: &Event) -> Report {
        let body = match decode_body(&event.headers(), &event.message.body, LARGEST_BODY) {
            Ok(body) => body,
            Err(error) => return Report::new(Outcome::Refused, error.to_string()),
        };
        let Ok(body) = str::from_utf8(&body) else {
            return Report::new(Outcome::Refused, "the body is not UTF-8 text");
        };
        let body = body.strip_prefix('\u{feff}').unwrap_or(body);
        let mut borrowed = Borrowed(None);
        let begun = timeout(self.max_wait, self.begin(&mut borrowed)).await;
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
        let is_new = match self.admit(client, event).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                client.batch_execute("ROLLBACK").await?;
                ensure_table(client, "hookonce_inbox", inbox::CREATE).await?;
                client.batch_execute(&self.begin).await?;
                self.admit(client, event).await?
            }
            admitted => admitted?,
        };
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
