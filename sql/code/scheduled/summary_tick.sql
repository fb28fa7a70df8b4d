-- The tick that queues the runs which have fallen due.

CREATE FUNCTION attendrix_impl.due_summaries(due_by timestamptz)
RETURNS TABLE (
    organisation_id text, period_type text, period_key text, time_zone text, due_at timestamptz,
    enabled boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH organisation AS MATERIALIZED (
        SELECT * FROM attendrix_impl.organisations()
    ), alike AS MATERIALIZED (
        -- Organisations in one zone share their periods, but for semesters.
        SELECT time_zone, period_type, cron_expression, set_at,
               array_agg(organisation_id) AS organisation_ids
        FROM organisation
        CROSS JOIN attendrix_impl.active_summary_cron
        GROUP BY time_zone, period_type, cron_expression, set_at,
                 CASE WHEN period_type = 'semester' THEN organisation_id END
    ), fired AS MATERIALIZED (
        SELECT unnest(organisation_ids) AS organisation_id,
               time_zone, period_type, period_key, due_at, set_at,
               due_at = max(due_at) OVER (PARTITION BY organisation_ids, period_type) AS is_latest
        FROM alike
        CROSS JOIN attendrix_impl.runs_of(
            organisation_ids[1], period_type, cron_expression, time_zone, due_by, upcoming => 0)
    ), scheduled AS (
        SELECT organisation.enabled_since, fired.*, recorded.status
        FROM organisation
        JOIN fired USING (organisation_id)
        LEFT JOIN attendrix.summary_runs AS recorded
            USING (organisation_id, period_type, period_key)
    ), unmade AS (
        SELECT * FROM scheduled
        WHERE due_at >= enabled_since
          AND (status IS NULL OR status = 'cancelled')
          -- A new expression reaches back to the last period only: those that the old one left out
          -- are history.
          AND (due_at >= set_at OR is_latest)
    ), without_message AS (
        SELECT * FROM attendrix.summary_runs AS recorded
        WHERE status IN ('queued', 'running') AND NOT attendrix_impl.is_run_queued(
            attendrix_impl.summary_message(organisation_id, period_type, period_key))
    ), newly_skipped AS (
        SELECT * FROM scheduled
        WHERE enabled_since IS NULL AND is_latest AND status IS NULL AND NOT EXISTS (
            SELECT FROM attendrix.summary_events AS event
            WHERE event.outcome = 'flag_off'
              AND event.source = 'schedule'
              AND event.organisation_id = scheduled.organisation_id
              AND event.period_key = scheduled.period_key
        )
    )
    SELECT organisation_id, period_type, period_key, time_zone, due_at, true
    FROM unmade
    UNION ALL
    SELECT organisation_id, period_type, period_key, time_zone, period_end, true
    FROM without_message
    UNION ALL
    SELECT organisation_id, period_type, period_key, time_zone, due_at, false
    FROM newly_skipped;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_summaries IS
    'The runs to queue by an instant, with those whose message was lost; and, as not enabled, '
    'those that a flag holds back and that have not been logged so.';

CREATE FUNCTION attendrix.run_due_summaries(at timestamptz DEFAULT now()) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due record;
    run jsonb;
    queued integer := 0;
BEGIN
    PERFORM attendrix_impl.require('at', at IS NOT NULL);
    PERFORM attendrix_impl.require_instant(at);
    PERFORM attendrix_impl.note_tick('attendrix_run_due_summaries');
    -- The next tick also catches up for one that finds another at work.
    IF NOT attendrix_impl.may_tick() OR NOT attendrix.acquire_run_lock('run_due_summaries') THEN
        RETURN 0;
    END IF;
    -- A new organisation has no history to be sent.
    INSERT INTO attendrix_impl.summary_flag (organisation_id, enabled_since)
    SELECT organisation_id, least(at, now())
    FROM attendrix_impl.organisations()
    CROSS JOIN attendrix_impl.summary_flag_for_all
    ON CONFLICT DO NOTHING;
    FOR due IN
        SELECT * FROM attendrix_impl.due_summaries(at) ORDER BY due_at, organisation_id, period_type
    LOOP
        run := attendrix_impl.summary_message(due.organisation_id, due.period_type, due.period_key);
        IF NOT due.enabled THEN
            PERFORM attendrix_impl.log_summary(
                run, 'schedule', 'flag_off', jsonb_build_object('due_at', due.due_at));
        ELSIF attendrix_impl.queue_summary(run, due.time_zone, 'schedule', false) = 'queued' THEN
            queued := queued + 1;
        END IF;
    END LOOP;
    -- An admin may have waited for a run that was then given up or cancelled.
    PERFORM attendrix_impl.tell_readers();
    PERFORM attendrix.release_run_lock('run_due_summaries');
    RETURN queued;
END $$;
COMMENT ON FUNCTION attendrix.run_due_summaries IS
    'The tick: queues each run that is due by this instant and has not been made. Returns how '
    'many.';
