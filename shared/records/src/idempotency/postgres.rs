//! A row for each key, in one table that all proxies share.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, bail, ensure};
use deadpool_postgres::{Object, Pool};
use hookonce_core::secret::{Pem, Secret};
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{Row, error::SqlState};

use super::record::{Columns, Found, Held, KeyState, Owner, VERSION};
use crate::postgres::{Parameters, ensure_table, pool};

const CONNECTIONS: usize = 16;
/// For each of the wait for a connection, making one, and the query. With one deadline for all, a long
/// queue would leave each call too little time to connect, and would never shrink.
const DEADLINE: Duration = Duration::from_secs(2);
const SWEEP_BATCH: usize = 1000;

static WRITE: LazyLock<String> = LazyLock::new(|| {
    let writable = "old.expires_at <= now() OR old.version = $3 AND CASE old.state
        WHEN 'released' THEN old.token <> $4
        WHEN 'running' THEN old.token = $4 OR $13 AND old.fingerprint = $5 AND old.lease_until <= now()
        ELSE false END";
    let statement = include_str!("write.sql").lines().filter(|line| !line.starts_with("--"));
    statement.collect::<Vec<_>>().join("\n").replace("{writable}", writable)
});

const IS_HELD: &str = "space = $1 AND version = $2 AND state IN ('running', 'held')
    AND lease_until <= now() AND expires_at > now()";

#[derive(Clone)]
pub struct InPostgres {
    pool: Pool,
    space: Arc<str>,
}

impl InPostgres {
    pub fn new(
        setting: &str,
        url: &Secret,
        ca: Option<&Pem>,
        space: String,
    ) -> anyhow::Result<Self> {
        Ok(Self { pool: pool(setting, url, ca, CONNECTIONS, DEADLINE)?, space: space.into() })
    }

    pub async fn write(
        &self,
        owner: &Owner,
        new: Columns<'_>,
        keep: Duration,
    ) -> anyhow::Result<Option<Found>> {
        let parameters: &Parameters = &[
            (&&*self.space, Type::TEXT),
            (&owner.id, Type::TEXT),
            (&VERSION, Type::INT4),
            (&owner.stored_token(), Type::TEXT),
            (&owner.fingerprint, Type::TEXT),
            (&owner.key, Type::TEXT),
            (&owner.request, Type::TEXT),
            (&new.state, Type::TEXT),
            (&new.cause, Type::TEXT),
            (&new.response, Type::BYTEA),
            (&new.lease.as_secs_f64(), Type::FLOAT8),
            (&keep.as_secs_f64(), Type::FLOAT8),
            (&new.take_over, Type::BOOL),
        ];
        // No row means that a racing write won, and the next look will see it.
        for _ in 0..5 {
            let Some(row) = self.query(&WRITE, parameters).await?.pop() else { continue };
            let Some(version) = row.try_get("version")? else { return Ok(None) };
            let (state, is_leased) = (row.try_get("state")?, row.try_get("is_leased")?);
            let key_state = KeyState::read(version, state, is_leased, row.try_get("response")?)?;
            return Ok(Some(Found::new(
                row.try_get("token")?,
                row.try_get("fingerprint")?,
                key_state,
            )));
        }
        bail!("the key's row in PostgreSQL keeps changing")
    }

    pub async fn response(&self, id: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let select = "SELECT response FROM hookonce_idempotency
            WHERE space = $1 AND version = $2 AND id = $3 AND expires_at > now()";
        let parameters: &Parameters =
            &[(&&*self.space, Type::TEXT), (&VERSION, Type::INT4), (&id, Type::TEXT)];
        let row = self.query(select, parameters).await?.pop();
        Ok(row.map(|row| row.try_get("response")).transpose()?)
    }

    pub async fn held(&self) -> anyhow::Result<Vec<Held>> {
        let columns = "id, key, request, cause, started_at, expires_at, token";
        let select = format!("SELECT {columns} FROM hookonce_idempotency WHERE {IS_HELD}");
        let read = |row: &Row| {
            Ok(Held {
                id: row.try_get("id")?,
                key: row.try_get("key")?,
                request: row.try_get("request")?,
                cause: row.try_get("cause")?,
                started_at: row.try_get::<_, SystemTime>("started_at")?.try_into()?,
                expires_at: row.try_get::<_, SystemTime>("expires_at")?.try_into()?,
                token: row.try_get("token")?,
            })
        };
        let parameters: &Parameters = &[(&&*self.space, Type::TEXT), (&VERSION, Type::INT4)];
        self.query(&select, parameters).await?.iter().map(read).collect()
    }

    pub async fn release(&self, held: &Held) -> anyhow::Result<bool> {
        let delete = format!(
            "DELETE FROM hookonce_idempotency WHERE {IS_HELD} AND id = $3 AND token = $4 RETURNING 1"
        );
        let parameters: &Parameters = &[
            (&&*self.space, Type::TEXT),
            (&VERSION, Type::INT4),
            (&held.id, Type::TEXT),
            (&held.token, Type::TEXT),
        ];
        Ok(!self.query(&delete, parameters).await?.is_empty())
    }

    /// Takes every proxy's rows, so that those of one which was retired go too.
    pub async fn sweep(&self) -> anyhow::Result<()> {
        let delete = format!(
            "DELETE FROM hookonce_idempotency WHERE expires_at <= now() AND (space, id) IN (
                SELECT space, id FROM hookonce_idempotency WHERE expires_at <= now()
                LIMIT {SWEEP_BATCH} FOR UPDATE SKIP LOCKED
            ) RETURNING 1"
        );
        while self.query(&delete, &[]).await?.len() == SWEEP_BATCH {}
        Ok(())
    }

    pub async fn check(&self) -> anyhow::Result<Vec<&'static str>> {
        // The update changes nothing, yet a standby or a role without the right refuses it.
        let probe = "WITH probe AS (UPDATE hookonce_idempotency SET state = state WHERE false)
            SELECT 'off' IN (current_setting('synchronous_commit'), current_setting('fsync'))";
        let rows = self.query(probe, &[]).await?;
        ensure!(rows.len() == 1, "PostgreSQL did not report its settings");
        let warning = "PostgreSQL can forget keys in a crash, and requests would run twice; turn `synchronous_commit` and `fsync` on";
        Ok(Vec::from_iter(rows[0].try_get::<_, bool>(0)?.then_some(warning)))
    }

    async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> anyhow::Result<Vec<Row>> {
        let client = self.pool.get().await.map_err(|error| {
            anyhow!("cannot connect to PostgreSQL: {}", anyhow!(error).root_cause())
        })?;
        let run = || client.query_typed(sql, parameters);
        let run_on_table = async {
            match run().await {
                Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                    ensure_table(&client, "hookonce_idempotency", include_str!("table.sql"))
                        .await?;
                    run().await
                }
                result => result,
            }
        };
        let error = match timeout(DEADLINE, run_on_table).await {
            Ok(Ok(rows)) => return Ok(rows),
            // Only the message: the detail can quote the row, and so a response.
            Ok(Err(error)) => match error.as_db_error() {
                Some(error) => anyhow!("{}", error.message()),
                None => anyhow!(error),
            },
            Err(_) => anyhow!("no answer in 2 s"),
        };
        // It may be stuck, or lead to a server that is no longer the primary.
        drop(Object::take(client));
        Err(error.context("PostgreSQL"))
    }
}
