-- Our two schemas at the source, which exist only where our role may write. Nothing in them depends
-- on an object of the app's, so they are in no migration's way.

CREATE FUNCTION attendrix_impl.our_objects_query() RETURNS text
IMMUTABLE RETURN $query$
        WITH ours AS (SELECT * FROM pg_namespace WHERE nspname IN ('attendrix', 'attendrix_source'))
        SELECT oid, nspname, 'SCHEMA' AS kind, nspname::text AS name, nspowner AS owner,
               nspacl AS rights
        FROM ours
        UNION ALL
        SELECT routine.oid, nspname, 'FUNCTION', routine.oid::regprocedure::text, proowner, proacl
        FROM pg_proc AS routine JOIN ours ON ours.oid = pronamespace
        UNION ALL
        SELECT class.oid, nspname, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
               class.oid::regclass::text, relowner, relacl
        FROM pg_class AS class JOIN ours ON ours.oid = relnamespace
        WHERE relkind IN ('r', 'S')$query$;
COMMENT ON FUNCTION attendrix_impl.our_objects_query IS
    'What we have at the source, as GRANT names it.';

CREATE FUNCTION attendrix_impl.closed(statements text[], owners text[]) RETURNS text[]
STABLE RETURN ARRAY[
    format($sql$DO $$ BEGIN
    PERFORM set_config('attendrix.earlier', ARRAY(SELECT oid FROM (%s
    ) AS object)::text, true);
END $$$sql$, attendrix_impl.our_objects_query()),
    'CREATE SCHEMA IF NOT EXISTS attendrix',
    'COMMENT ON SCHEMA attendrix IS ''Made by attendrix.follow()''',
    'CREATE SCHEMA IF NOT EXISTS attendrix_source',
    'COMMENT ON SCHEMA attendrix_source IS ''Made by attendrix.follow()'''
] || statements || format($sql$DO $closing$
DECLARE
    -- The app's owners may make the calls, pass that on, and dump their database.
    trusted oid[] := ARRAY(
        SELECT datdba FROM pg_database WHERE datname = current_database()
        UNION SELECT oid FROM pg_roles WHERE rolname = ANY (%L::text[]));
    earlier oid[] := current_setting('attendrix.earlier');
    -- 0.2.0, which had no lease, left default privileges in force. They show on the inner schema.
    is_open boolean := 'attendrix_source.lease'::regclass <> ALL (earlier);
    strangers oid[] := ARRAY(
        SELECT grantee FROM pg_namespace, aclexplode(nspacl) WHERE nspname = 'attendrix_source');
    object record;
    role oid;
BEGIN
    FOR object IN %s
    LOOP
        -- What the team has granted on something that was there before stays.
        FOR role IN
            SELECT grantee FROM (SELECT 0::oid UNION SELECT grantee FROM aclexplode(object.rights))
                AS granted (grantee)
            WHERE grantee <> ALL (trusted || object.owner) AND (object.oid <> ALL (earlier)
                OR is_open AND (object.nspname = 'attendrix_source' OR grantee = ANY (strangers)))
        LOOP
            EXECUTE format('REVOKE ALL ON %%s %%s FROM %%s CASCADE', object.kind, object.name,
                           CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END);
        END LOOP;
        CONTINUE WHEN object.nspname = 'attendrix_source' AND object.kind = 'FUNCTION';
        FOREACH role IN ARRAY array_remove(trusted, object.owner) LOOP
            EXECUTE format(
                'GRANT %%s ON %%s %%s TO %%s %%s',
                CASE object.kind WHEN 'SCHEMA' THEN 'USAGE' WHEN 'FUNCTION' THEN 'EXECUTE'
                                 ELSE 'SELECT' END,
                object.kind, object.name, role::regrole,
                CASE object.nspname WHEN 'attendrix' THEN 'WITH GRANT OPTION' END);
        END LOOP;
    END LOOP;
END $closing$$sql$, owners, attendrix_impl.our_objects_query());
COMMENT ON FUNCTION attendrix_impl.closed IS
    'Statements that fill our schemas, between those that make the schemas and those that take '
    'back what PUBLIC and default privileges get. They must run in one transaction.';

CREATE FUNCTION attendrix_impl.handover_statement(role text) RETURNS text
STABLE RETURN format($sql$DO $handover$
DECLARE
    object record;
BEGIN
    EXECUTE format('GRANT %%I TO CURRENT_USER', %1$L);
    FOR object IN %2$s
    LOOP
        EXECUTE format('ALTER %%s %%s OWNER TO %%I', object.kind, object.name, %1$L);
    END LOOP;
END $handover$$sql$, role, attendrix_impl.our_objects_query());
COMMENT ON FUNCTION attendrix_impl.handover_statement IS
    'Gives our schemas to a new login. The old one runs it.';

CREATE FUNCTION attendrix_impl.removal_statement(made_calls uuid[]) RETURNS text
STABLE RETURN format(
$sql$DO $$
DECLARE
    routine regprocedure;
BEGIN
    IF to_regclass('attendrix_source.outbox') IS NOT NULL THEN
        -- The app's calls queue behind this.
        SET LOCAL lock_timeout = 200;
        LOCK attendrix_source.outbox;
        IF EXISTS (SELECT FROM attendrix_source.outbox WHERE id <> ALL (%L::uuid[])) THEN
            RAISE 'calls in the outbox have not been made yet';
        END IF;
    END IF;
    -- Without CASCADE, which would take whatever the app has built on them.
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace IN (to_regnamespace('attendrix'), to_regnamespace('attendrix_source'))
    LOOP
        EXECUTE 'DROP FUNCTION ' || routine::text;
    END LOOP;
    DROP TABLE IF EXISTS attendrix_source.outbox, attendrix_source.lease;
    DROP SEQUENCE IF EXISTS attendrix_source.announcements;
    DROP SCHEMA IF EXISTS attendrix, attendrix_source;
END $$$sql$, made_calls);
COMMENT ON FUNCTION attendrix_impl.removal_statement IS
    'Drops all that we have at the source, unless the outbox has a call that is not one of these.';
