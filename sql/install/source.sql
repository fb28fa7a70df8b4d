-- What a companion knows of its source. On one server these tables are empty.

CREATE TABLE attendrix_impl.source (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Never with a password.
    conninfo text NOT NULL,
    -- The replication slots that 0.2.0 left at the source, until they are gone. The first is also
    -- the comment on its publication.
    old_slots text[],
    -- What follow() was asked for; NULL for the stock tables.
    tables text[],
    wanted jsonb NOT NULL,
    -- Changes with each follow(), so that what the worker found before it is not applied.
    follow_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Another companion was seen to keep the lease, so this one no longer asks for it.
    is_disowned boolean NOT NULL DEFAULT false,
    heard_at timestamptz,
    -- Why the source did not answer the last question.
    trouble text,
    -- The server that may send: its place(), once it has reached the source and has any lease.
    place text,
    -- Who has the lease, if we have not.
    lease_holder text,
    -- The mirrors of each kind hold all that was committed before then.
    news_at timestamptz,
    slow_at timestamptz,
    -- The functions of the adapter that the source lets us call, and "outbox".
    writable_parts text[] NOT NULL DEFAULT '{}',
    -- When a hold last came from the source together with edits that were not made under it.
    mixed_hold_at timestamptz,
    -- The first copy has not ended.
    is_copying boolean NOT NULL DEFAULT false
) WITH (fillfactor = 10);
COMMENT ON TABLE attendrix_impl.source IS 'The database that this one follows, if any.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source', '');

CREATE TABLE attendrix_impl.survey (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    answer jsonb NOT NULL,
    shapes jsonb NOT NULL DEFAULT '[]'
);
COMMENT ON TABLE attendrix_impl.survey IS
    'What the source last said of its catalogue, and the shapes of the mirrors that follow from '
    'it.';

CREATE TABLE attendrix_impl.mirror (
    schema_name text,
    table_name text,
    is_copied boolean NOT NULL DEFAULT false,
    -- No news depends on it.
    is_slow boolean NOT NULL DEFAULT false,
    -- Stands in for the source's news_at or slow_at while the others go on without it.
    stopped_at timestamptz DEFAULT '-infinity',
    verified_at timestamptz,
    fault text,
    -- It has every row that this snapshot of the source saw, while its shape has this signature.
    since text,
    signature text,
    PRIMARY KEY (schema_name, table_name)
);
COMMENT ON TABLE attendrix_impl.mirror IS 'The tables that follow() made, and how fresh each is.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.mirror', '');

CREATE UNLOGGED TABLE attendrix_impl.staged (
    lane text,
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- NULL for calls from the outbox.
    mirror text,
    -- Each a row, as Postgres prints a record.
    lines text[] NOT NULL,
    -- They were written after a silent release at the source.
    are_later boolean NOT NULL DEFAULT false,
    -- With these, they are all that the source has in some buckets of a slice.
    comparison integer,
    slice jsonb,
    PRIMARY KEY (lane, id)
);
COMMENT ON TABLE attendrix_impl.staged IS
    'What the looks of a pass have brought, until it is applied.';

CREATE TABLE attendrix_impl.source_call (
    id uuid PRIMARY KEY,
    taken_at timestamptz NOT NULL DEFAULT now(),
    is_deleted boolean NOT NULL DEFAULT false,
    refusal text
);
COMMENT ON TABLE attendrix_impl.source_call IS
    'The calls of the source''s outbox that were made in the last week, so that none is repeated.';
CREATE INDEX source_call_undeleted ON attendrix_impl.source_call (id) WHERE NOT is_deleted;
CREATE INDEX source_call_by_age ON attendrix_impl.source_call (taken_at);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_call', '');
