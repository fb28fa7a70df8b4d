-- doctor()'s checks of the server: the library, and the workers' role.

CREATE FUNCTION attendrix_impl.check_10_library() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    library jsonb := attendrix_impl.worker_status();
    installed text := (SELECT extversion FROM pg_extension WHERE extname = 'attendrix');
    served text := current_setting('attendrix.database');
BEGIN
    IF library -> 'preloaded' = 'true' THEN
        RETURN NEXT attendrix_impl.ok('preload', 'attendrix_ext is preloaded');
    ELSE
        RETURN NEXT attendrix_impl.error('preload',
            'attendrix_ext is not preloaded, so no worker runs',
            'Add attendrix_ext to shared_preload_libraries, and restart the server.');
    END IF;

    IF library ->> 'version' = installed THEN
        RETURN NEXT attendrix_impl.ok('version', installed);
    ELSE
        RETURN NEXT attendrix_impl.error('version',
            format('the library is version %s and the extension %s, so the workers wait',
                   library ->> 'version', installed),
            'Restart the server so that it loads the installed library, then run '
            'ALTER EXTENSION attendrix UPDATE.');
    END IF;

    IF served = current_database() THEN
        RETURN NEXT attendrix_impl.ok('database', format('the workers serve "%s"', served));
    ELSE
        RETURN NEXT attendrix_impl.error('database',
            format('the workers serve "%s", and this is "%s"', served, current_database()),
            format('Set attendrix.database = %L, and restart the server.', current_database()));
    END IF;

    IF NOT pg_is_in_recovery() THEN
        RETURN NEXT attendrix_impl.ok('primary', 'this server is a primary');
    ELSE
        RETURN NEXT attendrix_impl.warning('primary',
            'this server is a standby, so no worker runs',
            'The workers start by themselves when it is promoted.');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_10_library IS
    'Whether the right library is preloaded for this database.';

CREATE FUNCTION attendrix_impl.may_read_everything(role oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_database_privilege(role, current_database(), 'CONNECT')
    AND NOT EXISTS (
        SELECT FROM pg_class AS relation
        JOIN pg_namespace AS schema ON schema.oid = relation.relnamespace
        WHERE relation.relkind IN ('r', 'p', 'v')
          AND schema.nspname IN ('attendrix', 'attendrix_impl', 'attendrix_app')
          AND NOT (has_schema_privilege(role, schema.oid, 'USAGE')
                   AND has_table_privilege(role, relation.oid, 'SELECT'))
    )
    AND NOT EXISTS (
        SELECT FROM attendrix_impl.known_queue
        WHERE attendrix_impl.queue_exists(name) AND NOT attendrix_impl.may_read_queue(name, role)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.may_read_everything IS
    'Whether a role may connect, and read our tables, the adapter and those queues that exist.';

CREATE FUNCTION attendrix_impl.check_15_roles() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker record;
BEGIN
    SELECT oid, rolcanlogin, rolsuper INTO worker FROM pg_roles WHERE rolname = 'attendrix_worker';
    IF NOT FOUND THEN
        RETURN NEXT attendrix_impl.error('worker role',
            'role attendrix_worker does not exist',
            'Run SELECT attendrix.setup().');
    ELSIF NOT worker.rolcanlogin AND current_setting('server_version_num')::integer < 170000 THEN
        RETURN NEXT attendrix_impl.error('worker role',
            'attendrix_worker may not log in, which a worker needs before PostgreSQL 17',
            'Run ALTER ROLE attendrix_worker LOGIN.');
    ELSIF worker.rolsuper THEN
        RETURN NEXT attendrix_impl.warning('worker role',
            'attendrix_worker is a superuser, which it need not be',
            'Run ALTER ROLE attendrix_worker NOSUPERUSER.');
    ELSIF NOT attendrix_impl.may_read_everything(worker.oid) THEN
        RETURN NEXT attendrix_impl.error('worker role',
            'attendrix_worker lacks rights that it needs',
            'Run SELECT attendrix.setup(), which grants them.');
    ELSE
        RETURN NEXT attendrix_impl.ok('worker role', 'attendrix_worker has its rights');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_15_roles IS
    'Whether the workers'' role can connect and read.';
