CREATE TABLE IF NOT EXISTS hookonce_inbox (
    idempotency_key text PRIMARY KEY,
    version         smallint NOT NULL DEFAULT 1,
    destination     text NOT NULL,
    event_id        text NOT NULL,
    expires_at      timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS hookonce_inbox_expiry ON hookonce_inbox (destination, expires_at);
