-- From a survey of the source to the shapes of the mirrors.

CREATE FUNCTION attendrix_impl.news_tables() RETURNS regclass[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN attendrix_impl.is_attached() THEN ARRAY(
        SELECT relation
        FROM (SELECT part FROM attendrix_impl.followed_view WHERE part <> 'absences'
              UNION VALUES ('push_ids')) AS needed,
             attendrix_impl.read_by(part)
        UNION
        SELECT relation FROM attendrix_impl.watch
        WHERE relation IS NOT NULL AND part <> 'absences') END;
END $$;
COMMENT ON FUNCTION attendrix_impl.news_tables IS
    'The tables that say what is news, and to whom it may go. NULL while the app is detached.';

CREATE FUNCTION attendrix_impl.planned_columns(
    found attendrix_impl.surveyed_table, wanted jsonb, relation regclass, is_new_plan boolean,
    OUT columns text[], OUT lost text[]
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    takes_all boolean := wanted -> 'columns' = 'null';
    named text[] := ARRAY(
        SELECT jsonb_array_elements_text(wanted -> 'columns') WHERE NOT takes_all);
    has_switches boolean := wanted -> 'switches' = 'true';
BEGIN
    SELECT coalesce(array_agg(name ORDER BY place, name COLLATE "C") FILTER (WHERE
               theirs.type IS NOT NULL AND (
                   name = ANY (named || found.key) OR is_read
                   OR has_switches AND theirs.type = 'bool'
                   -- A column that is added later may hold anything, and stays at the source.
                   OR takes_all AND (is_new_plan OR relation IS NULL OR place IS NOT NULL))), '{}'),
           coalesce(array_agg(name ORDER BY name) FILTER (WHERE
               theirs.type IS NULL AND NOT is_new_plan
               -- A switch that is forgotten is on again for those who had turned it off.
               AND (is_read OR name = ANY (named) OR has_switches AND ours.type = 'bool')), '{}')
    INTO columns, lost
    FROM unnest(found.columns, found.types) AS theirs (name, type)
    FULL JOIN attendrix_impl.mirror_columns(relation) AS ours USING (name);
    IF wanted -> 'is_stock' = 'false' THEN
        lost := ARRAY(SELECT unnest(lost || named) EXCEPT SELECT unnest(found.columns) ORDER BY 1);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.planned_columns IS
    'The columns that a mirror should have, and those that it needs and the source lacks. Only '
    'follow(), which makes a new plan, lets one go that we read.';

CREATE FUNCTION attendrix_impl.planned_shapes(survey jsonb, wanted jsonb, is_new_plan boolean)
RETURNS SETOF attendrix_impl.shape
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    news regclass[] := attendrix_impl.news_tables();
    found attendrix_impl.surveyed_table;
    entry jsonb;
    known attendrix_impl.mirror;
    relation regclass;
    planned record;
    shape attendrix_impl.shape;
BEGIN
    FOR found IN SELECT * FROM attendrix_impl.surveyed(survey) ORDER BY schema_name, table_name LOOP
        SELECT listed INTO entry FROM jsonb_array_elements(wanted) AS listed
        WHERE listed @> jsonb_build_object(
            'schema_name', found.schema_name, 'table_name', found.table_name);
        SELECT * INTO known FROM attendrix_impl.mirror
        WHERE (schema_name, table_name) = (found.schema_name, found.table_name);
        -- A stock table that is absent is no fault here: setup() knows which it needs.
        CONTINUE WHEN entry IS NULL OR found.kind IS NULL AND entry -> 'is_stock' = 'true'
            AND (is_new_plan OR known.table_name IS NULL);

        shape.schema_name := found.schema_name;
        shape.table_name := found.table_name;
        shape.name := format('%I.%I', found.schema_name, found.table_name);
        relation := CASE WHEN known.table_name IS NOT NULL THEN to_regclass(shape.name) END;
        planned := attendrix_impl.planned_columns(found, entry, relation, is_new_plan);
        shape.columns := planned.columns;
        shape.types := ARRAY(
            SELECT found.types[array_position(found.columns, name)]
            FROM unnest(shape.columns) AS name);
        shape.key := coalesce(found.key, '{}');
        shape.indexes := found.indexes;
        SELECT fault, fix INTO shape.fault, shape.fix
        FROM attendrix_impl.table_fault(
            found, shape.columns, planned.lost, survey #>> '{server,role}');

        IF shape.fault IS NULL AND NOT is_new_plan THEN
            SELECT 'has lost the time zone of ' || name,
                   'If those times are in UTC, run attendrix.follow() again. Otherwise first '
                   'detach(), and afterwards replace its view with one that says AT TIME ZONE.'
            INTO shape.fault, shape.fix
            FROM attendrix_impl.mirror_columns(relation)
            WHERE type = 'timestamptz' AND shape.types[array_position(shape.columns, name)]
                IN ('timestamp', 'date');
        END IF;
        shape.is_stopped := shape.fault IS NOT NULL;

        shape.is_utf8 := survey #> '{server,is_utf8}';
        shape.signature := md5(concat(found.signature, shape.columns, shape.types, shape.key));
        shape.is_slow := CASE WHEN news IS NULL THEN (found.estimated_rows > 200000) IS TRUE
                              ELSE (relation = ANY (news)) IS NOT TRUE
                         END;
        shape.needs_copy := known.is_copied IS NOT TRUE OR NOT attendrix_impl.has_shape(shape);
        shape.has_xmin := found.has_xmin IS TRUE;
        shape.is_keyed := shape.key <> '{}';
        shape.is_ordered := shape.is_keyed AND NOT EXISTS (
            SELECT FROM unnest(shape.columns, shape.types) AS field (name, type)
            WHERE name = ANY (shape.key) AND NOT attendrix_impl.is_ordered_type(type));
        -- PostgreSQL 13 would read all pages to find some.
        shape.pages := CASE WHEN (survey #>> '{server,version}')::integer >= 140000
                            THEN coalesce(found.pages, 0) ELSE 0
                       END;
        shape.longest := coalesce(found.longest, 0);
        RETURN NEXT shape;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.planned_shapes IS 'The mirrors for what a survey found.';

CREATE FUNCTION attendrix_impl.write_grants(survey jsonb) RETURNS TABLE (part text, statement text)
STABLE BEGIN ATOMIC
    SELECT needed.part,
           format('GRANT %s ON %I.%I TO %I', array_to_string(needed.privileges, ', '),
                  schema_name, table_name, survey #>> '{server,role}')
    FROM attendrix_impl.app_write AS needed
    JOIN attendrix_impl.surveyed(survey) AS found USING (table_name)
    JOIN attendrix_impl.attachment ON app_schema = schema_name
    JOIN attendrix_impl.adapter_part AS stock ON stock.name = needed.part
    WHERE needed.has_twin AND kind IS NOT NULL AND NOT found.privileges @> needed.privileges
      AND NOT attendrix_impl.is_own(stock)
    ORDER BY 1;
END;
COMMENT ON FUNCTION attendrix_impl.write_grants IS
    'The grants that the stock functions of the adapter lack at the source.';

CREATE FUNCTION attendrix_impl.missing_grants(survey jsonb) RETURNS text[]
STABLE RETURN (
    SELECT CASE WHEN server -> 'is_standby' = 'false' THEN array_remove(ARRAY[
        CASE WHEN server -> 'is_read_only' = 'true'
             THEN format('ALTER ROLE %I SET default_transaction_read_only = off', server ->> 'role')
        END,
        CASE WHEN server -> 'may_create' = 'false' AND NOT attendrix_impl.may_use(server, 'lease')
             THEN format('GRANT CREATE ON DATABASE %I TO %I',
                         server ->> 'database', server ->> 'role')
        END,
        CASE WHEN server ->> 'others_login' IS NOT NULL
             THEN attendrix_impl.handover_statement(server ->> 'role')
        END
    ], NULL) || ARRAY(SELECT statement FROM attendrix_impl.write_grants(survey)) ELSE '{}' END
    FROM (SELECT survey -> 'server') AS asked (server)
);
COMMENT ON FUNCTION attendrix_impl.missing_grants IS
    'What the source''s owner must run before we can write there.';

CREATE FUNCTION attendrix_impl.learn_rights(survey jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier text[] := (SELECT writable_parts FROM attendrix_impl.source);
    writable text[] := ARRAY(
        SELECT name FROM attendrix_impl.adapter_part
        WHERE signature IS NOT NULL AND survey #> '{server,functions}' ? name
          AND attendrix_impl.may_use(survey -> 'server', 'outbox')
          AND name NOT IN (SELECT part FROM attendrix_impl.write_grants(survey))
        UNION ALL
        SELECT 'outbox' WHERE attendrix_impl.may_use(survey -> 'server', 'outbox')
        ORDER BY name);
    connected uuid[];
BEGIN
    UPDATE attendrix_impl.source SET writable_parts = writable WHERE writable_parts <> writable;
    IF 'show_google_status' = ANY (writable) AND 'show_google_status' <> ALL (earlier) THEN
        connected := ARRAY(SELECT user_id FROM attendrix_impl.connection);
        PERFORM attendrix_impl.queue_statuses(connected);
        PERFORM attendrix_impl.restore_integrations(connected)
        WHERE attendrix_impl.is_attached() AND NOT attendrix_impl.is_copying();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.learn_rights IS
    'Notes which writes the source takes. The statuses that could not be written then follow.';

CREATE FUNCTION attendrix_impl.plan_mirrors(id uuid, fresh_survey jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest attendrix_impl.survey;
    planned jsonb;
BEGIN
    IF fresh_survey IS NOT NULL THEN
        PERFORM attendrix_impl.lock_follow(id);
        INSERT INTO attendrix_impl.survey (answer) VALUES (fresh_survey)
        ON CONFLICT (only_row) DO UPDATE SET answer = excluded.answer;
        PERFORM attendrix_impl.learn_rights(fresh_survey);
    END IF;
    SELECT * INTO STRICT latest FROM attendrix_impl.survey;
    SELECT coalesce(jsonb_agg(shape), '[]') INTO planned
    FROM attendrix_impl.source,
         attendrix_impl.planned_shapes(latest.answer, wanted, is_new_plan => false) AS shape;
    IF planned <> latest.shapes THEN
        PERFORM attendrix_impl.lock_follow(id);
        UPDATE attendrix_impl.survey SET shapes = planned;
    END IF;
    RETURN json_build_object(
        'catalogue', latest.answer -> 'catalogue', 'tables', planned, 'since', (
            SELECT coalesce(json_object_agg(name, since), '{}')
            FROM attendrix_impl.mirror
            JOIN attendrix_impl.shapes() AS shape USING (schema_name, table_name, signature)
            WHERE since IS NOT NULL AND NOT needs_copy));
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_mirrors IS
    'Plans the mirrors anew, from a fresh survey or the last one, and returns the worker''s Plan.';
