-- What would go wrong silently, or harm the app, if we followed a source: each with its mend.

CREATE FUNCTION attendrix_impl.server_refusals(server jsonb, our_slot text)
RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT fault, mend
    FROM (VALUES
        ((server ->> 'version')::integer < 150000,
         'the source is older than PostgreSQL 15, and cannot publish only some columns',
         'Upgrade it.'),
        (server -> 'has_extension' = 'true',
         'the source has the attendrix extension itself',
         'Name the hosted database. Where the extension is, setup() is all that it needs.'),
        (server -> 'is_standby' = 'true',
         'the source is a read replica',
         'Name the primary.'),
        (server ->> 'wal_level' <> 'logical',
         format('the source has wal_level = %s', server ->> 'wal_level'),
         'Set wal_level = logical there, and restart it. A provider calls this logical '
         'replication or logical decoding.'),
        (server -> 'may_create' = 'false',
         'the source''s role may not create a publication or a schema',
         format('At the source: GRANT CREATE ON DATABASE %I TO %I.',
                server ->> 'database', server ->> 'role')),
        ((server ->> 'free_slots')::integer < 2,
         'the source has too few free replication slots',
         'Raise max_replication_slots there: we need one, and one or two more during a copy.'),
        (jsonb_array_length((server -> 'active_slots') - coalesce(our_slot, '')) > 0,
         'another companion is following the source, and both would send every push',
         'Run attendrix.unfollow() on that one, or stop it.'),
        (server -> 'others_schemas' <> '[]' AND server -> 'has_extension' = 'false',
         format('the source has a schema %s that is not ours', server #>> '{others_schemas,0}'),
         'Rename that schema.'),
        (server ->> 'slot' !~ '^attendrix_[0-9a-f]{32}$',
         'the source has a publication attendrix that is not ours',
         'Rename that publication.')
    ) AS checked (is_so, fault, mend)
    WHERE is_so;
END;
COMMENT ON FUNCTION attendrix_impl.server_refusals IS 'What is wrong with the source as a whole.';

CREATE FUNCTION attendrix_impl.table_refusals(survey jsonb) RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT format('%s %s', name, checked.fault), checked.mend
    FROM attendrix_impl.surveyed(survey) AS found
    CROSS JOIN format('%I.%I', schema_name, table_name) AS name
    CROSS JOIN LATERAL (
        SELECT fault, mend
        FROM (VALUES
            (1, kind IS NULL AND NOT is_stock,
             'is not at the source',
             'Check its spelling and its schema.'),
            (2, kind NOT IN ('r', 'p') OR NOT is_logged OR has_heirs,
             'is a view, or a table that is unlogged, foreign or inherited from',
             'Only plain and partitioned tables are replicated. Name those in the argument '
             '"tables", and make the view on the companion.'),
            (3, NOT is_owned,
             'belongs to another role, and only its owner may publish it',
             'Connect as the owner of the app''s tables, or as a member of that role.'),
            (4, is_filtered,
             'has row security that binds our role, so the copy would silently lack rows',
             format('At the source: ALTER TABLE %s NO FORCE ROW LEVEL SECURITY, or give the role '
                    'BYPASSRLS.', name)),
            (5, kind IS NOT NULL AND key = '{}' AND NOT (is_whole AND kind = 'r'),
             'has no replica identity, so publishing it would make the app''s own updates fail',
             format('At the source: give it a primary key, or ALTER TABLE %s REPLICA IDENTITY '
                    'FULL.', name)),
            (6, absent <> '{}' AND NOT is_stock,
             'has no column ' || array_to_string(absent, ', '),
             'Name the columns that it has in the argument "tables".'),
            (7, generated IS NOT NULL,
             'generates ' || array_to_string(generated, ', ') || ', which is not replicated',
             'Name the columns that it is made from in the argument "tables", and compute it in '
             'a view on the companion.')
        ) AS listed (place, is_so, fault, mend)
        WHERE is_so
        ORDER BY place
        LIMIT 1
    ) AS checked
    ORDER BY name;
END;
COMMENT ON FUNCTION attendrix_impl.table_refusals IS 'The first thing wrong with each table.';

CREATE FUNCTION attendrix_impl.local_refusals(survey jsonb) RETURNS TABLE (fault text, mend text)
STABLE BEGIN ATOMIC
    SELECT format('this database has a table %I.%I of its own', schema_name, table_name),
           'A companion begins empty: follow() makes the app''s tables. Use a new database.'
    FROM attendrix_impl.surveyed(survey) AS found
    WHERE kind IS NOT NULL
      AND to_regclass(format('%I.%I', schema_name, table_name)) IS NOT NULL
      AND (schema_name, table_name)
          NOT IN (SELECT schema_name, table_name FROM attendrix_impl.mirror)
    UNION ALL
    SELECT 'this server has too few workers for logical replication',
           'Set max_logical_replication_workers and max_replication_slots to at least 4, and '
           'max_worker_processes to at least 16, and restart it.'
    WHERE current_setting('max_logical_replication_workers')::integer < 2
       OR current_setting('max_replication_slots')::integer < 2
       -- Our five, pg_cron's launcher and a job, and replication's launcher and two workers.
       OR current_setting('max_worker_processes')::integer < 10
    UNION ALL
    SELECT 'this database has a subscription attendrix that is not ours', 'Rename it.'
    FROM attendrix_impl.subscription
    WHERE NOT attendrix_impl.is_following();
END;
COMMENT ON FUNCTION attendrix_impl.local_refusals IS
    'What is wrong with this server as a companion.';

CREATE FUNCTION attendrix_impl.replication_refusal(conninfo text)
RETURNS TABLE (fault text, mend text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Trying is the only test: a provider may grant it through a role of its own.
    PERFORM attendrix_impl.ask_source(conninfo || ' replication=database', 'IDENTIFY_SYSTEM');
EXCEPTION WHEN connection_failure OR external_routine_exception THEN
    fault := 'this address and role take no replication connection (' || SQLERRM || ')';
    mend := 'Use the direct address of the database, not a pooler''s, and a role with REPLICATION.';
    RETURN NEXT;
END $$;
COMMENT ON FUNCTION attendrix_impl.replication_refusal IS
    'Why the source takes no replication connection, if it takes none.';

CREATE FUNCTION attendrix_impl.drift(survey jsonb) RETURNS TABLE (fault text)
STABLE BEGIN ATOMIC
    SELECT format('%I.%I %s', schema_name, table_name, checked.fault)
    FROM attendrix_impl.mirror
    JOIN attendrix_impl.surveyed(survey) AS found USING (schema_name, table_name)
    CROSS JOIN array_to_string(
        ARRAY(SELECT unnest(mirror.columns) EXCEPT SELECT unnest(found.columns) ORDER BY 1), ', '
    ) AS lost
    CROSS JOIN array_to_string(
        ARRAY(SELECT name FROM unnest(mirror.columns, mirror.types) AS ours (name, type)
              WHERE type <> found.types[array_position(found.columns, name)]), ', '
    ) AS retyped
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN found.kind IS NULL THEN 'was renamed or dropped at the source'
            WHEN lost <> '' THEN format('has lost the column %s, renamed or dropped', lost)
            WHEN retyped <> '' THEN 'has another type for ' || retyped
            WHEN NOT found.is_published THEN 'is no longer published'
            WHEN found.is_whole AND found.published IS NOT NULL OR found.key <> mirror.key
                THEN 'has another replica identity, and the app''s updates of it may fail'
            WHEN found.published <> mirror.columns THEN 'is published with other columns'
        END
    ) AS checked (fault)
    WHERE checked.fault IS NOT NULL
    ORDER BY 1;
END;
COMMENT ON FUNCTION attendrix_impl.drift IS 'How migrations have left the mirrors behind.';
