//! The row that lets an event have its effect only once.

use deadpool_postgres::Object;
use hookonce_core::arrival::remembered_for;
use hookonce_core::id::Occurrence;
use tokio_postgres::types::Type;

use super::{Parameters, Postgres};
use crate::Event;

pub const CREATE: &str = include_str!("../inbox.sql");

/// A second transaction with the same key waits here for the first to commit or fail.
const ADMIT: &str = "
    INSERT INTO hookonce_inbox (idempotency_key, destination, event_id, expires_at)
    VALUES ($1, $2, $3, now() + make_interval(secs => $4))
    ON CONFLICT (idempotency_key) DO NOTHING";

/// If Redis forgets a dedup window, a copy opens another and gets another key. So the key of an
/// occurrence's row is the event's, then 15 digits for when its window opened, then the window's
/// length. Two true occurrences are never closer than the shorter of their windows.
const ADMIT_OCCURRENCE: &str = "
    INSERT INTO hookonce_inbox (idempotency_key, destination, event_id, expires_at)
    SELECT $1 || lpad($5::text, 15, '0') || $6::text, $2, $3, now() + make_interval(secs => $4)
    WHERE NOT EXISTS (
        SELECT FROM hookonce_inbox
        WHERE idempotency_key > $1 || lpad(($5 - $6)::text, 15, '0')
          AND idempotency_key < $1 || lpad(($5 + $6)::text, 15, '0')
          AND abs(nullif(substr(idempotency_key, 65, 15), '')::bigint - $5)
            < least(nullif(substr(idempotency_key, 80), '')::bigint, $6))
    ON CONFLICT (idempotency_key) DO NOTHING";

/// Rows under different keys would not wait for each other.
const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('hookonce'), hashtext($1))";

impl Postgres {
    /// Gives whether the event is new.
    pub(super) async fn admit(
        &self,
        client: &Object,
        event: &Event,
    ) -> Result<bool, tokio_postgres::Error> {
        let window = event.message.envelope.dedup_window();
        let keep = remembered_for(self.retention, window).as_secs_f64();
        let Occurrence { id, opened } = event.occurrence;
        let key =
            Occurrence::from(id).idempotency_key(&self.destination, event.generation.as_ref());
        let window = window.as_millis() as i64;
        let row: &Parameters = &[
            (&key, Type::TEXT),
            (&&*self.destination, Type::TEXT),
            (&event.id(), Type::TEXT),
            (&keep, Type::FLOAT8),
            (&opened, Type::INT8),
            (&window, Type::INT8),
        ];
        if opened.is_none() {
            return Ok(client.execute_typed(ADMIT, &row[..4]).await? == 1);
        }
        client.execute_typed(LOCK, &row[..1]).await?;
        Ok(client.execute_typed(ADMIT_OCCURRENCE, row).await? == 1)
    }
}
