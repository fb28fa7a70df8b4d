-- Acting on the verdicts. The caller has locked the row of attendrix_impl.publishing.

CREATE FUNCTION attendrix_impl.has_twin(item attendrix_impl.published, changing uuid[])
RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.published AS twin
    WHERE twin.course_id = (item).course_id
      AND twin.starts_at = (item).starts_at
      AND twin.item_id <> ALL (changing)
      AND attendrix_impl.stance(twin) = attendrix_impl.stance(item)
);
COMMENT ON FUNCTION attendrix_impl.has_twin IS
    'Whether a class that stays is the same to a student, so that deleting this one is no news.';

CREATE FUNCTION attendrix_impl.calendar_audience_of(items attendrix_impl.published[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'groups', jsonb_agg(jsonb_build_array(course_id, lab_group))
                FILTER (WHERE kind = 'class'),
            'course_codes', jsonb_agg(course_code) FILTER (WHERE kind = 'task'),
            'everyone', nullif(bool_or(kind = 'academic_event'), false))
        FROM unnest(items)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_audience_of IS
    'The message that syncs the calendars of these items'' students.';

CREATE FUNCTION attendrix_impl.publish(
    kinds text[], release boolean DEFAULT false, may_announce boolean DEFAULT true
) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    next_change bigint := (SELECT change + 1 FROM attendrix_impl.publishing);
    result record;
BEGIN
    PERFORM attendrix_impl.lock_source(kind) FROM unnest(kinds) AS kind;

    -- One statement, so that the touches that it deletes are those of the rows that it sees.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = ANY (kinds)
    ), verdict AS MATERIALIZED (
        SELECT * FROM attendrix_impl.verdicts(kinds, everywhere => release, release => release)
    ), step AS MATERIALIZED (
        SELECT was, applied, announce AND may_announce AS announce,
               CASE WHEN NOT attendrix_impl.is_same(was, applied)
                    THEN attendrix_impl.verb(was, applied)
               END AS verb,
               CASE WHEN (was).item_id IS NOT NULL THEN (was).item_id
                    -- Its id may have been another item's first.
                    WHEN row_number() OVER (PARTITION BY (applied).app_id) > 1 OR (
                        SELECT true FROM attendrix_impl.published WHERE item_id = (applied).app_id
                    ) THEN gen_random_uuid()
                    ELSE (applied).app_id
               END AS item_id
        FROM verdict
        WHERE (applied).kind IS NOT NULL
    ), stored AS (
        INSERT INTO attendrix_impl.published (
            item_id, kind, app_id, course_id, lab_group, course_code, batch_ids, course_name, title,
            task_type, description, venue, starts_at, ends_at, is_exam, is_extra, is_on, is_faulty,
            is_gone, revision, revised_at)
        SELECT step.item_id, kind, app_id, course_id, lab_group, course_code, batch_ids,
               course_name, title, task_type, description, venue, starts_at, ends_at, is_exam,
               is_extra, is_on, is_faulty, is_gone,
               coalesce((was).revision + (verb IS NOT NULL)::integer, 0),
               CASE WHEN verb IS NULL THEN (was).revised_at ELSE clock_timestamp() END
        FROM step, LATERAL (SELECT (applied).*) AS item
        ON CONFLICT (item_id) DO UPDATE
        SET app_id = excluded.app_id, course_id = excluded.course_id,
            lab_group = excluded.lab_group, course_code = excluded.course_code,
            batch_ids = excluded.batch_ids, course_name = excluded.course_name,
            title = excluded.title, task_type = excluded.task_type,
            description = excluded.description, venue = excluded.venue,
            starts_at = excluded.starts_at, ends_at = excluded.ends_at, is_exam = excluded.is_exam,
            is_extra = excluded.is_extra, is_on = excluded.is_on, is_faulty = excluded.is_faulty,
            is_gone = excluded.is_gone, revision = excluded.revision,
            revised_at = excluded.revised_at
    ), side AS MATERIALIZED (
        -- Both those who had it and those who get it.
        SELECT step.*, item FROM step, unnest(ARRAY[was, applied]) AS item
        WHERE verb IS NOT NULL
          AND item.kind IS NOT NULL
          AND (attendrix_impl.is_upcoming(was) OR attendrix_impl.is_upcoming(applied))
    ), revised AS (
        INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
        SELECT next_change, item_id, coalesce((item).course_id, (item).course_code), verb,
               attendrix_impl.stance(was),
               announce AND NOT (verb = 'removed' AND attendrix_impl.has_twin(
                   was, ARRAY(SELECT item_id FROM step WHERE verb IS NOT NULL)))
        FROM side
        WHERE (item).kind <> 'academic_event' AND verb <> 'edited' AND (announce OR verb <> 'added')
        ON CONFLICT DO NOTHING
        RETURNING 1
    ), to_wait AS MATERIALIZED (
        SELECT (becomes).app_id, (becomes).kind, to_jsonb(becomes) AS seen, announce,
               CASE WHEN (becomes).is_gone THEN 'vanished' ELSE 'changed' END AS state
        FROM verdict WHERE waits
        UNION ALL
        SELECT (was).app_id, (was).kind, to_jsonb(was) || '{"is_gone": true}', announce, 'replaced'
        FROM verdict WHERE waits AND (applied).kind IS NULL AND (was).app_id <> (becomes).app_id
    ), wait AS MATERIALIZED (
        SELECT app_id, kind, to_wait.seen, to_wait.announce, to_wait.state,
               held.state AS earlier_state,
               to_wait.seen - 'revised_at' = held.seen - 'revised_at'
                   AND to_wait.state = held.state AS is_unchanged
        FROM to_wait
        FULL JOIN (SELECT * FROM attendrix_impl.waiting WHERE kind = ANY (kinds)) AS held
            USING (app_id, kind)
    ), ended AS (
        DELETE FROM attendrix_impl.waiting USING wait
        WHERE waiting.app_id = ANY (ARRAY[wait.app_id]) AND (waiting.kind = wait.kind) IS TRUE
          AND wait.state IS NULL
    ), noted AS (
        INSERT INTO attendrix_impl.waiting (app_id, kind, seen, state, announce)
        SELECT app_id, kind, seen, state, announce FROM wait
        WHERE state IS NOT NULL AND is_unchanged IS NOT TRUE
        ON CONFLICT (app_id, kind) DO UPDATE
        SET seen = excluded.seen, state = excluded.state, announce = excluded.announce
    )
    SELECT (SELECT count(verb) FROM step) AS published,
           EXISTS (SELECT FROM revised) AS has_revisions,
           EXISTS (SELECT FROM verdict WHERE unsettles) OR EXISTS (
               SELECT FROM wait
               WHERE earlier_state = 'vanished' AND state IS DISTINCT FROM 'vanished'
           ) AS is_unsettled,
           attendrix_impl.calendar_audience_of(ARRAY(
               SELECT DISTINCT ON (
                   (item).kind, (item).course_id, (item).lab_group, (item).course_code) item
               FROM side)) AS audience
    INTO result;

    UPDATE attendrix_impl.publishing
    SET change = change + result.has_revisions::integer,
        unsettled_at = CASE
            WHEN (SELECT kind FROM attendrix_impl.waiting ORDER BY kind LIMIT 1) IS NULL THEN NULL
            WHEN result.is_unsettled THEN clock_timestamp()
            ELSE coalesce(unsettled_at, clock_timestamp())
        END;
    PERFORM attendrix_impl.resync(result.audience);
    PERFORM attendrix_impl.wake('notification_queue') WHERE result.has_revisions;
    RETURN result.published;
END $$;
COMMENT ON FUNCTION attendrix_impl.publish IS
    'Publishes the touched differences of these kinds that need not wait or, with release, all. '
    'Returns how many items changed.';

CREATE FUNCTION attendrix_impl.resync(audience jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- setup() resyncs everyone when it makes the queue again, and after the first publication.
    IF attendrix_impl.queue_exists('gcal_sync_queue')
       AND (SELECT has_begun FROM attendrix_impl.publishing)
    THEN
        PERFORM attendrix_impl.queue_audience(audience);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.resync IS
    'Tells the calendar worker whose timetable has changed.';

CREATE FUNCTION attendrix_impl.declare_changes(of_kind text, verbs jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number bigint;
BEGIN
    UPDATE attendrix_impl.publishing SET change = change + 1 RETURNING change INTO number;
    INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
    SELECT number, item.item_id, coalesce(item.course_id, item.course_code), declared.verb,
           CASE declared.verb
               WHEN 'cancelled' THEN '{"is_on": true}'
               WHEN 'restored' THEN '{"is_on": false, "is_heard": true}'
               WHEN 'moved' THEN '{"is_vague": true}'
               -- As if it had been nobody's.
               WHEN 'added' THEN '{"course_id": ""}'
           END::jsonb,
           true
    FROM jsonb_each_text(verbs) AS declared (id, verb)
    JOIN attendrix_impl.published AS item
      ON item.app_id = ANY (ARRAY[declared.id::uuid]) AND item.kind = of_kind
    -- A task is new only once.
    WHERE of_kind = 'class' OR NOT EXISTS (
        SELECT FROM attendrix_impl.revision WHERE revision.item_id = item.item_id AND is_announced
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.declare_changes IS
    'Makes revisions of what a queue message says happened to published items, by their ids.';
