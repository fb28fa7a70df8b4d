-- follow(): becoming a companion.

CREATE FUNCTION attendrix_impl.wanted_table(entry text, app_schema text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := regexp_match(entry, '^([^(]+)(?:\((.+)\)\s*)?$');
    name text[] := parse_ident(parts[1]);
BEGIN
    IF (cardinality(name) <= 2) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a table with or without columns', quote_nullable(entry)),
            HINT = 'Write tables => ARRAY[''lesson'', ''school.pupil(id, name)''].';
    END IF;
    RETURN jsonb_build_object(
        'schema_name', CASE cardinality(name) WHEN 2 THEN name[1] ELSE app_schema END,
        'table_name', name[cardinality(name)],
        'columns', (SELECT array_agg(array_to_string(parse_ident(field), '.'))
                    FROM string_to_table(parts[2], ',') AS field),
        'is_stock', false);
END $$;
COMMENT ON FUNCTION attendrix_impl.wanted_table IS 'Reads an entry of follow()''s "tables".';

CREATE FUNCTION attendrix_impl.wanted_tables(tables text[], app_schema text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted jsonb;
BEGIN
    IF tables IS NULL THEN
        SELECT jsonb_agg(jsonb_build_object(
            'schema_name', app_schema, 'table_name', name, 'is_stock', true,
            'columns', string_to_array(regexp_replace(columns, '(\w+) \w+', '\1', 'g'), ', '),
            'switches', name = 'user_preferences'))
        INTO wanted FROM attendrix_impl.app_table;
    ELSE
        PERFORM attendrix_impl.require('tables', tables <> '{}');
        SELECT jsonb_agg(DISTINCT attendrix_impl.wanted_table(entry, app_schema))
        INTO wanted FROM unnest(tables) AS entry;
        IF EXISTS (SELECT FROM attendrix_impl.surveyed(wanted)
                   GROUP BY schema_name, table_name HAVING count(*) > 1) THEN
            RAISE invalid_parameter_value USING MESSAGE = 'tables names a table in two ways';
        END IF;
    END IF;
    RETURN wanted
        || '{"schema_name": "attendrix_source", "table_name": "outbox", "is_stock": true}';
END $$;
COMMENT ON FUNCTION attendrix_impl.wanted_tables IS
    'The tables and columns to ask the source about: a team''s own, or the stock ones.';

CREATE FUNCTION attendrix_impl.first_contact(conninfo text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.ask_source(
        conninfo, attendrix_impl.at_source(attendrix_impl.server_query()));
EXCEPTION WHEN connection_failure THEN
    -- A pooler may refuse even this, for the options that we send.
    RAISE connection_failure USING MESSAGE = SQLERRM, HINT =
        'Use the direct address of the database, not a pooler''s. Check the password, and that '
        'this server may reach that address, which may be IPv6 only.';
END $$;
COMMENT ON FUNCTION attendrix_impl.first_contact IS 'What the source says of itself.';

CREATE FUNCTION attendrix_impl.require_followable(
    conninfo text, server jsonb, survey jsonb, our_slot text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refused record;
BEGIN
    SELECT string_agg(fault, '; ') AS faults, string_agg(mend, E'\n') AS mends INTO refused
    FROM (
        SELECT * FROM attendrix_impl.server_refusals(server, our_slot)
        UNION ALL SELECT * FROM attendrix_impl.replication_refusal(conninfo)
        UNION ALL SELECT * FROM attendrix_impl.table_refusals(survey)
        UNION ALL SELECT * FROM attendrix_impl.local_refusals(survey)
    ) AS refusal;
    IF refused.faults IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot follow: ' || refused.faults, HINT = refused.mends;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_followable IS
    'Raises one error that names all that is wrong, with the mends.';

CREATE FUNCTION attendrix_impl.can_go_on(
    plan attendrix_impl.mirror[], server jsonb, survey jsonb
) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.source, attendrix_impl.subscription AS ours
    WHERE ours.is_enabled AND ours.tables = cardinality(plan) AND source.slot = server ->> 'slot'
      AND NOT EXISTS (SELECT FROM attendrix_impl.unfit_mirrors(plan))
      AND NOT EXISTS (SELECT FROM attendrix_impl.drift(can_go_on.survey))
);
COMMENT ON FUNCTION attendrix_impl.can_go_on IS
    'Whether the subscription that is running is the planned one, and so needs no fresh copy.';

CREATE FUNCTION attendrix_impl.prepare_mirrors(
    plan attendrix_impl.mirror[], survey jsonb, app_schema text, is_stock boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_views boolean := is_stock OR to_regclass('attendrix_app.students') IS NOT NULL
        OR EXISTS (SELECT FROM attendrix_impl.attached_part WHERE saved IS NOT NULL);
BEGIN
    PERFORM attendrix.detach() WHERE EXISTS (SELECT FROM attendrix_impl.unfit_mirrors(plan));
    PERFORM attendrix_impl.shape_mirrors(plan, survey);
    IF has_views THEN
        PERFORM attendrix.setup(app_schema);
    ELSE
        RAISE NOTICE 'the mirrors are made: create your views, then run attendrix.setup()';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.prepare_mirrors IS
    'Makes the mirrors and sets up on them, unless a team has yet to write its views.';

CREATE FUNCTION attendrix_impl.source_statements(
    plan attendrix_impl.mirror[], slot text, server jsonb
) RETURNS text[]
STABLE RETURN attendrix_impl.outbox_statements()
    || attendrix_impl.twin_statements()
    || attendrix_impl.writer_statement()
    || attendrix_impl.publication_statements(plan, slot, server ->> 'slot' IS NOT NULL);
COMMENT ON FUNCTION attendrix_impl.source_statements IS 'All that follow() runs at the source.';

CREATE FUNCTION attendrix.follow(
    source text, dry_run boolean DEFAULT false, tables text[] DEFAULT NULL,
    app_schema text DEFAULT NULL
) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- The caller's statement holds the password, so an error must not log it.
SET log_min_error_statement = panic SET log_parameter_max_length_on_error = 0 AS $$
DECLARE
    address text := attendrix_impl.source_conninfo(source);
    followed attendrix_impl.source;
    server jsonb;
    plan attendrix_impl.mirror[];
    goes_on boolean;
    statements text[];
BEGIN
    PERFORM attendrix_impl.require_superuser('follow');
    PERFORM attendrix_impl.require('source', address IS NOT NULL),
            attendrix_impl.require('dry_run', dry_run IS NOT NULL);
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    SELECT * INTO followed FROM attendrix_impl.source;
    app_schema := coalesce(
        app_schema, (SELECT attached.app_schema FROM attendrix_impl.attachment AS attached),
        'public');
    followed.tables := coalesce(tables, followed.tables);
    followed.wanted := attendrix_impl.wanted_tables(followed.tables, app_schema);
    -- A companion that was restored from a dump is another one, and its original may be running.
    IF NOT EXISTS (SELECT FROM attendrix_impl.subscription AS ours WHERE ours.tables > 0) THEN
        followed.slot := 'attendrix_' || replace(gen_random_uuid()::text, '-', '');
    END IF;

    server := attendrix_impl.first_contact(address);
    IF (server ->> 'version')::integer >= 150000 THEN
        followed.survey := attendrix_impl.ask_source(
            address, attendrix_impl.at_source(attendrix_impl.survey_query(followed.wanted)));
    END IF;
    PERFORM attendrix_impl.require_followable(address, server, followed.survey, followed.slot);
    plan := attendrix_impl.planned_mirrors(followed.survey);
    goes_on := attendrix_impl.can_go_on(plan, server, followed.survey);

    -- What is done here can be rolled back, so it comes before what is done at the source.
    BEGIN
        IF NOT goes_on THEN
            PERFORM attendrix_impl.set_copying(true);
            -- A mirror that is being copied cannot be dropped. A stream is left until nothing more
            -- can fail, since a rollback would not give it back its place.
            PERFORM attendrix_impl.drop_subscription()
            FROM attendrix_impl.subscription AS ours WHERE ours.tables_copied < ours.tables;
        END IF;
        PERFORM attendrix_impl.prepare_mirrors(
            plan, followed.survey, app_schema, is_stock => followed.tables IS NULL);
        statements := attendrix_impl.source_statements(plan, followed.slot, server);
        PERFORM attendrix_impl.undo() WHERE dry_run;
    EXCEPTION WHEN triggered_action_exception THEN
        NULL;
    END;
    RETURN QUERY SELECT statement || ';' FROM unnest(statements) AS statement;
    IF dry_run THEN
        RETURN;
    END IF;

    PERFORM attendrix_impl.ask_source(address, attendrix_impl.at_source(VARIADIC statements));
    address := attendrix_impl.keep_source_password(address);
    INSERT INTO attendrix_impl.source (conninfo, slot, tables, wanted)
    VALUES (address, followed.slot, followed.tables, followed.wanted)
    ON CONFLICT (only_row) DO UPDATE
    SET conninfo = excluded.conninfo, slot = excluded.slot, tables = excluded.tables,
        wanted = excluded.wanted, survey = NULL, surveyed_at = NULL;
    IF goes_on THEN
        EXECUTE format('ALTER SUBSCRIPTION attendrix CONNECTION %L', address);
    ELSE
        PERFORM attendrix_impl.drop_subscription();
        PERFORM attendrix_impl.subscribe();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.follow IS
    'Makes this database the companion of the one at a connection string: checks it, publishes the '
    'columns that we read, mirrors them and sets up. The copy begins at commit. Returns the '
    'statements for the source, and a dry run only returns them. "tables" replaces the stock '
    'tables with a team''s own. Safe to repeat.';
