-- What a companion knows of its source. On one server these tables are empty.

CREATE TABLE attendrix_impl.source (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Never with a password.
    conninfo text NOT NULL,
    slot text NOT NULL,
    -- What follow() was asked for; NULL for the stock tables.
    tables text[],
    wanted jsonb NOT NULL,
    -- Changes with each fresh copy, so that a reply from before it is known to be out of date.
    copy_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The worker makes the slot, so that a follow() which is rolled back leaves none.
    needs_slot boolean NOT NULL DEFAULT true,
    -- The publication is gone, or is another companion's.
    is_disowned boolean NOT NULL DEFAULT false,
    survey jsonb,
    surveyed_at timestamptz,
    -- What the source last said of the slot.
    heard_at timestamptz,
    slot_state jsonb,
    -- Where the source's WAL ended at mark_at. Once the slot has passed it, that is current_at.
    mark pg_lsn,
    mark_at timestamptz,
    current_at timestamptz,
    -- The subscription's count of errors when the slot last moved.
    errors_before bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);
COMMENT ON TABLE attendrix_impl.source IS 'The database that this one follows, if any.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source', '');

CREATE TABLE attendrix_impl.mirror (
    schema_name text,
    table_name text,
    columns text[] NOT NULL,
    types text[] NOT NULL,
    key text[] NOT NULL,
    -- With REPLICA IDENTITY FULL a table can only be published with all its columns.
    is_whole boolean NOT NULL,
    PRIMARY KEY (schema_name, table_name)
);
COMMENT ON TABLE attendrix_impl.mirror IS
    'The tables that follow() made, and the subscription fills.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.mirror', '');

CREATE TABLE attendrix_impl.source_write (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    part text NOT NULL,
    -- A student or a day. The writes about one keep their order.
    subject text NOT NULL,
    arguments text[] NOT NULL,
    due_at timestamptz NOT NULL DEFAULT '-infinity',
    refusals integer NOT NULL DEFAULT 0,
    last_error text
);
COMMENT ON TABLE attendrix_impl.source_write IS
    'Calls of the adapter''s functions that are yet to be made at the source.';
CREATE INDEX ON attendrix_impl.source_write (subject, id);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_write', '');
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_write_id_seq', '');

CREATE TABLE attendrix_impl.source_call (
    id uuid PRIMARY KEY,
    taken_at timestamptz NOT NULL DEFAULT now(),
    is_deleted boolean NOT NULL DEFAULT false,
    refusal text
);
COMMENT ON TABLE attendrix_impl.source_call IS
    'The rows of the source''s outbox that have been relayed, so that a fresh copy repeats none.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.source_call', '');
