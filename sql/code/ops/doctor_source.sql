-- doctor()'s look at a companion's source. On one server it says nothing.

CREATE FUNCTION attendrix_impl.stream_finding() RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seen attendrix.source := (SELECT source FROM attendrix.source);
    ours record;
    trouble text := (SELECT trouble FROM attendrix.providers WHERE provider = 'source');
    worker record;
BEGIN
    SELECT * INTO ours FROM attendrix_impl.subscription;
    SELECT * INTO worker FROM attendrix.workers WHERE name = 'source';
    RETURN CASE
        WHEN seen.state = 'disowned' THEN attendrix_impl.broken('source',
            'its publication is gone, or another companion has taken it, so nothing is sent',
            'Run attendrix.follow() to take it back, or attendrix.unfollow().')
        WHEN seen.state = 'stopped' THEN attendrix_impl.broken('source',
            'the subscription is disabled or gone, as after a restore, so nothing is sent',
            'Run attendrix.follow() again.')
        WHEN worker.waiting_for IS NOT NULL THEN attendrix_impl.broken('source',
            'the source worker is waiting: ' || worker.waiting_for,
            'Mend that. The worker then goes on by itself.')
        WHEN seen.state = 'unreachable' THEN attendrix_impl.broken('source',
            format('it has not answered since %s: %s', date_trunc('second', seen.heard_at),
                   coalesce(trouble, CASE WHEN worker.pid IS NULL
                                          THEN 'the source worker is not running'
                                          ELSE 'a question is under way' END)),
            'Writes wait, and pushes go by the timetable as last seen. After a new password or '
            'address, run attendrix.follow() again. A new slot waits for open transactions there.')
        WHEN seen.state = 'copying' THEN attendrix_impl.doubtful('source',
            format('%s of %s tables are copied, after %s errors; nothing is sent until all are',
                   ours.tables_copied, ours.tables, coalesce(ours.copy_errors, 0)),
            'If that stays so, the server log says why.')
        WHEN seen.state = 'stalled' THEN attendrix_impl.broken('source',
            'it answers, but the subscription is not connected, so no change arrives',
            'It connects again within seconds. If not, the server log says why.')
        WHEN seen.lag_seconds > 60 THEN attendrix_impl.doubtful('source',
            format('the mirrors are %s seconds and %s behind', round(seen.lag_seconds),
                   pg_size_pretty(seen.lag_bytes)),
            'A large transaction arrives only when it ends. If the lag grows, look for a session '
            'that holds a lock on a mirror.')
        ELSE attendrix_impl.fine('source', format(
            'streaming, %s seconds and %s behind', round(coalesce(seen.lag_seconds, 0)),
            pg_size_pretty(seen.lag_bytes)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.stream_finding IS 'Whether changes arrive from the source.';

CREATE FUNCTION attendrix_impl.examine_source() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest jsonb := (SELECT survey FROM attendrix_impl.source);
    seen attendrix.source := (SELECT source FROM attendrix.source);
    retained text := format('the source retains %s of WAL for us',
                            pg_size_pretty(seen.retained_bytes));
BEGIN
    IF NOT attendrix_impl.is_following() THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT (attendrix_impl.broken('source tables', fault,
        'Undo that, or run attendrix.follow() again, which copies afresh. If a column that we read '
        'has gone for good, detach(), replace its view and name the new one in "tables".')).*
    FROM attendrix_impl.drift(latest)
    UNION ALL
    SELECT (attendrix_impl.broken('source tables', fault, mend)).*
    FROM attendrix_impl.table_refusals(latest)
    UNION ALL
    SELECT (attendrix_impl.doubtful('source tables',
        format('%I.%I has %s, which we would read, but do not mirror', schema_name, table_name,
               coalesce(array_to_string(unread, ', '), '')),
        'Run attendrix.follow() again, which copies afresh.')).*
    FROM attendrix_impl.surveyed(latest) AS surveyed
    LEFT JOIN attendrix_impl.mirror USING (schema_name, table_name)
    CROSS JOIN LATERAL (
        SELECT ARRAY(SELECT unnest(surveyed.columns) EXCEPT SELECT unnest(mirror.columns))
    ) AS new (unread)
    WHERE is_stock AND unread <> '{}' AND mirror.is_whole IS NOT TRUE;

    RETURN NEXT attendrix_impl.stream_finding();
    IF seen.retained_bytes > coalesce(seen.retained_limit_bytes / 2, 1024 ^ 3) THEN
        RETURN NEXT attendrix_impl.doubtful('retained WAL', retained,
            'Get the stream going, or end a long transaction there. Past max_slot_wal_keep_size '
            'the slot is lost, and the source is copied afresh.');
    ELSIF seen.retained_bytes IS NOT NULL AND seen.retained_limit_bytes IS NULL THEN
        RETURN NEXT attendrix_impl.doubtful('retained WAL',
            retained || ', and would fill its disk for a companion that stayed away',
            'Set max_slot_wal_keep_size at the source.');
    ELSIF seen.retained_bytes IS NOT NULL THEN
        RETURN NEXT attendrix_impl.fine('retained WAL',
            retained || ', of at most ' || pg_size_pretty(seen.retained_limit_bytes));
    END IF;

    RETURN QUERY
    SELECT (attendrix_impl.doubtful('writes to the source',
        format('%s of %s that wait were refused: %s', count(*), seen.writes_waiting,
               min(last_error)),
        'Mend the app''s table. They are tried again every minute.')).*
    FROM attendrix_impl.source_write WHERE last_error IS NOT NULL HAVING count(*) > 0
    UNION ALL
    SELECT (attendrix_impl.doubtful('calls from the source',
        format('%s were refused in the last week, the last for %s', count(*),
               (array_agg(refusal ORDER BY taken_at DESC))[1]),
        'Mend the app''s call, and make it again.')).*
    FROM attendrix_impl.source_call WHERE refusal IS NOT NULL HAVING count(*) > 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_source IS
    'The source''s tables, the stream, the WAL that we cost it, and what it or we refused.';
