-- Whether this database follows another, and how that is going.

CREATE FUNCTION attendrix_impl.is_following() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM attendrix_impl.source);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_following IS 'Whether this database is a companion.';

CREATE FUNCTION attendrix_impl.is_copying() RETURNS boolean
STABLE RETURN EXISTS (SELECT FROM attendrix_impl.source WHERE is_copying);
COMMENT ON FUNCTION attendrix_impl.is_copying IS
    'Whether the mirrors are not to be believed, because their first copy has not ended.';

CREATE FUNCTION attendrix_impl.place() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'place_wrapper';
COMMENT ON FUNCTION attendrix_impl.place IS
    'This server''s host, port and system identifier, which tell it from a restored copy.';

CREATE FUNCTION attendrix_impl.source_blocker() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN is_disowned OR lease_holder IS NOT NULL
                THEN 'another companion has the source; see doctor()'
            WHEN is_copying THEN 'the app''s tables are being copied from the source'
            -- As after a restore, whose mirrors are as old as the backup.
            WHEN place IS DISTINCT FROM attendrix_impl.place()
                THEN 'this server has yet to reach the source; see doctor()'
            -- What was due while the server was down may have been cancelled since.
            WHEN (news_at >= pg_postmaster_start_time()) IS NOT TRUE
             AND (now() < pg_postmaster_start_time() + interval '30 seconds' OR news_at IS NULL)
                THEN 'the mirrors are catching up with the source'
        END
        FROM attendrix_impl.source
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.source_blocker IS
    'Why a companion''s workers may not go by its mirrors, or NULL.';

CREATE FUNCTION attendrix_impl.lock_follow(id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix_impl.source WHERE follow_id = id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state
        USING MESSAGE = 'follow() or unfollow() has been run';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_follow IS
    'Keeps follow() and unfollow() waiting, or fails if one has run since the worker began its '
    'step.';

CREATE FUNCTION attendrix_impl.ask_for_look(with_slow boolean) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ask_for_look_wrapper';
COMMENT ON FUNCTION attendrix_impl.ask_for_look IS
    'Has the source worker bring the mirrors up to date now, whatever its pace.';

CREATE VIEW attendrix.mirrors AS
SELECT format('%I.%I', schema_name, table_name) AS name,
       is_slow,
       nullif(coalesce(stopped_at, CASE WHEN is_slow THEN slow_at ELSE news_at END), '-infinity')
           AS current_at,
       verified_at,
       fault
FROM attendrix_impl.mirror, attendrix_impl.source;
COMMENT ON VIEW attendrix.mirrors IS
    'On a companion, each mirror. It holds all that was committed before current_at, and all its '
    'contents were compared after verified_at. A slow one is looked at less often, since no news '
    'depends on it. One with a fault waits.';

CREATE FUNCTION attendrix_impl.await_source() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := clock_timestamp();
BEGIN
    PERFORM attendrix_impl.ask_for_look(with_slow => false) FROM attendrix_impl.source;
    WHILE EXISTS (
        SELECT FROM attendrix.mirrors
        WHERE NOT is_slow AND fault IS NULL AND (current_at > since) IS NOT TRUE)
    LOOP
        IF clock_timestamp() > since + interval '30 seconds'
           OR current_setting('transaction_isolation') <> 'read committed'
        THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'the mirrors may lack the last edits at the source',
                HINT = 'Call this at READ COMMITTED, while attendrix.source is streaming.';
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_source IS
    'On a companion, waits until the mirrors that news depends on hold all that was committed '
    'before this call, but for any that has a fault.';

CREATE VIEW attendrix_impl.source_job AS
SELECT * FROM attendrix_impl.job
WHERE kind = ANY (ARRAY(SELECT kind FROM attendrix_impl.job_kinds() WHERE is_write))
  AND EXISTS (SELECT FROM attendrix_impl.source);
COMMENT ON VIEW attendrix_impl.source_job IS 'The jobs that wait for the source worker.';

CREATE VIEW attendrix.source AS
SELECT CASE
           WHEN is_disowned OR lease_holder IS NOT NULL THEN 'disowned'
           WHEN place IS NULL AND NOT is_copying THEN 'stopped'
           WHEN is_silent AND trouble IS NOT NULL THEN 'unreachable'
           WHEN is_copying THEN 'copying'
           WHEN is_silent OR tables_stopped > 0 OR (lag < interval '1 minute' + polls) IS NOT TRUE
               THEN 'stalled'
           ELSE 'streaming'
       END AS state,
       verified_at,
       extract(epoch FROM lag)::float8 AS lag_seconds,
       tables_stopped,
       writable_parts <> '{}' AS may_write,
       (SELECT count(*) FROM attendrix_impl.source_job) AS writes_waiting,
       current_at,
       heard_at,
       (SELECT answer #>> '{server,role}' FROM attendrix_impl.survey) AS login,
       (SELECT count(*) FROM attendrix_impl.mirror WHERE is_copied) AS tables_copied,
       ARRAY(
           SELECT format('%I.%I(%s)', schema_name, table_name,
                         string_agg(quote_ident(attname), ', ' ORDER BY attname))
           FROM attendrix_impl.mirror
           JOIN pg_catalog.pg_namespace AS schema ON nspname = schema_name
           JOIN pg_catalog.pg_class AS class ON relnamespace = schema.oid AND relname = table_name
           JOIN pg_catalog.pg_attribute ON attrelid = class.oid AND attnum > 0 AND NOT attisdropped
           GROUP BY schema_name, table_name
           ORDER BY 1
       ) AS tables
FROM attendrix_impl.source
CROSS JOIN (
    SELECT nullif(min(coalesce(verified_at, '-infinity')), '-infinity') AS verified_at,
           nullif(min(coalesce(current_at, '-infinity')), '-infinity') AS current_at,
           clock_timestamp() - nullif(
               min(coalesce(current_at, '-infinity')) FILTER (WHERE NOT is_slow),
               '-infinity') AS lag,
           count(fault) AS tables_stopped,
           3 * current_setting('attendrix.poll_interval')::interval AS polls
    FROM attendrix.mirrors
) AS mirrors
CROSS JOIN LATERAL (SELECT heard_at < clock_timestamp() - polls - interval '5 seconds')
    AS contact (is_silent);
COMMENT ON VIEW attendrix.source IS
    'On a companion, one row: copying, streaming, stalled, unreachable, stopped or disowned. '
    'may_write says that the login has our outbox. '
    'current_at and verified_at are the oldest of the mirrors''. lag_seconds is that of the '
    'mirrors that news depends on.';
