CREATE TABLE public.hookonce_idempotency (
    space text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    token text NOT NULL,
    fingerprint text NOT NULL,
    key text NOT NULL,
    request text NOT NULL,
    state text NOT NULL,
    cause text NOT NULL,
    response bytea NOT NULL,
    started_at timestamp with time zone NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.hookonce_inbox (
    idempotency_key text NOT NULL,
    version smallint DEFAULT 1 NOT NULL,
    destination text NOT NULL,
    event_id text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
INSERT INTO public.hookonce_idempotency (space, id, version, token, fingerprint, key, request, state, cause, response, started_at, lease_until, expires_at) VALUES ('hookonce:proxy.postgres', '974c72e24c7a639b891a557817f4b14aaacc52ec1cc8e6b9dc507d1457291190', 1, '12a81d485a9f75be', '4c102774401dd889f3b5d73388936ff2a2ecdb29d979c1bbdc19b555919b4a17', 'stored', 'POST /charges', 'stored', '', '\x3230310a636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a636f6e74656e742d6c656e6774683a31370a0a7b22636861726765223a2263685f31227d', '2025-12-20 20:47:11.302148+00', '2025-12-20 20:47:11.334226+00', '2100-01-01 20:47:11.334226+00');
INSERT INTO public.hookonce_idempotency (space, id, version, token, fingerprint, key, request, state, cause, response, started_at, lease_until, expires_at) VALUES ('hookonce:proxy.postgres', '753b8f04c2d063f50f0a3babc132b5ac5629fe7167ee90038176ab155d354110', 1, '4995f2f3b28dedf2', '01d0d4bbfcfb6a37ff3bca1fb403f220eaff08a4605907eaeb677c8bbaf5f8b5', 'held', 'POST /charges', 'held', 'no whole response in 3s', '\x', '2025-12-20 20:47:11.37273+00', '2025-12-20 20:47:14.378661+00', '2100-01-01 20:47:14.378661+00');
INSERT INTO public.hookonce_idempotency (space, id, version, token, fingerprint, key, request, state, cause, response, started_at, lease_until, expires_at) VALUES ('hookonce:proxy.postgres', '35ddfa32cc4cc155360996a79eb27dbb13b5f65ad2a3717373b7606ccbb539fa', 1, '6df1cec2c65c28ef', '29d4970d66e334e876baaec11a1218f1ba65cf8f9875c6cfd0f82e021db32f3a', 'large', 'POST /charges', 'stored', '', '\x323031', '2025-12-20 20:47:14.408413+00', '2025-12-20 20:47:14.426289+00', '2100-01-01 20:47:14.426289+00');
INSERT INTO public.hookonce_inbox (idempotency_key, version, destination, event_id, expires_at) VALUES ('f17866324393ffb95cc9ce8803d2a3c33ad84212b5b144257436b42acdc2fef3', 1, 'ledger', 'd323b2541686928be42183d1da4d8c4c11b90d0204a252e8a31e621691d07f26', '2100-01-01 20:47:07.199604+00');
ALTER TABLE ONLY public.hookonce_idempotency
    ADD CONSTRAINT hookonce_idempotency_pkey PRIMARY KEY (space, id);
ALTER TABLE ONLY public.hookonce_inbox
    ADD CONSTRAINT hookonce_inbox_pkey PRIMARY KEY (idempotency_key);
CREATE INDEX hookonce_idempotency_expiry ON public.hookonce_idempotency USING btree (expires_at);
CREATE INDEX hookonce_idempotency_unfinished ON public.hookonce_idempotency USING btree (space) WHERE (state = ANY (ARRAY['running'::text, 'held'::text]));
CREATE INDEX hookonce_inbox_expiry ON public.hookonce_inbox USING btree (destination, expires_at);
