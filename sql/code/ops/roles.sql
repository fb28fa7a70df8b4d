-- Our four roles, and the grants that stock/api.sql comes to.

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

CREATE FUNCTION attendrix_impl.create_roles() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Before PostgreSQL 17 a background worker can only take a role that may log in. It has no
    -- password.
    worker_logs_in boolean := current_setting('server_version_num')::integer < 170000;
    role_name text;
    wanted record;
BEGIN
    FOREACH role_name IN ARRAY
        ARRAY['attendrix_worker', 'attendrix_app', 'attendrix_gateway', 'attendrix_monitor']
    LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        EXECUTE format(
            'CREATE ROLE %I %s', role_name,
            CASE WHEN role_name = 'attendrix_worker' AND worker_logs_in THEN 'LOGIN' END);
    END LOOP;

    EXECUTE format('GRANT CONNECT ON DATABASE %I TO attendrix_worker', current_database());
    GRANT USAGE ON SCHEMA attendrix_impl, attendrix_app TO attendrix_worker;
    PERFORM attendrix_impl.grant_queue(name, 'attendrix_worker') FROM attendrix_impl.queue;

    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix_app FROM PUBLIC;
    FOR wanted IN SELECT statement FROM attendrix_impl.wanted_grant WHERE role <> 'public' LOOP
        EXECUTE wanted.statement;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.create_roles IS
    'Creates the four roles where they are absent, and grants each its rights.';
