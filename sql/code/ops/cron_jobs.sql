-- The ticks as jobs of pg_cron. A schedule or a command that a team has changed stays theirs.

CREATE VIEW attendrix_impl.wanted_cron_job AS
SELECT job_name, schedule,
       -- At SERIALIZABLE, a tick's reads could make a transaction of the app's fail.
       format('SET TRANSACTION ISOLATION LEVEL READ COMMITTED; %s WHERE NOT %s',
              command, 'attendrix_impl.is_restoring()') AS command
FROM attendrix_impl.tick;
COMMENT ON VIEW attendrix_impl.wanted_cron_job IS 'The stock pg_cron job of each tick.';

CREATE FUNCTION attendrix_impl.install_cron() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_cron;
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'attendrix cannot use pg_cron in this database: %', SQLERRM
    USING HINT =
        'Preload pg_cron with cron.database_name set to this database, or have another scheduler '
        'run: ' || (
            SELECT string_agg(format('%s (%s)', command, schedule), '; ' ORDER BY job_name)
            FROM attendrix_impl.tick
        );
    RETURN false;
END $$;
COMMENT ON FUNCTION attendrix_impl.install_cron IS
    'Creates the pg_cron extension if it is absent. False, with a warning, if it cannot.';

CREATE FUNCTION attendrix_impl.remove_cron_jobs(job_names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('cron.job') IS NOT NULL THEN
        DELETE FROM cron.job_run_details
        WHERE jobid IN (SELECT jobid FROM cron.job WHERE jobname::text = ANY (job_names));
        PERFORM cron.unschedule(jobid) FROM cron.job WHERE jobname::text = ANY (job_names);
    END IF;
    DELETE FROM attendrix_impl.cron_job WHERE job_name = ANY (job_names);
END $$;
COMMENT ON FUNCTION attendrix_impl.remove_cron_jobs IS 'Removes pg_cron jobs and their history.';

CREATE FUNCTION attendrix_impl.renew_cron_jobs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cron.alter_job(job.jobid, schedule => wanted.schedule)
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN attendrix_impl.cron_job AS given USING (job_name)
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE job.schedule = given.schedule AND job.schedule <> wanted.schedule;

    PERFORM cron.alter_job(job.jobid, command => wanted.command)
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN attendrix_impl.cron_job AS given USING (job_name)
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE job.command = given.command AND job.command <> wanted.command;
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_cron_jobs IS
    'Updates each schedule and each command that is still what setup() last gave the job.';

CREATE FUNCTION attendrix_impl.record_cron_jobs() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.cron_job (job_name, schedule, command)
    SELECT job_name, schedule, command FROM attendrix_impl.wanted_cron_job
    ON CONFLICT (job_name) DO NOTHING;

    UPDATE attendrix_impl.cron_job AS given
    SET schedule = CASE job.schedule WHEN wanted.schedule THEN job.schedule ELSE given.schedule END,
        command = CASE job.command WHEN wanted.command THEN job.command ELSE given.command END
    FROM attendrix_impl.wanted_cron_job AS wanted
    JOIN cron.job ON job.jobname::text = wanted.job_name
    WHERE given.job_name = wanted.job_name;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_cron_jobs IS
    'Notes each schedule and each command that is now the stock one.';

CREATE FUNCTION attendrix_impl.schedule_ticks() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    UPDATE attendrix_impl.tick SET expected_since = now() WHERE expected_since IS NULL;
    IF NOT attendrix_impl.install_cron() THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.remove_cron_jobs(ARRAY(
        SELECT job_name FROM attendrix_impl.cron_job
        EXCEPT
        SELECT job_name FROM attendrix_impl.tick
    ));
    PERFORM attendrix_impl.renew_cron_jobs();
    PERFORM cron.schedule(wanted.job_name, wanted.schedule, wanted.command)
    FROM attendrix_impl.wanted_cron_job AS wanted
    WHERE NOT EXISTS (SELECT FROM cron.job WHERE job.jobname::text = wanted.job_name);
    PERFORM attendrix_impl.record_cron_jobs();
END $$;
COMMENT ON FUNCTION attendrix_impl.schedule_ticks IS
    'Creates pg_cron and brings our jobs up to date, or warns that it cannot.';

CREATE FUNCTION attendrix_impl.unschedule_ticks() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM attendrix_impl.remove_cron_jobs(ARRAY(
        SELECT job_name FROM attendrix_impl.cron_job
        UNION
        SELECT job_name FROM attendrix_impl.tick
    ));
    UPDATE attendrix_impl.tick SET expected_since = NULL, ran_at = NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.unschedule_ticks IS
    'Removes our jobs from pg_cron, and stops expecting the ticks.';
