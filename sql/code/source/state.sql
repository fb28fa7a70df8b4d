-- Whether this database follows another, how that is going, and the way to speak to it.

CREATE FUNCTION attendrix_impl.source_conninfo(source text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'source_conninfo_wrapper';
COMMENT ON FUNCTION attendrix_impl.source_conninfo IS
    'A connection string as keywords and values, with our options. Hides the caller''s statement.';

CREATE FUNCTION attendrix_impl.keep_source_password(conninfo text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'keep_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.keep_source_password IS
    'Moves a connection string''s password to a file in the data directory, and returns the rest.';

CREATE FUNCTION attendrix_impl.forget_source_password() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'forget_source_password_wrapper';
COMMENT ON FUNCTION attendrix_impl.forget_source_password IS 'Removes that file.';

CREATE FUNCTION attendrix_impl.ask_source(conninfo text, statements text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ask_source_wrapper';
COMMENT ON FUNCTION attendrix_impl.ask_source IS
    'Runs statements at the source as one transaction, and returns the first value of the last.';

CREATE FUNCTION attendrix_impl.at_source(VARIADIC statements text[]) RETURNS text
IMMUTABLE RETURN 'SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL lock_timeout = 5000; '
    || 'SET LOCAL jit = off; ' || array_to_string(statements, '; ');
COMMENT ON FUNCTION attendrix_impl.at_source IS
    'Statements for the source, under settings that its role cannot change. NULLs are left out.';

CREATE FUNCTION attendrix_impl.is_following() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM attendrix_impl.source);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_following IS 'Whether this database is a companion.';

-- src/app/reads.rs looks for the same sign, and needs one that no snapshot can be too old to see.
CREATE FUNCTION attendrix_impl.is_copying() RETURNS boolean
STABLE RETURN to_regclass('attendrix_impl.copy_under_way') IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.is_copying IS
    'Whether the mirrors are not to be believed, because they wait for a fresh copy or its end.';

CREATE FUNCTION attendrix_impl.set_copying(is_so boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_so <> attendrix_impl.is_copying() THEN
        EXECUTE CASE WHEN is_so THEN 'CREATE VIEW attendrix_impl.copy_under_way AS SELECT'
                     ELSE 'DROP VIEW attendrix_impl.copy_under_way'
                END;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_copying IS 'Puts up the sign of a copy, or takes it down.';

CREATE FUNCTION attendrix_impl.source_obstacle() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN is_disowned THEN 'the source has no publication for this companion; see doctor()'
            WHEN attendrix_impl.is_copying()
                THEN 'the app''s tables are being copied from the source'
            -- As after a restore, whose mirrors are as old as the dump.
            WHEN NOT EXISTS (SELECT FROM attendrix_impl.subscription
                             WHERE is_enabled AND tables > 0)
                THEN 'the subscription is stopped; run attendrix.follow()'
            -- What was due while the server was down may have been cancelled since.
            WHEN current_at < pg_postmaster_start_time()
             AND now() < pg_postmaster_start_time() + interval '30 seconds'
                THEN 'the mirrors are catching up with the source'
        END
        FROM attendrix_impl.source
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.source_obstacle IS
    'Why a companion''s workers may not go by its mirrors, or NULL.';

CREATE FUNCTION attendrix_impl.await_source() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := clock_timestamp();
BEGIN
    WHILE EXISTS (SELECT FROM attendrix_impl.source WHERE (current_at > since) IS NOT TRUE) LOOP
        IF clock_timestamp() > since + interval '30 seconds'
           OR current_setting('transaction_isolation') <> 'read committed'
        THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'the mirrors may lack the last edits at the source',
                HINT = 'Call this at READ COMMITTED, while attendrix.source is streaming.';
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_source IS
    'On a companion, waits until the mirrors hold all that was committed before this call.';

CREATE VIEW attendrix_impl.subscription AS
SELECT ours.oid,
       ours.subenabled AS is_enabled,
       count(member.srrelid) AS tables,
       count(*) FILTER (WHERE member.srsubstate = 'r') AS tables_copied,
       (SELECT apply_error_count FROM pg_catalog.pg_stat_subscription_stats WHERE subid = ours.oid)
           AS apply_errors,
       (SELECT sync_error_count FROM pg_catalog.pg_stat_subscription_stats WHERE subid = ours.oid)
           AS copy_errors
FROM pg_catalog.pg_subscription AS ours
JOIN pg_catalog.pg_database AS here ON here.oid = ours.subdbid
LEFT JOIN pg_catalog.pg_subscription_rel AS member ON member.srsubid = ours.oid
WHERE ours.subname = 'attendrix' AND here.datname = current_database()
GROUP BY ours.oid, ours.subenabled;
COMMENT ON VIEW attendrix_impl.subscription IS
    'Our subscription. One that came from a dump is disabled, and has no tables.';

CREATE VIEW attendrix.source AS
SELECT CASE
           WHEN is_disowned THEN 'disowned'
           WHEN coalesce(ours.tables, 0) = 0 OR NOT (ours.is_enabled OR needs_slot) THEN 'stopped'
           WHEN heard_at < clock_timestamp() - interval '5 seconds'
                           - 3 * current_setting('attendrix.poll_interval')::interval
               THEN 'unreachable'
           -- is_copying(), for a reader who has no rights in our schema.
           WHEN EXISTS (SELECT FROM pg_catalog.pg_views
                        WHERE schemaname = 'attendrix_impl' AND viewname = 'copy_under_way')
               THEN 'copying'
           WHEN slot_state -> 'is_active' = 'true' THEN 'streaming'
           ELSE 'stalled'
       END AS state,
       (slot_state ->> 'lag_bytes')::bigint AS lag_bytes,
       extract(epoch FROM clock_timestamp() - current_at)::float8 AS lag_seconds,
       (slot_state ->> 'retained_bytes')::bigint AS retained_bytes,
       (slot_state ->> 'limit_bytes')::bigint AS retained_limit_bytes,
       (SELECT count(*) FROM attendrix_impl.source_write) AS writes_waiting,
       current_at,
       heard_at,
       slot,
       ours.tables_copied,
       ARRAY(
           SELECT format('%I.%I(%s)', schema_name, table_name, (
               SELECT string_agg(quote_ident(name), ', ') FROM unnest(columns) AS name))
           FROM attendrix_impl.mirror WHERE schema_name <> 'attendrix_source' ORDER BY 1
       ) AS tables
FROM attendrix_impl.source
LEFT JOIN attendrix_impl.subscription AS ours ON true;
COMMENT ON VIEW attendrix.source IS
    'On a companion, one row: copying, streaming, stalled, unreachable, stopped or disowned; the '
    'lag, the WAL that the source retains for us, and the writes that wait. The mirrors hold all '
    'that was committed before current_at.';
