CREATE TABLE attendrix_impl.connection (
    user_id uuid PRIMARY KEY,
    grant_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- 'error' means that only the student can fix it, by connecting again.
    status text NOT NULL CHECK (status IN ('active', 'error', 'disconnected')),
    google_email text NOT NULL,
    google_subject text,
    refresh_token text CHECK ((refresh_token IS NOT NULL) = (status = 'active')),
    calendar_id text,
    -- Google denied knowing the calendar. Its id and its ledger are kept until another is made.
    calendar_in_doubt boolean NOT NULL DEFAULT false,
    colour text,
    sync_token text,
    repair_wanted boolean NOT NULL DEFAULT false,
    next_repair_at timestamptz NOT NULL DEFAULT now() + interval '1 day' * (0.25 + random()),
    paused_until timestamptz,
    last_synced_at timestamptz,
    last_error text,
    -- The student switched sync off in the app.
    is_paused boolean NOT NULL DEFAULT false,
    -- Google keeps the app out of this account, or perhaps of all. The token may work again.
    is_kept_out boolean NOT NULL DEFAULT false
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.connection IS
    'Each student''s link to Google, with the refresh token sealed. It outlasts a disconnect, '
    'since a calendar''s id cannot be looked up again.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.connection', '');

CREATE TABLE attendrix_impl.calendar_event (
    user_id uuid NOT NULL,
    item_id uuid NOT NULL,
    ends_at timestamptz NOT NULL,
    content_hash bigint,
    sequence integer NOT NULL DEFAULT 0,
    detours smallint NOT NULL DEFAULT 0,
    -- IdState in crates/rules/src/calendar/ledger.rs says what each means.
    id_state text NOT NULL DEFAULT 'free' CHECK (id_state IN ('free', 'taken', 'behind', 'barred')),
    event_id text NOT NULL,
    etag text,
    refusal text,
    -- What the student has set on the event, such as reminders, which each write keeps.
    own_fields jsonb,
    PRIMARY KEY (user_id, item_id)
);
COMMENT ON TABLE attendrix_impl.calendar_event IS
    'The ledger: a row for each event that Google holds or may hold, written before the first call '
    'about it.';
COMMENT ON COLUMN attendrix_impl.calendar_event.content_hash IS
    'Of what Google holds, or has refused; 0 once deleted; NULL while unsure.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.calendar_event', '');

CREATE TABLE attendrix_impl.calendar_switch (
    -- The nil uuid stands for everyone.
    user_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('class', 'exam', 'task', 'academic_event')),
    enabled boolean NOT NULL,
    PRIMARY KEY (user_id, kind)
);
COMMENT ON TABLE attendrix_impl.calendar_switch IS
    'Which kinds of event go into calendars. Each is on unless a row says otherwise.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.calendar_switch', '');

CREATE TABLE attendrix_impl.revocation (
    id uuid PRIMARY KEY,
    user_id uuid NOT NULL,
    google_email text NOT NULL,
    google_subject text,
    refresh_token text,
    remove_calendar boolean NOT NULL,
    calendar_id text,
    give_up_at timestamptz NOT NULL DEFAULT now() + interval '30 days'
);
COMMENT ON TABLE attendrix_impl.revocation IS
    'Grants to revoke, by their grant_id. The sealed token stays until Google has answered.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.revocation', '');

CREATE TABLE attendrix_impl.consent (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    state_hash bytea NOT NULL UNIQUE,
    user_id uuid NOT NULL,
    landing_url text NOT NULL,
    redirect_uri text NOT NULL,
    status text NOT NULL DEFAULT 'begun'
        CHECK (status IN ('begun', 'pending', 'connected', 'failed')),
    error text,
    verifier text,
    code text,
    expires_at timestamptz NOT NULL DEFAULT now() + interval '10 minutes'
);
COMMENT ON TABLE attendrix_impl.consent IS
    'Attempts to connect. The verifier and the code are sealed, and erased when the attempt ends.';
CREATE INDEX ON attendrix_impl.consent (user_id);

CREATE TYPE attendrix.google_connect_result AS (status text, error text, landing_url text);
COMMENT ON TYPE attendrix.google_connect_result IS
    'How an attempt to connect stands, and where its student lands.';

CREATE TABLE attendrix_impl.feed (
    user_id uuid PRIMARY KEY,
    secret_hash bytea NOT NULL UNIQUE
);
COMMENT ON TABLE attendrix_impl.feed IS
    'The hash of each student''s feed address, so that a dump does not give it away.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.feed', '');
