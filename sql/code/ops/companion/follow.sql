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
        'is_stock', false,
        'switches', name[cardinality(name)] = 'user_preferences');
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
        IF EXISTS (SELECT FROM jsonb_array_elements(wanted) AS entry
                   GROUP BY entry -> 'schema_name', entry -> 'table_name' HAVING count(*) > 1) THEN
            RAISE invalid_parameter_value USING MESSAGE = 'tables names a table in two ways';
        END IF;
    END IF;
    RETURN wanted;
END $$;
COMMENT ON FUNCTION attendrix_impl.wanted_tables IS
    'The tables and columns to ask the source about: a team''s own, or the stock ones.';

CREATE FUNCTION attendrix_impl.first_contact(conninfo text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- With no settings, which an old server would refuse before it said how old it is.
    RETURN attendrix_impl.ask_source(conninfo,
        'SET LOCAL search_path = pg_catalog, pg_temp; ' || attendrix_impl.server_query());
EXCEPTION WHEN connection_failure THEN
    RAISE connection_failure USING MESSAGE = SQLERRM, HINT =
        'Check the password, and that this server may reach that address. A pooler''s will do, if '
        'the direct one is IPv6 only.';
END $$;
COMMENT ON FUNCTION attendrix_impl.first_contact IS 'What the source says of itself.';

CREATE FUNCTION attendrix_impl.lease_holder(conninfo text, server jsonb) RETURNS text
RETURN CASE WHEN attendrix_impl.may_use(server, 'lease')
    THEN attendrix_impl.ask_source(conninfo, attendrix_impl.holder_query())
END;
COMMENT ON FUNCTION attendrix_impl.lease_holder IS
    'The other companion that has the lease, if any.';

CREATE FUNCTION attendrix_impl.lost_switches(survey jsonb) RETURNS SETOF text
STABLE BEGIN ATOMIC
    SELECT DISTINCT known.name
    FROM attendrix_impl.known_switch AS known
    JOIN attendrix.active_notification_types AS kind ON kind.preference = known.name
    JOIN attendrix_impl.surveyed(survey) AS found ON known.name <> ALL (found.columns)
    JOIN attendrix_impl.attachment ON app_schema = schema_name AND table_name = 'user_preferences'
    JOIN attendrix_impl.adapter_part AS part ON part.name = 'switches'
    WHERE NOT attendrix_impl.is_own(part);
END;
COMMENT ON FUNCTION attendrix_impl.lost_switches IS
    'The switches that a type of push goes by, and that the source no longer has.';

CREATE FUNCTION attendrix_impl.followable_survey(conninfo text, followed attendrix_impl.source)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    server jsonb := attendrix_impl.first_contact(conninfo);
    survey jsonb;
    refused record;
BEGIN
    IF (server ->> 'version')::integer >= 130000 THEN
        survey := attendrix_impl.ask_source(conninfo, attendrix_impl.survey_query(followed.wanted));
    END IF;
    SELECT string_agg(fault, '; ') AS faults, string_agg(DISTINCT fix, E'\n') AS fixes INTO refused
    FROM (
        SELECT * FROM attendrix_impl.server_refusals(
            server, followed.old_slots, is_new => followed.conninfo IS NULL)
        UNION ALL
        SELECT format('another companion, at %s, is following the source, and both would send '
                      'every push', holder),
               'Run attendrix.unfollow() on that one, or stop it. After a crash its lease lasts '
               'for attendrix.lease_ttl.'
        FROM attendrix_impl.lease_holder(conninfo, server) AS holder WHERE holder IS NOT NULL
        UNION ALL
        SELECT name || ' ' || fault, fix
        FROM attendrix_impl.planned_shapes(survey, followed.wanted, is_new_plan => true)
        WHERE is_stopped
        UNION ALL
        SELECT format('the switch %s has gone, and those who turned it off would get its pushes',
                      switch),
               'Give it back its name. Or give each type that goes by it a row in '
               'attendrix.notification_types, whose preference is the new name, or is empty.'
        FROM attendrix_impl.lost_switches(survey) AS switch
    ) AS refusal;
    IF refused.faults IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot follow: ' || refused.faults, HINT = refused.fixes;
    END IF;
    RETURN survey;
END $$;
COMMENT ON FUNCTION attendrix_impl.followable_survey IS
    'A survey of the source, or one error that names all that is wrong, with the fixes.';

CREATE FUNCTION attendrix_impl.copy_tables(conninfo text, follow_id uuid, shapes jsonb) RETURNS void
-- So that printing_settings() do not outlast it.
LANGUAGE c STRICT SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres'
AS 'MODULE_PATHNAME', 'copy_tables_wrapper';
COMMENT ON FUNCTION attendrix_impl.copy_tables IS
    'Shapes and fills some mirrors in the caller''s transaction, as the worker would.';

CREATE FUNCTION attendrix_impl.prepare_mirrors(
    conninfo text, followed attendrix_impl.source, may_copy boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    planned text[] := ARRAY(SELECT name FROM attendrix_impl.shapes());
    unfit jsonb := (SELECT jsonb_agg(shape) FROM attendrix_impl.shapes() AS shape WHERE needs_copy);
BEGIN
    PERFORM attendrix.detach()
    WHERE EXISTS (SELECT FROM attendrix.mirrors WHERE name <> ALL (planned));
    PERFORM attendrix_impl.drop_mirrors(kept => planned);
    IF unfit IS NULL THEN
        RETURN;
    ELSIF may_copy THEN
        -- So that all else goes on meanwhile, and nothing ever reads a column that is still empty.
        PERFORM attendrix_impl.copy_tables(conninfo, followed.follow_id, unfit);
    ELSE
        UPDATE attendrix_impl.source SET is_copying = true;
        PERFORM attendrix_impl.reshape_mirror(shape)
        FROM attendrix_impl.shapes() AS shape WHERE NOT attendrix_impl.has_shape(shape);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.prepare_mirrors IS
    'Makes the mirrors the planned ones. The first copy is left to the worker.';

CREATE FUNCTION attendrix_impl.set_up_on_mirrors(app_schema text, was_detached boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix.setup(app_schema);
EXCEPTION WHEN undefined_column OR undefined_table THEN
    IF NOT was_detached THEN
        RAISE;
    END IF;
    RAISE NOTICE 'the mirrors are made, but %', SQLERRM
    USING HINT = 'Create or replace that view, then run attendrix.setup().';
END $$;
COMMENT ON FUNCTION attendrix_impl.set_up_on_mirrors IS
    'setup(), which may be left to a team that has detached in order to replace a view.';

CREATE FUNCTION attendrix_impl.may_install(server jsonb) RETURNS boolean
IMMUTABLE RETURN server -> 'may_create' = 'true' AND server -> 'is_read_only' = 'false'
    AND server ->> 'others_login' IS NULL;
COMMENT ON FUNCTION attendrix_impl.may_install IS 'Whether the source lets us make our schemas.';

CREATE FUNCTION attendrix.follow(
    source text, dry_run boolean DEFAULT false, tables text[] DEFAULT NULL,
    app_schema text DEFAULT NULL
) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- The caller's statement holds the password, so an error must not log it.
SET log_min_error_statement = panic SET log_parameter_max_length_on_error = 0 AS $$
DECLARE
    address text := attendrix_impl.source_conninfo(source);
    was_attached boolean := attendrix_impl.is_attached();
    followed attendrix_impl.source;
    is_running boolean;
    found jsonb;
    grants text[];
    statements text[];
BEGIN
    PERFORM attendrix_impl.require_superuser('follow');
    PERFORM attendrix_impl.require('source', address IS NOT NULL),
            attendrix_impl.require('dry_run', dry_run IS NOT NULL);
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    SELECT * INTO followed FROM attendrix_impl.source;
    is_running := followed.conninfo IS NOT NULL AND NOT attendrix_impl.is_copying();
    app_schema := coalesce(
        app_schema, (SELECT attached.app_schema FROM attendrix_impl.attachment AS attached),
        'public');
    followed.tables := coalesce(tables, followed.tables);
    followed.wanted := attendrix_impl.wanted_tables(followed.tables, app_schema);
    found := attendrix_impl.followable_survey(address, followed);

    -- What is done here can be rolled back, so it comes before what is done at the source.
    BEGIN
        INSERT INTO attendrix_impl.source AS earlier (conninfo, tables, wanted, heard_at, old_slots)
        VALUES ('', followed.tables, followed.wanted, clock_timestamp(),
                attendrix_impl.slots_left(found -> 'server'))
        ON CONFLICT (only_row) DO UPDATE
        SET tables = excluded.tables, wanted = excluded.wanted, heard_at = excluded.heard_at,
            old_slots = coalesce(earlier.old_slots, excluded.old_slots), follow_id = DEFAULT,
            is_disowned = false, lease_holder = NULL, trouble = NULL
        RETURNING * INTO followed;
        DELETE FROM attendrix_impl.survey;
        INSERT INTO attendrix_impl.survey (answer, shapes)
        SELECT found, coalesce(jsonb_agg(shape), '[]')
        FROM attendrix_impl.planned_shapes(found, followed.wanted, is_new_plan => true) AS shape;
        PERFORM attendrix_impl.prepare_mirrors(address, followed, is_running AND NOT dry_run);
        IF followed.tables IS NULL OR was_attached OR is_running
           OR EXISTS (SELECT FROM attendrix_impl.attached_part WHERE saved IS NOT NULL)
        THEN
            PERFORM attendrix_impl.set_up_on_mirrors(app_schema, is_running AND NOT was_attached);
        ELSE
            RAISE NOTICE 'the mirrors are made: create your views, then run attendrix.setup()';
        END IF;
        PERFORM attendrix_impl.plan_mirrors(followed.follow_id, NULL);
        grants := attendrix_impl.missing_grants(found);
        statements := CASE WHEN attendrix_impl.may_install(found -> 'server')
                           THEN attendrix_impl.source_statements(found)
                      END;
        PERFORM attendrix_impl.undo() WHERE dry_run;
    EXCEPTION WHEN triggered_action_exception THEN
        NULL;
    END;
    RETURN QUERY SELECT statement || ';' FROM unnest(grants || statements) AS statement;
    IF dry_run THEN
        RETURN;
    ELSIF statements IS NOT NULL THEN
        PERFORM attendrix_impl.ask_source(address, attendrix_impl.at_source(VARIADIC statements));
        found := attendrix_impl.ask_source(address, attendrix_impl.survey_query(followed.wanted));
    END IF;
    PERFORM attendrix_impl.plan_mirrors(followed.follow_id, found);
    UPDATE attendrix_impl.source SET conninfo = attendrix_impl.keep_source_password(address);
    PERFORM attendrix_impl.wake('source'), attendrix_impl.wake('scheduled_job_queue');
END $$;
COMMENT ON FUNCTION attendrix.follow IS
    'Makes this database the companion of the one at a connection string: checks it, mirrors the '
    'columns that we read and sets up. The first copy begins at commit. Returns the grants that '
    'writing lacks and, if it has them, the statements that it runs at the source; a dry run only '
    'returns them. "tables" replaces the stock tables with a team''s own. Safe to repeat.';
