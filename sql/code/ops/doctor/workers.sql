-- doctor()'s checks of the three workers.

CREATE FUNCTION attendrix_impl.await_first_start() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := (
        SELECT max(expected_since) + interval '5 seconds' FROM attendrix_impl.tick
    );
BEGIN
    WHILE clock_timestamp() < deadline
      AND (SELECT bool_or(pid IS NOT NULL) AND bool_or(pid IS NULL) FROM attendrix.workers)
    LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.await_first_start IS
    'Straight after the first setup(), waits a little for the workers that are still starting.';

CREATE FUNCTION attendrix_impl.stopped_worker_finding(title text) RETURNS attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    configuration_limit_exceeded CONSTANT text := '53400';
    more_slots text := format(
        'Raise max_worker_processes (now %s) and restart the server: attendrix needs four.',
        current_setting('max_worker_processes'));
    launcher record;
BEGIN
    SELECT * INTO launcher
    FROM jsonb_to_recordset(attendrix_impl.worker_status() -> 'workers') AS process (
        name text, pid integer, waiting_for text, waiting_sqlstate text
    )
    WHERE process.name = 'launcher';
    IF launcher.pid IS NULL THEN
        RETURN attendrix_impl.error(title,
            'neither it nor the launcher is running, as when no worker slot was free at the start',
            more_slots);
    END IF;
    RETURN attendrix_impl.error(title,
        concat_ws(': ', 'it is not running', launcher.waiting_for),
        CASE
            WHEN launcher.waiting_sqlstate = configuration_limit_exceeded THEN more_slots
            ELSE 'Fix the findings above; the launcher then starts it within 10 seconds. The '
                 'server log says why it ended.'
        END);
END $$;
COMMENT ON FUNCTION attendrix_impl.stopped_worker_finding IS
    'Why the launcher has not started a worker.';

CREATE FUNCTION attendrix_impl.longest_silence(worker text) RETURNS interval
STABLE RETURN attendrix_impl.setting('poll_interval')
    + 2 * attendrix_impl.setting('statement_timeout')
    + interval '5 seconds'
    -- A summary generator keeps the job worker from reporting for as long as it runs.
    + CASE worker WHEN 'job' THEN attendrix_impl.setting('summary_timeout') ELSE '0' END;
COMMENT ON FUNCTION attendrix_impl.longest_silence IS
    'How long a healthy worker may go without a heartbeat.';

CREATE FUNCTION attendrix_impl.is_google_unused() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(current_setting('attendrix.google_redirect_uri'), '') = ''
           AND NOT EXISTS (SELECT FROM attendrix_impl.connection);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_google_unused IS
    'Whether nobody has connected a Google calendar, or can. Its worker then delays nothing.';

CREATE FUNCTION attendrix_impl.check_25_workers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker record;
    title text;
BEGIN
    PERFORM attendrix_impl.await_first_start();
    FOR worker IN
        SELECT process.*,
               -- A worker whose queue is paused may be held by something else as well.
               ours.paused_at IS NOT NULL
               AND attendrix_impl.queue_exists(known.name)
               AND attendrix_impl.is_attached()
               AND process.waiting_for = attendrix_impl.blocker(known.name) AS is_only_paused
        FROM attendrix_impl.known_queue AS known
        JOIN attendrix.workers AS process ON process.name = known.worker
        LEFT JOIN attendrix_impl.queue AS ours ON ours.name = known.name
        ORDER BY known.name
    LOOP
        title := worker.name || ' worker';
        IF attendrix_impl.worker_status() -> 'preloaded' = 'false' THEN
            RETURN NEXT attendrix_impl.error(title,
                'it is not running',
                'Add attendrix_ext to shared_preload_libraries, and restart the server.');
        ELSIF pg_is_in_recovery() THEN
            RETURN NEXT attendrix_impl.warning(title,
                'it does not run on a standby',
                'Examine the primary.');
        ELSIF worker.pid IS NULL THEN
            RETURN NEXT attendrix_impl.stopped_worker_finding(title);
        ELSIF worker.heartbeat < clock_timestamp() - attendrix_impl.longest_silence(worker.name)
        THEN
            RETURN NEXT attendrix_impl.error(title,
                format('it has not reported since %s', date_trunc('second', worker.heartbeat)),
                format('pg_stat_activity shows what it waits for, such as a synchronous standby. '
                       'SELECT pg_terminate_backend(%s) restarts it, and loses nothing.',
                       worker.pid));
        ELSIF worker.is_only_paused THEN
            RETURN NEXT attendrix_impl.ok(title, 'running, and its queue is paused');
        ELSIF worker.waiting_for = attendrix_impl.source_blocker() THEN
            RETURN NEXT attendrix_impl.ok(title, 'running, and waiting for the source');
        ELSIF worker.state = 'waiting' AND worker.name = 'calendar'
              AND attendrix_impl.is_google_unused()
        THEN
            RETURN NEXT attendrix_impl.ok(title, 'running, and Google is not set up');
        ELSIF worker.state = 'waiting' THEN
            RETURN NEXT attendrix_impl.warning(title,
                'it is waiting: ' || worker.waiting_for,
                'Fix that. The worker then goes on by itself, and no attempt is spent meanwhile.');
        ELSE
            RETURN NEXT attendrix_impl.ok(title,
                format('running, with %s in flight', worker.in_flight));
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_25_workers IS 'Whether each worker runs and reports.';
