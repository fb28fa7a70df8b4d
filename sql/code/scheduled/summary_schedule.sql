-- When summaries are made: a cron expression for each period type, on each organisation's clocks.

CREATE VIEW attendrix_impl.active_summary_cron AS
SELECT period_type,
       coalesce(own.cron_expression, stock.cron_expression) AS cron_expression,
       coalesce(own.set_at, '-infinity') AS set_at
FROM (
    VALUES ('half_year', '0 0 1 1,7 *'), ('quarterly', '0 0 1 1,4,7,10 *')
) AS stock (period_type, cron_expression)
FULL JOIN attendrix_impl.summary_cron AS own USING (period_type);
COMMENT ON VIEW attendrix_impl.active_summary_cron IS
    'The expression in force for each period type. Semesters have none until one is set.';

CREATE FUNCTION attendrix_impl.runs_of(
    organisation text, period_type text, cron_expression text, time_zone text, at timestamptz,
    upcoming integer
) RETURNS TABLE (period_key text, due_at timestamptz)
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF period_type = 'semester' THEN
        RETURN QUERY
        SELECT semester.period_key, run.due_at
        FROM attendrix_impl.semesters(organisation, time_zone) AS semester
        CROSS JOIN attendrix_impl.first_run(
            cron_expression, semester.period_end, time_zone) AS run (due_at)
        WHERE run.due_at > at - interval '2 years' AND (run.due_at <= at OR upcoming > 0);
    ELSE
        RETURN QUERY SELECT * FROM attendrix_impl.scheduled_runs(
            period_type, cron_expression, time_zone, at, upcoming);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.runs_of IS
    'An organisation''s runs that fell due in the two years up to an instant, and upcoming ones.';

CREATE FUNCTION attendrix_impl.set_summary_cron(kind text, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked text := attendrix_impl.checked_cron(expression);
BEGIN
    PERFORM attendrix_impl.require('cron_expression', checked IS NOT NULL);
    INSERT INTO attendrix_impl.summary_cron (period_type, cron_expression)
    SELECT kind, checked
    -- Repeating the call must not forget a run that is waiting to be caught up.
    WHERE NOT EXISTS (
        SELECT FROM attendrix_impl.active_summary_cron AS active
        WHERE active.period_type = kind AND active.cron_expression = checked
    )
    ON CONFLICT (period_type) DO UPDATE
    SET cron_expression = excluded.cron_expression, set_at = excluded.set_at;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_summary_cron IS
    'Checks and stores a period type''s expression.';

CREATE FUNCTION attendrix.schedule_half_year_run(cron_expression text DEFAULT '0 0 1 1,7 *')
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('half_year', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_half_year_run IS
    'Sets when the half-year just ended is summarised, on each organisation''s own clocks.';

CREATE FUNCTION attendrix.schedule_quarterly_run(cron_expression text DEFAULT '0 0 1 1,4,7,10 *')
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN attendrix_impl.set_summary_cron('quarterly', cron_expression);
COMMENT ON FUNCTION attendrix.schedule_quarterly_run IS
    'Sets when the quarter just ended is summarised, on each organisation''s own clocks.';

CREATE FUNCTION attendrix.schedule_semester_run(cron_expression text DEFAULT '0 0 * * *')
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cron_expression IS NULL THEN
        DELETE FROM attendrix_impl.summary_cron WHERE period_type = 'semester';
    ELSE
        PERFORM attendrix_impl.set_summary_cron('semester', cron_expression);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix.schedule_semester_run IS
    'Has each semester summarised at the first such time after its last day, on each '
    'organisation''s own clocks. NULL stops that.';

CREATE FUNCTION attendrix_impl.upcoming_summaries()
RETURNS TABLE (
    organisation_id text, period_type text, period_key text, enabled boolean, cron_expression text,
    time_zone text, runs_at timestamptz, runs_at_local timestamp, runs_at_utc timestamp
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.organisations') IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT organisation.organisation_id,
           schedule.period_type,
           run.period_key,
           (organisation.enabled_since <= run.due_at) IS TRUE,
           schedule.cron_expression,
           organisation.time_zone,
           run.due_at,
           attendrix_impl.local_clock(run.due_at, organisation.time_zone)::timestamp,
           run.due_at AT TIME ZONE 'UTC'
    FROM attendrix_impl.organisations() AS organisation
    CROSS JOIN attendrix_impl.active_summary_cron AS schedule
    CROSS JOIN LATERAL (
        SELECT *
        FROM attendrix_impl.runs_of(
            organisation.organisation_id, schedule.period_type, schedule.cron_expression,
            organisation.time_zone, now(), upcoming => 1
        ) AS coming
        WHERE coming.due_at > now()
        ORDER BY coming.due_at
        LIMIT 1
    ) AS run
    ORDER BY organisation.organisation_id, schedule.period_type;
END $$;
COMMENT ON FUNCTION attendrix_impl.upcoming_summaries IS
    'The rows of attendrix.summary_schedule; a view of ours cannot name the adapter.';

CREATE VIEW attendrix.summary_schedule AS SELECT * FROM attendrix_impl.upcoming_summaries();
COMMENT ON VIEW attendrix.summary_schedule IS
    'Each organisation''s next run of each period type, in local time and UTC.';
