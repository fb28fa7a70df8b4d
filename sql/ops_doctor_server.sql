-- doctor()'s look at the server: the library, the workers, their queues and the ticks.

CREATE FUNCTION attendrix_impl.examine_library() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    library jsonb := attendrix_impl.worker_status();
    installed text := (SELECT extversion FROM pg_extension WHERE extname = 'attendrix');
    served text := current_setting('attendrix.database');
BEGIN
    RETURN NEXT CASE WHEN library -> 'preloaded' = 'true' THEN attendrix_impl.fine('preload', 'attendrix_ext is preloaded')
        ELSE attendrix_impl.broken('preload', 'attendrix_ext is not preloaded, so no worker runs', 'Add attendrix_ext to shared_preload_libraries, and restart the server.') END;
    RETURN NEXT CASE WHEN library ->> 'version' = installed THEN attendrix_impl.fine('version', installed)
        ELSE attendrix_impl.broken('version', format('the library is version %s and the extension %s, so the workers wait', library ->> 'version', installed),
                                   'Restart the server so that it loads the installed library, then run ALTER EXTENSION attendrix UPDATE.') END;
    RETURN NEXT CASE WHEN served = current_database() THEN attendrix_impl.fine('database', format('the workers serve "%s"', served))
        ELSE attendrix_impl.broken('database', format('the workers serve "%s", and this is "%s"', served, current_database()),
                                   format('Set attendrix.database = %L, and restart the server.', current_database())) END;
    RETURN NEXT CASE WHEN NOT pg_is_in_recovery() THEN attendrix_impl.fine('primary', 'this server is a primary')
        ELSE attendrix_impl.doubtful('primary', 'this server is a standby, so no worker runs', 'The workers start by themselves when it is promoted.') END;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_library IS 'Whether the right library is preloaded for this database.';

CREATE FUNCTION attendrix_impl.examine_roles() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker record;
BEGIN
    SELECT oid, rolcanlogin, rolsuper INTO worker FROM pg_roles WHERE rolname = 'attendrix_worker';
    RETURN NEXT CASE
        WHEN NOT FOUND THEN attendrix_impl.broken('worker role', 'role attendrix_worker does not exist', 'Run SELECT attendrix.setup().')
        WHEN NOT worker.rolcanlogin AND current_setting('server_version_num')::integer < 170000
        THEN attendrix_impl.broken('worker role', 'attendrix_worker may not log in, which a worker needs before PostgreSQL 17', 'Run ALTER ROLE attendrix_worker LOGIN.')
        WHEN worker.rolsuper THEN attendrix_impl.doubtful('worker role', 'attendrix_worker is a superuser, which it need not be', 'Run ALTER ROLE attendrix_worker NOSUPERUSER.')
        WHEN NOT has_database_privilege(worker.oid, current_database(), 'CONNECT') OR EXISTS (
            SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p', 'v')
              AND (n.nspname IN ('attendrix', 'attendrix_impl', 'attendrix_app') OR (n.nspname = 'pgmq' AND c.relname IN (SELECT 'q_' || name FROM attendrix_impl.known_queue)))
              AND NOT (has_schema_privilege(worker.oid, n.oid, 'USAGE') AND has_table_privilege(worker.oid, c.oid, 'SELECT')))
        THEN attendrix_impl.broken('worker role', 'attendrix_worker lacks rights that it needs', 'Run SELECT attendrix.setup(), which grants them.')
        ELSE attendrix_impl.fine('worker role', 'attendrix_worker has its rights') END;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_roles IS 'Whether the workers'' role can connect and read.';

CREATE FUNCTION attendrix_impl.examine_workers() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    launcher attendrix.workers;
    more_slots text := format('Raise max_worker_processes (now %s) and restart the server: attendrix needs four.', current_setting('max_worker_processes'));
    patience interval := attendrix_impl.setting('poll_interval') + 2 * attendrix_impl.setting('statement_timeout') + '5 seconds';
    w record;
BEGIN
    -- Straight after the first setup(), the workers are still starting.
    WHILE clock_timestamp() < (SELECT max(expected_since) FROM attendrix_impl.tick) + interval '5 seconds'
          AND (SELECT bool_or(s.pid IS NOT NULL) AND bool_or(s.pid IS NULL) FROM attendrix.workers s) LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
    launcher := (SELECT s FROM attendrix.workers s WHERE s.name = 'launcher');
    FOR w IN SELECT *, k.worker || ' worker' AS title FROM attendrix_impl.known_queue k JOIN attendrix.workers s ON s.name = k.worker ORDER BY k.name LOOP
        RETURN NEXT CASE
            WHEN attendrix_impl.worker_status() -> 'preloaded' = 'false'
            THEN attendrix_impl.broken(w.title, 'it is not running', 'Add attendrix_ext to shared_preload_libraries, and restart the server.')
            WHEN pg_is_in_recovery() THEN attendrix_impl.doubtful(w.title, 'it does not run on a standby', 'Examine the primary.')
            WHEN w.pid IS NULL AND launcher.pid IS NULL
            THEN attendrix_impl.broken(w.title, 'neither it nor the launcher is running, as when no worker slot was free at the start', more_slots)
            WHEN w.pid IS NULL
            THEN attendrix_impl.broken(w.title, concat_ws(': ', 'it is not running', launcher.waiting_for), CASE
                WHEN launcher.waiting_for LIKE '%worker slot%' THEN more_slots
                ELSE 'Mend the findings above; the launcher then starts it within 10 seconds. The server log says why it ended.' END)
            -- A summary generator keeps the job worker from reporting for as long as it runs.
            WHEN w.heartbeat < clock_timestamp() - patience - CASE w.worker WHEN 'job' THEN attendrix_impl.setting('summary_timeout') ELSE '0' END
            THEN attendrix_impl.broken(w.title, format('it has not reported since %s', date_trunc('second', w.heartbeat)),
                format('pg_stat_activity shows what it waits for, such as a synchronous standby. SELECT pg_terminate_backend(%s) restarts it, and loses nothing.', w.pid))
            WHEN w.waiting_for = 'the queue is paused' THEN attendrix_impl.fine(w.title, 'running, and its queue is paused')
            WHEN w.waiting_for IS NOT NULL
            THEN attendrix_impl.doubtful(w.title, 'it is waiting: ' || w.waiting_for, 'Mend that. The worker then goes on by itself, and no attempt is spent meanwhile.')
            ELSE attendrix_impl.fine(w.title, format('running, with %s in flight', w.in_flight)) END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_workers IS 'Whether each worker runs and reports.';

CREATE FUNCTION attendrix_impl.examine_pgmq() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    version text := (SELECT extversion FROM pg_extension WHERE extname = 'pgmq');
BEGIN
    RETURN NEXT CASE
        WHEN version IS NULL AND NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pgmq')
        THEN attendrix_impl.broken('pgmq', 'PGMQ is not installed on this server', 'Install PGMQ 1.11 or later, and run SELECT attendrix.setup().')
        WHEN version IS NULL THEN attendrix_impl.broken('pgmq', 'the pgmq extension is missing from this database', 'Run SELECT attendrix.setup().')
        WHEN to_regprocedure('pgmq.set_vt(text, bigint, timestamptz)') IS NULL
        THEN attendrix_impl.broken('pgmq', format('PGMQ %s is too old', version), 'Install PGMQ 1.11 or later, and run ALTER EXTENSION pgmq UPDATE.')
        ELSE attendrix_impl.fine('pgmq', version) END;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_pgmq IS 'Whether a recent PGMQ is there.';

CREATE FUNCTION attendrix_impl.examine_queues() RETURNS SETOF attendrix_impl.finding
BEGIN ATOMIC
    SELECT f.* FROM attendrix.queues q, unnest(ARRAY[CASE
        WHEN q.state = 'missing' THEN attendrix_impl.broken(q.queue, 'the queue does not exist', 'Run SELECT attendrix.setup().')
        WHEN q.state = 'paused' THEN attendrix_impl.doubtful(q.queue, format('paused since %s, with %s due', date_trunc('second', q.paused_at), q.due),
                                                             format('Run SELECT attendrix.resume(%L).', q.queue))
        WHEN q.oldest_due_age > '5 minutes'
        THEN attendrix_impl.doubtful(q.queue, format('%s due, the oldest for %s', q.due, date_trunc('second', q.oldest_due_age)),
                                     'See attendrix.workers and attendrix.providers. A first sync of many students takes this long within Google''s quota.')
        ELSE attendrix_impl.fine(q.queue, format('%s due of %s', q.due, q.depth)) END]) f;
END;
COMMENT ON FUNCTION attendrix_impl.examine_queues IS 'Whether each queue exists and moves.';

CREATE FUNCTION attendrix_impl.examine_ticks() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_cron boolean := to_regclass('cron.job') IS NOT NULL;
    runs_cron boolean := has_cron AND EXISTS (SELECT FROM pg_settings WHERE name = 'cron.database_name' AND setting = current_database());
    t record;
    active boolean;
    failure text;
BEGIN
    RETURN NEXT CASE
        WHEN runs_cron THEN attendrix_impl.fine('pg_cron', (SELECT extversion FROM pg_extension WHERE extname = 'pg_cron'))
        WHEN (SELECT bool_and(ran_at IS NOT NULL AND NOT late) FROM attendrix.ticks) THEN attendrix_impl.fine('pg_cron', 'another scheduler runs the ticks')
        ELSE attendrix_impl.doubtful('pg_cron', CASE WHEN has_cron THEN 'pg_cron does not run for this database' ELSE 'pg_cron is missing from this database' END,
            format('Preload pg_cron with cron.database_name = %L and run SELECT attendrix.setup(), or have another scheduler run what attendrix.ticks lists.', current_database())) END;
    FOR t IN SELECT *, 'tick ' || substr(job_name, length('attendrix_') + 1) AS title, coalesce('it last ran at ' || date_trunc('second', ran_at), 'it has not run yet') AS last
             FROM attendrix.ticks ORDER BY job_name LOOP
        IF runs_cron THEN
            active := (SELECT bool_or(j.active) FROM cron.job j WHERE j.jobname::text = t.job_name);
            failure := (SELECT CASE WHEN r.status = 'failed' THEN split_part(r.return_message, E'\n', 1) END
                        FROM cron.job_run_details r JOIN cron.job j USING (jobid)
                        WHERE j.jobname::text = t.job_name AND r.end_time > coalesce(t.ran_at, '-infinity') ORDER BY r.runid DESC LIMIT 1);
        END IF;
        RETURN NEXT (SELECT CASE
            WHEN fault IS NULL AND NOT t.late THEN attendrix_impl.fine(t.title, t.last)
            WHEN t.late THEN attendrix_impl.broken(t.title, concat_ws('; ', 'it is late: ' || t.last, fault), mend)
            -- Another scheduler has taken it over.
            WHEN failure IS NULL AND t.ran_at IS NOT NULL THEN attendrix_impl.fine(t.title, t.last || '; ' || fault)
            ELSE attendrix_impl.doubtful(t.title, fault, mend) END
        FROM (VALUES
            (1, NOT runs_cron, NULL, format('Have a scheduler run %s on the schedule %s.', t.command, t.schedule)),
            (2, active IS NULL, 'pg_cron has no job for it', 'Run SELECT attendrix.setup().'),
            (3, NOT active, 'its pg_cron job is inactive', format('Run SELECT cron.alter_job(jobid, active => true) FROM cron.job WHERE jobname = %L.', t.job_name)),
            (4, failure IS NOT NULL, 'its last run failed: ' || failure,
             format('Run %s by hand. If that works, pg_cron cannot start it: set cron.use_background_workers = on, or let it in through pg_hba.conf.', t.command)),
            (5, true, NULL, 'See cron.job_run_details, and whether pg_stat_activity shows the pg_cron launcher or an earlier run that hangs.')
        ) cause (rank, applies, fault, mend) WHERE applies ORDER BY rank LIMIT 1);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.examine_ticks IS 'Whether something calls each tick on time.';
