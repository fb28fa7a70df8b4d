-- Telling each reader of their report once, by push and by e-mail.

CREATE FUNCTION attendrix_impl.waking_time(at timestamptz, time_zone text) RETURNS timestamptz
STABLE RETURN greatest(at, attendrix_impl.local_instant(
    -- From 21:00, three hours on is the next day.
    (attendrix_impl.local_clock(at, time_zone)::timestamp + interval '3 hours')::date
        + time '08:00',
    time_zone
));
COMMENT ON FUNCTION attendrix_impl.waking_time IS
    'This instant, or the next 08:00 if clocks in the zone show 21:00 to 08:00.';

CREATE FUNCTION attendrix_impl.report_vars(reader uuid, period text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.report_figures(reader, period) || jsonb_build_object(
        'id', period, 'report_secret', attendrix_impl.report_link_id(reader, period));
END $$;
COMMENT ON FUNCTION attendrix_impl.report_vars IS
    'The variables of a report''s push; NULL if there is no report.';

CREATE FUNCTION attendrix_impl.tell_reader(reader uuid, period text, time_zone text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    vars jsonb := attendrix_impl.report_vars(reader, period);
BEGIN
    UPDATE attendrix_impl.report SET is_told = true WHERE user_id = reader AND period_key = period;
    IF vars IS NULL THEN
        RETURN false;
    END IF;
    PERFORM attendrix.notify(
        ARRAY[reader], 'summary_ready', vars, 'summary:' || period,
        attendrix_impl.waking_time(clock_timestamp(), time_zone));
    -- A coordinator who has unsubscribed gets a row that says so.
    IF attendrix_impl.email_is_on()
       AND (vars -> 'is_coordinator' = 'true' OR attendrix_impl.wants_email(reader, vars))
    THEN
        INSERT INTO attendrix.email_log (user_id, period_key) VALUES (reader, period)
        ON CONFLICT DO NOTHING;
        PERFORM attendrix_impl.add_job('send_mail', reader || ':' || period, jsonb_build_object(
            'job', 'email', 'user_id', reader, 'period_key', period));
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.tell_reader IS
    'Queues a report''s push, for the daytime, and its mail. False if they cannot read it now.';

CREATE FUNCTION attendrix_impl.tell_readers(finished_organisation text DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    untold record;
    told integer := 0;
BEGIN
    FOR untold IN
        SELECT report.user_id, report.period_key, part.audience, part.time_zone
        FROM attendrix_impl.report
        CROSS JOIN LATERAL (
            SELECT summary.audience, sheet.time_zone
            FROM attendrix.summaries AS summary
            JOIN attendrix_impl.summary_sheet AS sheet USING (organisation_id, period_key)
            WHERE summary.user_id = report.user_id AND summary.period_key = report.period_key
            ORDER BY summary.audience, summary.organisation_id
            LIMIT 1
        ) AS part
        WHERE NOT report.is_told
        ORDER BY part.audience
        FOR UPDATE OF report SKIP LOCKED
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM attendrix.summary_runs AS run
            WHERE run.period_key = untold.period_key
              AND run.status IN ('queued', 'running')
              AND run.organisation_id IS DISTINCT FROM finished_organisation
              AND CASE untold.audience
                  WHEN 'coordinator' THEN run.organisation_id IN (
                      SELECT attendrix_impl.coordinated_by(untold.user_id))
                  ELSE run.organisation_id IN (
                      SELECT batch_id FROM attendrix_impl.enrolment WHERE user_id = untold.user_id)
              END);
        IF attendrix_impl.tell_reader(untold.user_id, untold.period_key, untold.time_zone) THEN
            told := told + 1;
        END IF;
    END LOOP;
    RETURN told;
END $$;
COMMENT ON FUNCTION attendrix_impl.tell_readers IS
    'Tells those who have not been told, unless a run that adds to their report is still to come. '
    'Returns how many.';

CREATE FUNCTION attendrix_impl.correct_waiting_pushes(readers uuid[], period text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message;
    figures jsonb;
    reader uuid;
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.lock_messages('notification_queue', ARRAY(
            SELECT msg_id FROM attendrix_impl.messages('notification_queue')
            WHERE body ->> 'dedup_key' = 'summary:' || period
              AND body -> 'vars' ? 'report_secret'
              AND attendrix_impl.as_uuid(body #>> '{user_ids,0}') = ANY (readers)))
    LOOP
        figures := attendrix_impl.report_vars((message.body #>> '{user_ids,0}')::uuid, period);
        IF figures IS NULL THEN
            PERFORM attendrix_impl.delete_messages('notification_queue', ARRAY[message.msg_id]);
        ELSE
            message.body := jsonb_set(message.body, '{vars}', figures);
            PERFORM attendrix_impl.rewrite_message('notification_queue', message);
        END IF;
    END LOOP;
    FOR reader IN
        SELECT user_id FROM attendrix.notification_log
        WHERE user_id = ANY (readers)
          AND dedup_key = 'summary:' || period
          AND outcome IN ('pending', 'held')
        FOR UPDATE
    LOOP
        -- Without a report, it is left to expire unsent.
        figures := attendrix_impl.report_vars(reader, period);
        UPDATE attendrix.notification_log
        SET vars = figures, expires_at = CASE WHEN figures IS NULL THEN now() ELSE expires_at END
        WHERE user_id = reader AND dedup_key = 'summary:' || period;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.correct_waiting_pushes IS
    'Gives these readers'' pushes that have not left the figures as they are now.';
