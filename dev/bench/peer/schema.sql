-- The peer's own log and ledger.

CREATE TABLE IF NOT EXISTS peer_log (
    user_id uuid,
    dedup_key text COLLATE "C",
    outcome text NOT NULL,
    idempotency_key uuid NOT NULL DEFAULT gen_random_uuid(),
    title text,
    body text,
    onesignal_id text,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, dedup_key)
);

CREATE TABLE IF NOT EXISTS peer_ledger (
    user_id uuid,
    class_id uuid,
    event_id text NOT NULL,
    content_hash bigint,
    PRIMARY KEY (user_id, class_id)
);

CREATE TABLE IF NOT EXISTS peer_subscription (
    user_id uuid PRIMARY KEY,
    subscription jsonb NOT NULL
);
