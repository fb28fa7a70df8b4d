-- Retention. Each call deletes a bounded number of rows from each table, and waits for nobody.

CREATE FUNCTION attendrix_impl.prune_rows(relation regclass, condition text, before timestamptz, most integer) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    -- The condition is repeated because an adopted archive may be partitioned, and partitions share ctids.
    EXECUTE format('DELETE FROM %1$s r WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s r WHERE %2$s LIMIT $2 FOR UPDATE SKIP LOCKED)) AND %2$s', relation, condition)
    USING before, most;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_rows IS 'Deletes at most this many unlocked rows r that meet a condition, in which $1 is the cut-off.';

CREATE FUNCTION attendrix_impl.retention_rules(at timestamptz) RETURNS TABLE (relation text, before timestamptz, condition text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Whatever "at" says, a push that could still be sent keeps its key.
    log timestamptz := least(at - attendrix_impl.setting('log_retention'), now());
    dead timestamptz := at - attendrix_impl.setting('dead_letter_retention');
    history timestamptz := at - attendrix_impl.setting('history_retention');
BEGIN
    RETURN QUERY VALUES
        ('attendrix.notification_log', log, $c$r.expires_at < $1 AND r.outcome NOT IN ('pending', 'held', 'sending')$c$),
        ('attendrix.summary_events', log, NULL),
        ('attendrix_impl.dead_letter', dead, NULL),
        -- A sync looks a week back.
        ('attendrix_impl.calendar_event', least(log, now() - interval '8 days'), 'r.ends_at < $1'),
        ('attendrix.scheduler_locks', now() - interval '1 day', 'r.expires_at < $1'),
        ('attendrix_impl.enrolment', history, 'r.valid_to < $1'),
        ('attendrix.summaries', history, 'r.generated_at < $1'),
        ('attendrix.summary_courses', history, $c$NOT EXISTS (
            SELECT FROM attendrix.summaries s WHERE (s.user_id, s.organisation_id, s.period_key) = (r.user_id, r.organisation_id, r.period_key))$c$),
        ('cron.job_run_details', at - attendrix_impl.setting('cron_retention'), $c$coalesce(r.end_time, r.start_time) < $1 AND (
            r.command ^@ ANY (ARRAY(SELECT t.command FROM attendrix_impl.tick t))
            OR r.jobid IN (SELECT j.jobid FROM cron.job j JOIN attendrix_impl.tick t ON t.job_name = j.jobname::text))$c$);
    RETURN QUERY SELECT 'pgmq.a_' || k.name, dead, format(
        'r.archived_at < $1 AND NOT EXISTS (SELECT FROM attendrix_impl.dead_letter d WHERE d.queue = %L AND d.msg_id = r.msg_id)', k.name)
    FROM attendrix_impl.known_queue k;
    -- While a class is still to come, its notice is what marks an older one as superseded.
    RETURN QUERY SELECT 'attendrix_impl.class_notice', log,
        'r.noted_at < $1 AND NOT EXISTS (SELECT FROM attendrix_app.classes c WHERE c.class_id = r.class_id AND c.ends_at > $1)'
    WHERE to_regclass('attendrix_app.classes') IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.retention_rules IS 'Each table that grows, its cut-off, and which of its rows may go; NULL where a function of its own decides.';

CREATE FUNCTION attendrix.prune(at timestamptz DEFAULT now(), most integer DEFAULT 20000) RETURNS TABLE (relation text, deleted bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
DECLARE
    rule record;
BEGIN
    IF isfinite(at) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('at must be a finite instant, but is %s', coalesce(at::text, 'NULL'));
    ELSIF (most BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('most must be from 1 to 1000000, but is %s', coalesce(most::text, 'NULL'));
    END IF;
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status(), attendrix_impl.note_tick('attendrix_prune');
    FOR rule IN SELECT * FROM attendrix_impl.retention_rules(at) r WHERE to_regclass(r.relation) IS NOT NULL LOOP
        relation := rule.relation;
        BEGIN
            deleted := CASE relation
                WHEN 'attendrix.summary_events' THEN attendrix_impl.prune_summaries(rule.before, most)
                WHEN 'attendrix_impl.dead_letter' THEN attendrix_impl.delete_dead_letters(ARRAY(
                    SELECT d.id FROM attendrix_impl.dead_letter d WHERE d.died_at < rule.before ORDER BY d.died_at LIMIT most FOR UPDATE SKIP LOCKED))
                ELSE attendrix_impl.prune_rows(relation::regclass, rule.condition, rule.before, most) END;
            RETURN NEXT;
        EXCEPTION WHEN lock_not_available THEN
            RAISE WARNING 'attendrix left % for the next prune, because it is locked', relation;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.prune IS 'The retention tick: deletes at most "most" rows that have outlived their retention from each table. Returns the count for each.';

INSERT INTO attendrix_impl.tick VALUES ('attendrix_prune', '*/5 * * * *', 'SELECT * FROM attendrix.prune()', '5 minutes');
