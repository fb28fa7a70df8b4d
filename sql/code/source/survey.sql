-- What the source looks like. follow() asks before it does anything, and the worker asks again now
-- and then.

CREATE TYPE attendrix_impl.surveyed_table AS (
    schema_name text,
    table_name text,
    -- A stock table or column that is absent is no fault here: setup() knows which it needs.
    is_stock boolean,
    kind text,
    is_logged boolean,
    is_owned boolean,
    is_filtered boolean,
    has_heirs boolean,
    is_whole boolean,
    key text[],
    -- Those to mirror, by name.
    columns text[],
    types text[],
    absent text[],
    generated text[],
    indexes jsonb,
    is_published boolean,
    -- NULL where the whole table is published.
    published text[]
);
COMMENT ON TYPE attendrix_impl.surveyed_table IS
    'A table that is wanted, as the source has it. Its kind is NULL if it has none such.';

CREATE FUNCTION attendrix_impl.survey_query(wanted jsonb) RETURNS text
STABLE RETURN format($query$
    WITH RECURSIVE base (type, base) AS (
        SELECT oid, oid FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
        UNION ALL
        SELECT domain.oid, base.base
        FROM pg_type AS domain JOIN base ON domain.typbasetype = base.type
    ), surveyed AS (
        SELECT wanted.schema_name, wanted.table_name, wanted.is_stock,
               class.relkind AS kind,
               class.relpersistence = 'p' AS is_logged,
               pg_has_role(class.relowner, 'USAGE') AS is_owned,
               row_security_active(class.oid) AS is_filtered,
               class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = class.oid)
                   AS has_heirs,
               whole.is_whole, fields.key, fields.columns, fields.types, fields.generated,
               ARRAY(SELECT unnest(wanted.columns) EXCEPT SELECT unnest(fields.present)) AS absent,
               (SELECT jsonb_agg(DISTINCT names)
                FROM pg_index AS index
                JOIN pg_class AS stored ON stored.oid = index.indexrelid
                JOIN pg_am AS method ON method.oid = stored.relam AND method.amname = 'btree'
                CROSS JOIN LATERAL (
                    SELECT array_agg(attname::text ORDER BY place) AS names
                    FROM unnest(index.indkey[:index.indnkeyatts - 1])
                         WITH ORDINALITY AS part (attnum, place)
                    LEFT JOIN pg_attribute ON attrelid = class.oid
                                          AND pg_attribute.attnum = part.attnum
                ) AS listed
                WHERE index.indrelid = class.oid AND names <@ fields.columns
                  AND index.indexrelid IS DISTINCT FROM identity.indexrelid) AS indexes,
               member.oid IS NOT NULL AS is_published, fields.published
        FROM jsonb_to_recordset(%L) AS wanted (
            schema_name text, table_name text, columns text[], is_stock boolean, switches boolean)
        LEFT JOIN pg_namespace AS schema ON schema.nspname = wanted.schema_name::name
        LEFT JOIN pg_class AS class
               ON class.relnamespace = schema.oid AND class.relname = wanted.table_name::name
        CROSS JOIN LATERAL (SELECT class.relreplident = 'f') AS whole (is_whole)
        LEFT JOIN pg_index AS identity
               ON identity.indrelid = class.oid AND identity.indisvalid AND identity.indimmediate
              AND CASE class.relreplident WHEN 'i' THEN identity.indisreplident
                                          WHEN 'n' THEN false
                                          ELSE identity.indisprimary
                  END
        LEFT JOIN pg_publication_rel AS member
               ON member.prrelid = class.oid
              AND member.prpubid = (SELECT oid FROM pg_publication WHERE pubname = 'attendrix')
        CROSS JOIN LATERAL (
            SELECT array_agg(name) AS present,
                   coalesce(array_agg(name ORDER BY array_position(identity.indkey, attnum))
                            FILTER (WHERE is_key), '{}') AS key,
                   array_agg(name ORDER BY name) FILTER (WHERE is_mirrored) AS columns,
                   -- Text takes any value, so the app's own types and their changes need no copy.
                   array_agg(CASE WHEN is_read THEN type ELSE 'text' END ORDER BY name)
                       FILTER (WHERE is_mirrored) AS types,
                   array_agg(name) FILTER (WHERE is_generated AND (is_key OR is_named))
                       AS generated,
                   array_agg(name ORDER BY name) FILTER (WHERE attnum = ANY (member.prattrs))
                       AS published
            FROM (
                SELECT attnum, attname::text COLLATE "C" AS name,
                       attgenerated <> '' AS is_generated,
                       attnum = ANY (identity.indkey[:identity.indnkeyatts - 1]) AS is_key,
                       attname = ANY (wanted.columns) AS is_named,
                       coalesce((SELECT typname::text FROM base
                                 JOIN pg_type AS plain ON plain.oid = base.base
                                 WHERE base.type = atttypid),
                                CASE own.typcategory WHEN 'A' THEN '_text' ELSE 'text' END) AS type
                FROM pg_attribute
                JOIN pg_type AS own ON own.oid = atttypid
                WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped
            ) AS field
            CROSS JOIN LATERAL (
                SELECT is_key OR is_named OR wanted.columns IS NULL
                       OR wanted.switches AND type = 'bool'
            ) AS reading (is_read)
            CROSS JOIN LATERAL (SELECT (is_read OR whole.is_whole) AND NOT is_generated)
                AS mirroring (is_mirrored)
        ) AS fields
    )
    SELECT jsonb_agg(surveyed) FROM surveyed
$query$, wanted);
COMMENT ON FUNCTION attendrix_impl.survey_query IS
    'The query that asks the source about these tables. It reads only the catalogue.';

CREATE FUNCTION attendrix_impl.surveyed(survey jsonb) RETURNS SETOF attendrix_impl.surveyed_table
STABLE BEGIN ATOMIC
    SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.surveyed_table, survey);
END;
COMMENT ON FUNCTION attendrix_impl.surveyed IS 'The answer to that query, as rows.';

CREATE FUNCTION attendrix_impl.server_query() RETURNS text
IMMUTABLE RETURN $query$
    SELECT jsonb_build_object(
        'version', current_setting('server_version_num')::integer,
        'role', current_user,
        'database', current_database(),
        'wal_level', current_setting('wal_level'),
        'is_standby', pg_is_in_recovery(),
        'may_create', has_database_privilege(current_database(), 'CREATE'),
        'has_extension', EXISTS (SELECT FROM pg_extension WHERE extname = 'attendrix'),
        'free_slots', current_setting('max_replication_slots')::integer - (
            SELECT count(*) FROM pg_replication_slots
            WHERE NOT (slot_name ~ '^attendrix_[0-9a-f]{32}$' AND database = current_database())),
        'active_slots', ARRAY(
            SELECT slot_name FROM pg_replication_slots
            WHERE slot_name ~ '^attendrix_[0-9a-f]{32}$' AND database = current_database()
              AND active),
        'slot', (SELECT coalesce(obj_description(oid, 'pg_publication'), '')
                 FROM pg_publication WHERE pubname = 'attendrix'),
        'others_schemas', ARRAY(
            SELECT nspname FROM pg_namespace
            WHERE nspname IN ('attendrix', 'attendrix_source')
              AND obj_description(oid, 'pg_namespace')
                  IS DISTINCT FROM 'Made by attendrix.follow()'))
$query$;
COMMENT ON FUNCTION attendrix_impl.server_query IS 'The query that asks the source about itself.';
