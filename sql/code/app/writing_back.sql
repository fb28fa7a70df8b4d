-- The one way to the adapter's functions, which are all that we write to the app's tables.

CREATE FUNCTION attendrix_impl.may_write(part text) RETURNS boolean
STABLE RETURN NOT attendrix_impl.part_is_idle(part)
    AND NOT EXISTS (SELECT FROM attendrix_impl.source WHERE part <> ALL (writable_parts));
COMMENT ON FUNCTION attendrix_impl.may_write IS
    'Whether a function of the adapter has its table and, on a companion, its rights at the '
    'source.';

CREATE VIEW attendrix_impl.app_write (part, table_name, privileges, has_twin) AS
VALUES ('show_google_status', 'user_google_integrations', '{SELECT,INSERT,UPDATE}'::text[], true),
       ('store_event_ids', 'user_calendar_events', '{SELECT,INSERT,DELETE}', true),
       ('store_picture', 'apod', '{SELECT,INSERT,UPDATE}', true),
       ('edit_classes', 'classes', '{SELECT,INSERT,UPDATE,DELETE}', false);
COMMENT ON VIEW attendrix_impl.app_write IS
    'What each stock function of the adapter does to the app, and whether a companion does it.';

CREATE VIEW attendrix_impl.writer AS
SELECT part.name AS part, stored.oid::regclass AS relation, privileges,
       CASE WHEN attendrix_impl.is_own(part.*) OR stored.oid IS NULL
              OR attendrix_impl.part_is_idle(part.name) THEN 'attendrix_worker'
            WHEN owner.rolsuper OR stored.relforcerowsecurity THEN 'attendrix_writer'
            ELSE owner.rolname
       END AS role
FROM attendrix_impl.adapter_part AS part
JOIN attendrix_impl.app_write ON app_write.part = part.name
LEFT JOIN pg_catalog.pg_class AS stored ON stored.oid = attendrix_impl.app_relation(table_name)
LEFT JOIN pg_catalog.pg_roles AS owner ON owner.oid = stored.relowner;
COMMENT ON VIEW attendrix_impl.writer IS
    'As whom each function of the adapter runs, and the app''s triggers with it: its table''s '
    'owner, but never a superuser.';

CREATE FUNCTION attendrix_impl.plan_write(part text, arguments jsonb) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    writer attendrix_impl.writer;
BEGIN
    SELECT * INTO STRICT writer FROM attendrix_impl.writer AS known
    WHERE known.part = plan_write.part;
    RETURN json_build_object('role', writer.role, 'statements', concat(
        -- At the commit they would be checked with the caller's rights.
        (SELECT format('SET CONSTRAINTS %s IMMEDIATE; ',
                       string_agg(format('%s.%I', connamespace::regnamespace, conname), ', '))
         FROM pg_constraint WHERE conrelid = writer.relation AND condeferrable
         HAVING count(*) > 0),
        format('SELECT attendrix_app.%I(%s)', part, (
            SELECT string_agg(quote_nullable(argument), ', ')
            FROM jsonb_array_elements_text(arguments) AS argument))));
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_write IS 'What call_adapter() runs, and as whom.';

CREATE FUNCTION attendrix_impl.call_adapter(part text, arguments text[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'call_adapter_wrapper';
COMMENT ON FUNCTION attendrix_impl.call_adapter IS
    'Calls a function of the adapter as its writer, whoever the caller is.';

CREATE FUNCTION attendrix_impl.write_to_app(part text, subject text, VARIADIC arguments text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        PERFORM attendrix_impl.call_adapter(part, arguments);
    ELSIF attendrix_impl.may_write(part) THEN
        PERFORM attendrix_impl.add_job(part, subject, jsonb_strip_nulls(jsonb_build_object(
            'user_id', attendrix_impl.as_uuid(subject), 'arguments', arguments)));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.write_to_app IS
    'Calls a function of the adapter in the caller''s transaction. On a companion it adds a job '
    'that calls its twin at the source.';

CREATE FUNCTION attendrix_impl.twin_statements() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A mirror has its table's name, so a function that is written for one fits the other.
    RETURN ARRAY(
        SELECT rtrim(regexp_replace(pg_get_functiondef(routine), ' attendrix_app\.',
                                    ' attendrix_source.'), E'\n')
        FROM attendrix_impl.adapter_part AS part
        CROSS JOIN attendrix_impl.adapter_function(part.name) AS routine
        JOIN attendrix_impl.app_write ON app_write.part = part.name
        WHERE has_twin AND routine IS NOT NULL
        ORDER BY part.name
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.twin_statements IS
    'Makes the adapter''s functions, stock or a team''s own, at the source.';
