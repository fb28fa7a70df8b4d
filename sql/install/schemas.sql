-- The schemas, and the checks that must pass before anything is put into them.

DO $$
DECLARE
    schema record;
BEGIN
    -- Whoever owns the schema, or may create in it, could put their own objects in place of ours.
    -- One that CREATE EXTENSION has just made is empty, and privileges.sql takes its default
    -- grants away.
    SELECT owner.rolsuper AS has_superuser_owner,
           pg_catalog.age(namespace.xmin) OPERATOR(pg_catalog.>) 0 AS was_there,
           EXISTS (
               SELECT FROM pg_catalog.aclexplode(namespace.nspacl) AS acl
               WHERE acl.privilege_type OPERATOR(pg_catalog.=) 'CREATE'
                 AND acl.grantee OPERATOR(pg_catalog.<>) namespace.nspowner
           ) AS is_open
    INTO schema
    FROM pg_catalog.pg_namespace AS namespace
    JOIN pg_catalog.pg_roles AS owner ON owner.oid OPERATOR(pg_catalog.=) namespace.nspowner
    WHERE namespace.nspname OPERATOR(pg_catalog.=) 'attendrix';
    IF NOT schema.has_superuser_owner OR (schema.was_there AND schema.is_open) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "attendrix" already exists, and a role that is not a superuser owns '
                      'it or may create in it',
            HINT = 'Drop or rename that schema, then create the extension.';
    END IF;
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE feature_not_supported
        USING MESSAGE = 'attendrix needs a database whose encoding is UTF8';
    END IF;
END $$;

COMMENT ON SCHEMA attendrix IS
    'Calendars, pushes and scheduled jobs. Programs may rely on what is here.';
CREATE SCHEMA attendrix_impl;
COMMENT ON SCHEMA attendrix_impl IS 'The inner workings of attendrix. Any release may change them.';
