-- The schemas, and the checks that must pass before anything is put into them.

SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    -- Whoever owns the schema, or may create in it, could put their own objects in place of ours.
    -- One that CREATE EXTENSION has just made is empty, and loses its default grants below.
    IF EXISTS (
        SELECT FROM pg_catalog.pg_namespace AS n JOIN pg_catalog.pg_roles AS owner ON owner.oid OPERATOR(pg_catalog.=) n.nspowner
        WHERE n.nspname OPERATOR(pg_catalog.=) 'attendrix' AND (NOT owner.rolsuper OR pg_catalog.age(n.xmin) OPERATOR(pg_catalog.>) 0 AND EXISTS (
            SELECT FROM pg_catalog.aclexplode(n.nspacl) AS acl
            WHERE acl.privilege_type OPERATOR(pg_catalog.=) 'CREATE' AND acl.grantee OPERATOR(pg_catalog.<>) n.nspowner))
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "attendrix" already exists, and a role that is not a superuser owns it or may create in it',
            HINT = 'Drop or rename that schema, then create the extension.';
    END IF;
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE feature_not_supported USING MESSAGE = 'attendrix needs a database whose encoding is UTF8';
    END IF;
END $$;

COMMENT ON SCHEMA attendrix IS 'Calendars, pushes and scheduled jobs. Programs may rely on what is here.';
CREATE SCHEMA attendrix_impl;
COMMENT ON SCHEMA attendrix_impl IS 'The inner workings of attendrix. Any release may change them.';

CREATE FUNCTION attendrix_impl.require(argument text, is_given boolean) RETURNS void
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_given IS NOT TRUE THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s must not be NULL or empty', argument);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require IS 'Raises an error for a missing argument.';

CREATE FUNCTION attendrix_impl.as_uuid(id text) RETURNS uuid
IMMUTABLE RETURN (CASE WHEN id ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN id END)::uuid;
COMMENT ON FUNCTION attendrix_impl.as_uuid IS 'The uuid that a text spells, or NULL.';

CREATE FUNCTION attendrix_impl.setting(name text) RETURNS interval
STABLE RETURN current_setting('attendrix.' || name)::interval;
COMMENT ON FUNCTION attendrix_impl.setting IS 'One of our settings that is a length of time.';

CREATE FUNCTION attendrix_impl.is_time_zone(name text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'is_time_zone_wrapper';
COMMENT ON FUNCTION attendrix_impl.is_time_zone IS 'Whether this is an IANA region name or UTC.';

CREATE FUNCTION attendrix_impl.local_instant(local timestamp, time_zone text) RETURNS timestamptz
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'local_instant_wrapper';
COMMENT ON FUNCTION attendrix_impl.local_instant IS
    'When clocks in the zone first show this time or later. A bad zone means the default.';

CREATE FUNCTION attendrix_impl.worker_status() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'worker_status_wrapper';
COMMENT ON FUNCTION attendrix_impl.worker_status IS 'The library''s version, and what each worker last reported.';

CREATE FUNCTION attendrix_impl.configuration_faults() RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'configuration_faults_wrapper';
COMMENT ON FUNCTION attendrix_impl.configuration_faults IS 'What is wrong with each part of the settings and secrets, or null.';
