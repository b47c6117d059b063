CREATE TABLE IF NOT EXISTS hookonce_idempotency (
    space       text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    version     integer NOT NULL,
    token       text NOT NULL,
    fingerprint text NOT NULL,
    key         text NOT NULL,
    request     text NOT NULL,
    state       text NOT NULL,
    cause       text NOT NULL,
    response    bytea NOT NULL,
    started_at  timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (space, id)
);
CREATE INDEX IF NOT EXISTS hookonce_idempotency_expiry ON hookonce_idempotency (expires_at);
CREATE INDEX IF NOT EXISTS hookonce_idempotency_unfinished ON hookonce_idempotency (space)
    WHERE state IN ('running', 'held');
