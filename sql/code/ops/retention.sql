-- Retention. Each call deletes a bounded number of rows from each table, and waits for nobody.

CREATE FUNCTION attendrix_impl.retention_rules(at timestamptz)
RETURNS TABLE (relation text, before timestamptz, condition text, archive_of text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Whatever "at" says, a push that could still be sent keeps its key.
    log_cutoff timestamptz := least(at - attendrix_impl.setting('log_retention'), now());
    dead_cutoff timestamptz := at - attendrix_impl.setting('dead_letter_retention');
    history_cutoff timestamptz := at - attendrix_impl.setting('history_retention');
    cron_cutoff timestamptz := at - attendrix_impl.setting('cron_retention');
    -- A sync looks a week back.
    ledger_cutoff timestamptz := least(log_cutoff, now() - interval '8 days');
    -- News may wait for 28 days.
    news_cutoff timestamptz := least(log_cutoff, now() - interval '29 days');
    unused_link constant text := $condition$
        NOT EXISTS (SELECT FROM attendrix_impl.report WHERE link_id = aged.id)
        AND NOT EXISTS (SELECT FROM attendrix_impl.email_choice WHERE link_id = aged.id)
        AND NOT EXISTS (SELECT FROM attendrix_impl.news_email_choice WHERE link_id = aged.id)
    $condition$;
    unlogged constant text := $condition$
        NOT EXISTS (
            SELECT FROM attendrix.notification_log AS log
            WHERE log.user_id = aged.user_id AND log.dedup_key = aged.dedup_key
        )
    $condition$;
BEGIN
    RETURN QUERY SELECT *, NULL::text FROM (VALUES
        ('attendrix.notification_log', log_cutoff, $condition$
            aged.expires_at < $1 AND aged.outcome NOT IN ('pending', 'held', 'sending')
        $condition$),
        ('attendrix_impl.announcement', log_cutoff, $condition$
            coalesce(aged.expires_at, aged.cancelled_at, aged.not_before + interval '28 days') < $1
        $condition$),
        ('attendrix.summary_events', log_cutoff, NULL),
        ('attendrix_impl.dead_letter', dead_cutoff, NULL),
        ('attendrix_impl.calendar_event', ledger_cutoff, 'aged.ends_at < $1'),
        ('attendrix_impl.revision', news_cutoff, 'aged.revised_at < $1'),
        ('attendrix_impl.published', news_cutoff, $condition$
            aged.is_gone AND greatest(aged.revised_at, aged.starts_at) < $1
        $condition$),
        ('attendrix_impl.former_label', news_cutoff, $condition$
            NOT EXISTS (SELECT FROM attendrix_impl.published WHERE item_id = aged.item_id)
        $condition$),
        ('attendrix_impl.seat_revision', news_cutoff, 'aged.revised_at < $1'),
        -- The last log row that names a list expires within 28 days of it.
        ('attendrix_impl.change_list', log_cutoff - interval '29 days', 'aged.created_at < $1'),
        ('attendrix_impl.notice', log_cutoff, unlogged),
        ('attendrix_impl.read_mark', log_cutoff, unlogged),
        ('attendrix.scheduler_locks', now() - interval '1 day', 'aged.expires_at < $1'),
        ('attendrix_impl.enrolment', history_cutoff, 'aged.valid_to < $1'),
        ('attendrix.summaries', history_cutoff, 'aged.generated_at < $1'),
        ('attendrix.summary_courses', history_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix.summaries AS summary
                WHERE summary.user_id = aged.user_id
                  AND summary.organisation_id = aged.organisation_id
                  AND summary.period_key = aged.period_key
            )
        $condition$),
        ('attendrix_impl.summary_sheet', history_cutoff, 'aged.generated_at < $1'),
        ('attendrix_impl.report', history_cutoff, $condition$
            NOT EXISTS (
                SELECT FROM attendrix.summaries AS summary
                WHERE summary.user_id = aged.user_id AND summary.period_key = aged.period_key
            )
        $condition$),
        ('attendrix_impl.link', history_cutoff, unused_link),
        ('attendrix_impl.link_secret', history_cutoff, unused_link),
        ('attendrix.email_log', log_cutoff, 'aged.expires_at < $1'),
        ('attendrix_impl.sign_in_link', now(), 'aged.expires_at < $1'),
        ('attendrix_impl.session', now(), 'aged.expires_at < $1'),
        ('attendrix_impl.office_upload', at - interval '1 day', 'aged.created_at < $1'),
        ('attendrix_impl.office_action', history_cutoff, 'aged.at < $1'),
        ('attendrix_impl.class_edit', history_cutoff, 'aged.made_at < $1'),
        ('cron.job_run_details', cron_cutoff, $condition$
            coalesce(aged.end_time, aged.start_time) < $1 AND (
                EXISTS (
                    SELECT FROM attendrix_impl.tick WHERE strpos(aged.command, tick.command) > 0
                )
                OR aged.jobid IN (
                    SELECT job.jobid FROM cron.job
                    JOIN attendrix_impl.tick ON tick.job_name = job.jobname::text
                )
            )
        $condition$)
    ) AS rule;

    RETURN QUERY
    SELECT attendrix_impl.queue_table(name, archived => true), dead_cutoff, NULL::text, name
    FROM attendrix_impl.known_queue;
END $$;
COMMENT ON FUNCTION attendrix_impl.retention_rules IS
    'Each table that grows, its cut-off, and the condition for prune_rows; NULL where a function '
    'of its own decides. archive_of names the queue of an archive.';

CREATE FUNCTION attendrix_impl.prune_rows(
    relation regclass, condition text, before timestamptz, most integer
) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted bigint;
BEGIN
    EXECUTE format($query$
        DELETE FROM %1$s WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM %1$s AS aged WHERE %2$s LIMIT $2 FOR UPDATE SKIP LOCKED
        ))
    $query$, relation, condition) USING before, most;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_rows IS
    'Deletes at most this many unlocked rows that meet a condition, in which "aged" is the row and '
    'the first parameter the cut-off.';

CREATE FUNCTION attendrix_impl.prune_dead_letters(before timestamptz, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix_impl.delete_dead_letters(ARRAY(
        SELECT id FROM attendrix_impl.dead_letter
        WHERE died_at < before
        ORDER BY died_at
        LIMIT most FOR UPDATE SKIP LOCKED
    ));
END $$;
COMMENT ON FUNCTION attendrix_impl.prune_dead_letters IS
    'Deletes at most this many unlocked dead letters, oldest first. Returns how many.';

CREATE FUNCTION attendrix.prune(at timestamptz DEFAULT now(), most integer DEFAULT 20000)
RETURNS TABLE (relation text, deleted bigint)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s' AS $$
DECLARE
    rule record;
BEGIN
    PERFORM attendrix_impl.require_instant(at);
    IF (most BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value
        USING MESSAGE = 'most must be from 1 to 1000000, but is ' || coalesce(most::text, 'NULL');
    END IF;
    -- Where the library is not preloaded, its settings exist only once this has loaded it.
    PERFORM attendrix_impl.worker_status();
    PERFORM attendrix_impl.note_tick('attendrix_prune');

    FOR rule IN
        SELECT * FROM attendrix_impl.retention_rules(at) AS listed
        WHERE to_regclass(listed.relation) IS NOT NULL
    LOOP
        relation := rule.relation;
        BEGIN
            deleted := CASE
                WHEN rule.archive_of IS NOT NULL
                THEN attendrix_impl.prune_archive(rule.archive_of, rule.before, most)
                WHEN relation = 'attendrix.summary_events'
                THEN attendrix_impl.prune_summaries(rule.before, most)
                WHEN relation = 'attendrix_impl.dead_letter'
                THEN attendrix_impl.prune_dead_letters(rule.before, most)
                ELSE attendrix_impl.prune_rows(
                    relation::regclass, rule.condition, rule.before, most)
            END;
            RETURN NEXT;
        EXCEPTION WHEN lock_not_available THEN
            RAISE WARNING 'attendrix left % for the next prune, because it is locked', relation;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.prune IS
    'The retention tick: deletes at most "most" rows that have outlived their retention from each '
    'table. Returns the count for each.';
