CREATE TABLE entries (
    event_id  text NOT NULL,
    payment   text NOT NULL,
    currency  text NOT NULL,
    amount    bigint NOT NULL,
    booked_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE balances (
    currency text PRIMARY KEY,
    amount   bigint NOT NULL
);
