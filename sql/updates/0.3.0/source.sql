-- The tables of install/source.sql, from 0.2.0, which followed its source by logical replication.

-- It cannot lose columns in place. finish.sql gives the new one these rights.
CREATE TABLE attendrix_retired.source_reader AS
SELECT grantee, is_grantable FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
WHERE oid = 'attendrix.source'::regclass AND privilege_type = 'SELECT' AND grantee <> relowner;
DROP VIEW attendrix.source;
SELECT attendrix_retired.drop_unused('attendrix_retired');

ALTER TABLE attendrix_impl.source
    ALTER slot DROP NOT NULL, ALTER slot TYPE text[] USING ARRAY[slot];
ALTER TABLE attendrix_impl.source RENAME slot TO old_slots;
ALTER TABLE attendrix_impl.source RENAME copy_id TO follow_id;
-- From PostgreSQL 18 this constraint is named after its column.
ALTER TABLE attendrix_impl.source ALTER follow_id DROP NOT NULL;
ALTER TABLE attendrix_impl.source ALTER follow_id SET NOT NULL;
ALTER TABLE attendrix_impl.source
    DROP needs_slot, DROP survey, DROP surveyed_at, DROP slot_state, DROP mark, DROP mark_at,
    DROP current_at, DROP errors_before,
    ADD trouble text, ADD place text, ADD lease_holder text, ADD news_at timestamptz,
    ADD slow_at timestamptz, ADD writable_parts text[] NOT NULL DEFAULT '{}',
    ADD mixed_hold_at timestamptz, ADD is_copying boolean NOT NULL DEFAULT false;

UPDATE attendrix_impl.source
SET -- A copy that is cut short leaves a slot for each table.
    old_slots = old_slots || ARRAY(
        SELECT pg_catalog.format('pg_%s_sync_%s_%s', srsubid, srrelid, system_identifier)
        FROM pg_catalog.pg_subscription_rel, pg_catalog.pg_control_system()
        WHERE srsubstate <> 'r'
          AND srsubid IN (SELECT oid FROM pg_catalog.pg_subscription WHERE subname = 'attendrix')),
    -- A pooler refuses these, and each message now sets them.
    conninfo = pg_catalog.replace(
        pg_catalog.regexp_replace(conninfo, ' ?-c row_security=off -c statement_timeout=0', ''),
        ' options=''''', ''),
    wanted = pg_catalog.jsonb_path_query_array(
        wanted, '$[*] ? (@.schema_name != "attendrix_source")'),
    is_copying = pg_catalog.to_regclass('attendrix_impl.copy_under_way') IS NOT NULL,
    writable_parts = '{show_google_status,store_event_ids,store_picture}';

DELETE FROM attendrix_impl.mirror WHERE schema_name = 'attendrix_source';
ALTER TABLE attendrix_impl.mirror
    DROP columns, DROP types, DROP key, DROP is_whole,
    ADD is_copied boolean NOT NULL DEFAULT false, ADD is_slow boolean NOT NULL DEFAULT false,
    ADD stopped_at timestamptz DEFAULT '-infinity', ADD verified_at timestamptz, ADD fault text,
    ADD since text, ADD signature text;
UPDATE attendrix_impl.mirror SET is_copied = NOT is_copying FROM attendrix_impl.source;
DROP VIEW IF EXISTS attendrix_impl.copy_under_way;
COMMENT ON TABLE attendrix_impl.mirror IS 'The tables that follow() made, and how fresh each is.';

CREATE TABLE attendrix_impl.survey (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    answer jsonb NOT NULL,
    shapes jsonb NOT NULL DEFAULT '[]'
);
COMMENT ON TABLE attendrix_impl.survey IS
    'What the source last said of its catalogue, and the shapes of the mirrors that follow from '
    'it.';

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

-- A status is now written as it is by then, so only whether it makes its row is kept.
INSERT INTO attendrix_impl.job (kind, subject, args)
SELECT part, subject, pg_catalog.jsonb_strip_nulls(pg_catalog.jsonb_build_object(
           'user_id', CASE WHEN part <> 'store_picture' THEN subject END,
           'arguments', CASE WHEN part <> 'show_google_status' THEN arguments END,
           'connecting', nullif(arguments[7]::boolean, false),
           'is_legacy', nullif(arguments[4] = 'disconnected' AND arguments[2] IS NULL, false)))
FROM attendrix_impl.source_write
ORDER BY id;
ALTER EXTENSION attendrix DROP TABLE attendrix_impl.source_write;
ALTER EXTENSION attendrix DROP SEQUENCE attendrix_impl.source_write_id_seq;
DROP TABLE attendrix_impl.source_write;

COMMENT ON TABLE attendrix_impl.source_call IS
    'The calls of the source''s outbox that were made in the last week, so that none is repeated.';
CREATE INDEX source_call_undeleted ON attendrix_impl.source_call (id) WHERE NOT is_deleted;
CREATE INDEX source_call_by_age ON attendrix_impl.source_call (taken_at);
