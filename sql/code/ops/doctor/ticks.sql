-- doctor()'s checks of the ticks, and of pg_cron or whatever else calls them.

CREATE FUNCTION attendrix_impl.cron_fault(
    tick attendrix.ticks, OUT fault text, OUT fix text, OUT has_failed boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_active boolean := (
        SELECT bool_or(job.active) FROM cron.job WHERE job.jobname::text = tick.job_name
    );
    failure text := (
        SELECT CASE WHEN run.status = 'failed' THEN split_part(run.return_message, E'\n', 1) END
        FROM cron.job_run_details AS run
        JOIN cron.job USING (jobid)
        WHERE job.jobname::text = tick.job_name
          AND run.end_time > coalesce(tick.ran_at, '-infinity')
        ORDER BY run.runid DESC
        LIMIT 1
    );
BEGIN
    has_failed := failure IS NOT NULL;
    IF is_active IS NULL THEN
        fault := 'pg_cron has no job for it';
        fix := 'Run SELECT attendrix.setup().';
    ELSIF NOT is_active THEN
        fault := 'its pg_cron job is inactive';
        fix := format(
            'Run SELECT cron.alter_job(jobid, active => true) FROM cron.job WHERE jobname = %L.',
            tick.job_name);
    ELSIF has_failed THEN
        fault := 'its last run failed: ' || failure;
        fix := format(
            'Run %s by hand. If that works, pg_cron cannot start it: set '
            'cron.use_background_workers = on, or let it in through pg_hba.conf.',
            tick.command);
    ELSE
        fix := 'See cron.job_run_details, and whether pg_stat_activity shows the pg_cron launcher '
                'or an earlier run that hangs.';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.cron_fault IS
    'What is wrong with a tick''s pg_cron job, if anything is, and what to do if the tick is late.';

CREATE FUNCTION attendrix_impl.tick_finding(tick attendrix.ticks, runs_cron boolean)
RETURNS attendrix_impl.finding
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    title text := 'tick ' || substr(tick.job_name, length('attendrix_') + 1);
    last_run text := coalesce(
        'it last ran at ' || date_trunc('second', tick.ran_at), 'it has not run yet');
    fault text;
    fix text;
    has_failed boolean := false;
BEGIN
    IF runs_cron THEN
        SELECT trouble.fault, trouble.fix, trouble.has_failed INTO fault, fix, has_failed
        FROM attendrix_impl.cron_fault(tick) AS trouble;
    ELSE
        fix := format('Have a scheduler run %s on the schedule %s.', tick.command, tick.schedule);
    END IF;

    IF tick.late THEN
        RETURN attendrix_impl.error(title,
            concat_ws('; ', 'it is late: ' || last_run, fault),
            fix);
    ELSIF fault IS NULL THEN
        RETURN attendrix_impl.ok(title, last_run);
    ELSIF NOT has_failed AND tick.ran_at IS NOT NULL THEN
        -- Another scheduler has taken it over.
        RETURN attendrix_impl.ok(title, last_run || '; ' || fault);
    END IF;
    RETURN attendrix_impl.warning(title, fault, fix);
END $$;
COMMENT ON FUNCTION attendrix_impl.tick_finding IS 'Whether something calls this tick on time.';

CREATE FUNCTION attendrix_impl.check_40_ticks() RETURNS SETOF attendrix_impl.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_cron boolean := to_regclass('cron.job') IS NOT NULL;
    runs_cron boolean := has_cron AND EXISTS (
        SELECT FROM pg_settings WHERE name = 'cron.database_name' AND setting = current_database()
    );
    tick attendrix.ticks;
BEGIN
    IF runs_cron THEN
        RETURN NEXT attendrix_impl.ok('pg_cron',
            (SELECT extversion FROM pg_extension WHERE extname = 'pg_cron'));
    ELSIF (SELECT bool_and(ran_at IS NOT NULL AND NOT late) FROM attendrix.ticks) THEN
        RETURN NEXT attendrix_impl.ok('pg_cron', 'another scheduler runs the ticks');
    ELSE
        RETURN NEXT attendrix_impl.warning('pg_cron',
            CASE
                WHEN has_cron THEN 'pg_cron does not run for this database'
                ELSE 'pg_cron is missing from this database'
            END,
            format('Preload pg_cron with cron.database_name = %L and run SELECT attendrix.setup(), '
                   'or have another scheduler run what attendrix.ticks lists.',
                   current_database()));
    END IF;

    FOR tick IN SELECT * FROM attendrix.ticks ORDER BY job_name LOOP
        RETURN NEXT attendrix_impl.tick_finding(tick, runs_cron);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.check_40_ticks IS 'Whether something calls each tick on time.';
