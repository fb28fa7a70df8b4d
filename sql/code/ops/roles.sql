-- Our roles, and the grants that stock/api.sql comes to.

CREATE VIEW attendrix_impl.grantable AS
WITH object (classid, objid, namespace, name, kind, identity) AS (
    SELECT tableoid, oid, pronamespace, proname, 'ROUTINE', oid::regprocedure::text
    FROM pg_catalog.pg_proc
    UNION ALL
    SELECT tableoid, oid, relnamespace, relname,
           CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text
    FROM pg_catalog.pg_class
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
)
SELECT object.classid, object.objid, schema.nspname AS schema, object.name, object.kind,
       object.kind || ' ' || object.identity AS target
FROM object
JOIN pg_catalog.pg_namespace AS schema ON schema.oid = object.namespace
WHERE schema.nspname IN ('attendrix', 'attendrix_impl', 'attendrix_app');
COMMENT ON VIEW attendrix_impl.grantable IS
    'Each function, table, view and sequence of our schemas, and how GRANT names it.';

CREATE VIEW attendrix_impl.wanted_grant AS
SELECT role, object.target,
       format('GRANT %s ON %s TO %s', array_to_string(api.privileges, ', '), object.target,
              CASE role WHEN 'public' THEN 'PUBLIC' ELSE 'attendrix_' || role END) AS statement
FROM attendrix_impl.grantable AS object
JOIN attendrix_impl.api
  ON api.name IN (object.schema || '.' || object.name, object.schema || '.*')
 AND object.kind = CASE api.privileges WHEN '{EXECUTE}' THEN 'ROUTINE' ELSE 'TABLE' END
CROSS JOIN unnest(api.roles) AS role;
COMMENT ON VIEW attendrix_impl.wanted_grant IS 'The grants that the list of the API asks for.';

CREATE VIEW attendrix_impl.writer_grant (privileges, target, role) AS
SELECT granted.*, writer.role
FROM attendrix_impl.writer, LATERAL (
    VALUES ('USAGE', 'SCHEMA attendrix_app'),
           ('EXECUTE', 'FUNCTION attendrix_app.' || part)
    UNION ALL
    SELECT * FROM (
        VALUES (array_to_string(privileges, ', '), 'TABLE ' || relation::text)
        UNION ALL
        SELECT 'USAGE', 'SCHEMA ' || quote_ident(app_schema) FROM attendrix_impl.attachment
        UNION ALL
        SELECT 'USAGE', 'SEQUENCE ' || sequence
        FROM attendrix_impl.columns_of(relation),
             pg_get_serial_sequence(relation::text, name) AS sequence
        WHERE sequence IS NOT NULL
    ) AS of_app
    WHERE role = 'attendrix_writer'
) AS granted
WHERE role <> 'attendrix_worker';
COMMENT ON VIEW attendrix_impl.writer_grant IS 'What the adapter''s functions need of their roles.';

CREATE FUNCTION attendrix_impl.revoke_from_writers() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    granted attendrix_impl.writer_grant;
BEGIN
    FOR granted IN
        SELECT * FROM attendrix_impl.writer_grant
        WHERE role = 'attendrix_writer' AND to_regrole(role) IS NOT NULL
          AND target !~ '^\w+ attendrix_app'
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %I', granted.privileges, granted.target, granted.role);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.revoke_from_writers IS
    'Takes back what create_roles() granted on the app''s own objects.';

CREATE FUNCTION attendrix_impl.create_roles() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Before PostgreSQL 17 a background worker can only take a role that may log in. It has no
    -- password.
    worker_logs_in boolean := current_setting('server_version_num')::integer < 170000;
    role_name text;
    wanted record;
BEGIN
    FOREACH role_name IN ARRAY ARRAY[
        'attendrix_worker', 'attendrix_app', 'attendrix_gateway', 'attendrix_monitor',
        'attendrix_writer'
    ] LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        EXECUTE format('CREATE ROLE %I %s', role_name, CASE
            WHEN role_name = 'attendrix_worker' AND worker_logs_in THEN 'LOGIN'
            -- Nobody can become it, and it has rights on four tables.
            WHEN role_name = 'attendrix_writer' THEN 'BYPASSRLS'
        END);
    END LOOP;

    EXECUTE format('GRANT CONNECT ON DATABASE %I TO attendrix_worker', current_database());
    GRANT USAGE ON SCHEMA attendrix_impl, attendrix_app TO attendrix_worker;
    PERFORM attendrix_impl.grant_queue(name, 'attendrix_worker') FROM attendrix_impl.queue;

    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix_app FROM PUBLIC;
    FOR wanted IN
        SELECT statement FROM attendrix_impl.wanted_grant WHERE role <> 'public'
        UNION
        SELECT format('GRANT %s ON %s TO %I', privileges, target, role)
        FROM attendrix_impl.writer_grant
    LOOP
        EXECUTE wanted.statement;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_roles IS
    'Creates our roles where they are absent, and grants each its rights.';
