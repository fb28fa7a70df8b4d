-- What the source looks like. follow() asks before it does anything, and the worker asks again
-- whenever a glance finds that the catalogue has changed. None of this locks a table.

CREATE TYPE attendrix_impl.surveyed_table AS (
    schema_name text,
    table_name text,
    kind text,
    owner text,
    signature text,
    is_filtered boolean,
    has_xmin boolean,
    -- Which of SELECT, INSERT, UPDATE and DELETE we have on all of it.
    privileges text[],
    -- By name. The types are those that a mirror would have.
    columns text[],
    types text[],
    unreadable text[],
    key text[],
    indexes jsonb,
    estimated_rows float8,
    pages bigint,
    longest bigint
);
COMMENT ON TYPE attendrix_impl.surveyed_table IS
    'A table that is wanted, as the source has it. Its kind is NULL if it has none such.';

-- The signature of a table changes with anything that can change its contents and write no row: a
-- swap, a partition, a column's type, an enum's label. It also changes when transaction ids may
-- have gone back, which a pooler hides: at a start, a promotion or a crash,
-- which resets the statistics.
CREATE FUNCTION attendrix_impl.catalogue_queries(wanted jsonb) RETURNS text
STABLE RETURN format($query$found AS (
    SELECT schema_name, table_name, (
        SELECT class.oid FROM pg_class class JOIN pg_namespace schema ON schema.oid = relnamespace
        WHERE nspname = schema_name AND relname = table_name) AS root
    FROM unnest(%L::name[], %L::name[]) wanted (schema_name, table_name)
), tree (root, member, attached) AS (
    SELECT root, root, '' FROM found
    UNION ALL
    SELECT root, inhrelid, link.xmin::text FROM tree JOIN pg_inherits link ON inhparent = member
), signed AS (
    SELECT *, md5(concat_ws(' ',
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        pg_postmaster_start_time(), pg_is_in_recovery(),
        CASE WHEN current_setting('server_version_num')::int4 >= 150000
             THEN pg_stat_get_bgwriter_stat_reset_time() END,
        (SELECT sum(hashtext(concat(
             member, attached, (SELECT xmin FROM pg_class WHERE oid = member))))
         FROM tree WHERE tree.root = found.root),
        (SELECT sum(hashtext(concat(attnum, xmin, CASE WHEN atttypid >= 16384 THEN (
             SELECT sum(hashtext(concat(oid, xmin))) FROM pg_enum) END)))
         FROM pg_attribute WHERE attrelid = root),
        (SELECT sum(hashtext(concat(indexrelid, indisvalid))) FROM pg_index WHERE indrelid = root)
    )) AS signature
    FROM found
), catalogue AS (
    SELECT concat_ws(' ', sum(hashtext(signature)),
        (SELECT rolbypassrls FROM pg_roles WHERE rolname = current_user),
        current_setting('default_transaction_read_only'),
        (SELECT sum(hashtext(xmin::text)) FROM pg_auth_members),
        (SELECT sum(hashtext(xmin::text)) FROM pg_namespace
         WHERE nspname IN (SELECT schema_name FROM found) OR nspname = 'attendrix_source')
    ) AS catalogue
    FROM signed
)$query$,
    (SELECT array_agg(entry ->> 'schema_name') FROM jsonb_array_elements(wanted) AS entry),
    (SELECT array_agg(entry ->> 'table_name') FROM jsonb_array_elements(wanted) AS entry));
COMMENT ON FUNCTION attendrix_impl.catalogue_queries IS
    'For a WITH RECURSIVE at the source: each wanted table''s signature, and one value for all.';

CREATE FUNCTION attendrix_impl.server_query() RETURNS text
IMMUTABLE RETURN $query$
    WITH ours AS (SELECT * FROM pg_namespace WHERE nspname IN ('attendrix', 'attendrix_source'))
    SELECT jsonb_build_object(
        'version', current_setting('server_version_num')::integer,
        'role', current_user,
        'database', current_database(),
        'is_utf8', getdatabaseencoding() = 'UTF8',
        'is_standby', pg_is_in_recovery(),
        'is_read_only',
            pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean,
        'may_create', has_database_privilege(current_database(), 'CREATE'),
        'has_extension', EXISTS (SELECT FROM pg_extension WHERE extname = 'attendrix'),
        'others_schemas', ARRAY(
            SELECT nspname FROM ours
            WHERE obj_description(oid, 'pg_namespace')
                  IS DISTINCT FROM 'Made by attendrix.follow()'),
        'others_login', (
            SELECT min(pg_get_userbyid(nspowner)::text) FROM ours
            WHERE NOT pg_has_role(nspowner, 'USAGE')),
        'tables', ARRAY(
            SELECT relname FROM pg_class JOIN ours ON ours.oid = relnamespace
            WHERE relname IN ('outbox', 'lease')),
        'functions', (
            SELECT jsonb_object_agg(proname, hashtext(prosrc))
            FROM pg_proc JOIN ours ON ours.oid = pronamespace AND nspname = 'attendrix_source'),
        'slots', (
            SELECT jsonb_object_agg(slot_name, active) FROM pg_replication_slots
            WHERE slot_name ~ '^attendrix_[0-9a-f]{32}$' AND database = current_database()),
        'publication', (
            SELECT substring(obj_description(oid, 'pg_publication'), '^attendrix_[0-9a-f]{32}$')
            FROM pg_publication WHERE pubname = 'attendrix'))
$query$;
COMMENT ON FUNCTION attendrix_impl.server_query IS 'The query that asks the source about itself.';

CREATE FUNCTION attendrix_impl.survey_query(wanted jsonb) RETURNS text
STABLE RETURN attendrix_impl.as_look(format($query$
    WITH RECURSIVE %s, base (type, base) AS (
        SELECT oid, oid FROM pg_type
        WHERE typnamespace = 'pg_catalog'::regnamespace AND typname !~ '^_?reg'
        UNION ALL
        SELECT domain.oid, base.base
        FROM pg_type AS domain JOIN base ON domain.typbasetype = base.type
    ), indexed AS (
        SELECT indrelid, indexrelid, indisprimary, indisreplident, names,
               indisunique AND indisvalid AND indpred IS NULL AND are_required AS is_key
        FROM pg_index
        JOIN pg_class AS stored ON stored.oid = indexrelid
        JOIN pg_am AS method ON method.oid = relam AND amname = 'btree'
        CROSS JOIN LATERAL (
            SELECT array_agg(attname::text ORDER BY place) AS names,
                   bool_and(attnotnull IS TRUE) AS are_required
            FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY AS part (attnum, place)
            LEFT JOIN pg_attribute ON attrelid = indrelid AND pg_attribute.attnum = part.attnum
        ) AS listed
        WHERE indrelid IN (SELECT root FROM found)
    ), surveyed AS (
        SELECT schema_name, table_name, signature, relkind AS kind,
               pg_get_userbyid(relowner) AS owner,
               row_security_active(root) AS is_filtered,
               -- The numbers of xmin and ctid.
               is_stored AND has_column_privilege(root, -2::int2, 'SELECT')
                   AND has_column_privilege(root, -1::int2, 'SELECT') AS has_xmin,
               ARRAY(SELECT name FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS name
                     WHERE has_table_privilege(root, name)) AS privileges,
               fields.*, sizes.estimated_rows, sizes.pages, sizes.longest,
               -- A parent's index says nothing of the rows of tables that inherit from it.
               (SELECT names FROM indexed
                WHERE indrelid = root AND is_key AND (relkind = 'p' OR members = 1)
                ORDER BY indisprimary DESC, indisreplident DESC, indexrelid LIMIT 1) AS key,
               (SELECT jsonb_agg(DISTINCT names) FROM indexed WHERE indrelid = root) AS indexes
        FROM signed
        LEFT JOIN pg_class AS class ON class.oid = root
        CROSS JOIN LATERAL (
            SELECT count(*) AS members, bool_and(relkind IN ('r', 'p')) AS is_stored,
                   sum(reltuples) FILTER (WHERE relkind <> 'p') AS estimated_rows,
                   sum(greatest(relpages, 0)) AS pages, max(greatest(relpages, 0)) AS longest
            FROM tree JOIN pg_class ON oid = member WHERE tree.root = signed.root
        ) AS sizes
        CROSS JOIN LATERAL (
            SELECT array_agg(attname ORDER BY attname) AS columns,
                   -- Text takes any value, so the app's own types need not exist on the companion.
                   array_agg(coalesce(
                       (SELECT typname FROM base JOIN pg_type ON oid = base WHERE type = atttypid),
                       CASE typcategory WHEN 'A' THEN '_text' ELSE 'text' END) ORDER BY attname)
                       AS types,
                   array_agg(attname) FILTER (
                       WHERE NOT has_column_privilege(root, attnum, 'SELECT')
                          OR NOT has_schema_privilege(relnamespace, 'USAGE')) AS unreadable
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
            WHERE attrelid = root AND attnum > 0 AND NOT attisdropped
        ) AS fields
    )
    SELECT jsonb_build_object(
        'catalogue', (TABLE catalogue), 'server', (%s),
        'tables', (SELECT jsonb_strip_nulls(jsonb_agg(surveyed)) FROM surveyed))
$query$, attendrix_impl.catalogue_queries(wanted), attendrix_impl.server_query()));
COMMENT ON FUNCTION attendrix_impl.survey_query IS
    'The look that asks the source about itself and these tables. It reads only the catalogue.';

CREATE FUNCTION attendrix_impl.surveyed(survey jsonb) RETURNS SETOF attendrix_impl.surveyed_table
STABLE BEGIN ATOMIC
    SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.surveyed_table, survey -> 'tables');
END;
COMMENT ON FUNCTION attendrix_impl.surveyed IS 'The tables of a survey, as rows.';

CREATE FUNCTION attendrix_impl.may_use(server jsonb, our_table text) RETURNS boolean
IMMUTABLE RETURN server -> 'tables' ? our_table AND server -> 'is_read_only' = 'false'
    AND server ->> 'others_login' IS NULL;
COMMENT ON FUNCTION attendrix_impl.may_use IS
    'Whether the source has our outbox or our lease, and lets us write to it.';
