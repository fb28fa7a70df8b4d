-- Who is owed news of the timetable. Each such student has one waiting log row, however many
-- changes there are. What it says is worked out when it is due (news_telling.sql).

CREATE FUNCTION attendrix_impl.likely_type(kind text, verb text) RETURNS text
IMMUTABLE RETURN CASE
    WHEN kind = 'academic_event' THEN 'academic_event_changed'
    WHEN kind = 'task' THEN CASE verb WHEN 'added' THEN 'task_published' ELSE 'task_changed' END
    WHEN verb IN ('cancelled', 'removed') THEN 'class_cancelled'
    WHEN verb = 'added' THEN 'extra_class_added'
    ELSE 'class_rescheduled'
END;
COMMENT ON FUNCTION attendrix_impl.likely_type IS
    'The type that a log row shows until its news is worded.';

CREATE FUNCTION attendrix_impl.is_overtaken(lists uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.change_list AS list
        WHERE list.id = ANY (lists) AND EXISTS (
            SELECT FROM attendrix_impl.revision
            WHERE item_id = ANY (list.item_ids) AND (change > list.through) IS TRUE));
END $$;
COMMENT ON FUNCTION attendrix_impl.is_overtaken IS
    'Whether any item that these lists of changes tell of has changed again.';

CREATE FUNCTION attendrix_impl.news_since(number bigint)
RETURNS TABLE (user_id uuid, notification_type text, courses text[], changed_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH audience AS MATERIALIZED (
        SELECT item.kind, side.course, side.code, side.lab_group, side.batch_ids, side.teacher_id,
               attendrix_impl.likely_type(item.kind, verb) AS notification_type,
               min(revision.item_id::text) <> max(revision.item_id::text) AS is_digest,
               max(revision.revised_at) AS changed_at
        FROM attendrix_impl.revision
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[revision.item_id])
        CROSS JOIN LATERAL (VALUES
            (attendrix_impl.is_served(item), attendrix_impl.course_of(item), item.course_code,
             attendrix_impl.group_key(item.lab_group), to_jsonb(item.batch_ids),
             item.teacher_id::text),
            (before -> 'is_on' = 'true', before ->> 'course', before ->> 'course_code',
             before ->> 'lab_group', before -> 'batch_ids', before ->> 'teacher_id')
        ) AS side (is_on, course, code, lab_group, batch_ids, teacher_id)
        WHERE revision.change > number AND is_announced AND side.is_on
        GROUP BY 1, 2, 3, 4, 5, 6, 7
    ), overtaken AS (
        SELECT list FROM (SELECT DISTINCT unnest(change_lists) FROM attendrix_impl.notice)
            AS unsettled (list)
        WHERE attendrix_impl.is_overtaken(ARRAY[list])
    ), owed AS (
        SELECT student, notification_type, is_digest, course, code, changed_at
        FROM audience, attendrix_impl.students_of(
            kind, course, lab_group,
            CASE WHEN batch_ids IS NOT NULL
                 THEN ARRAY(SELECT jsonb_array_elements_text(batch_ids))
            END,
            teacher_id::uuid) AS student
        UNION ALL
        -- A silent change of seats may have taken a student out of an audience.
        SELECT user_id, NULL, false, NULL, NULL, revised_at FROM attendrix_impl.seat_revision
        WHERE change > number AND (is_announced OR EXISTS (SELECT FROM audience))
          -- Whoever only joins courses has nothing to hear, unless they were once in one.
          AND (jsonb_path_exists(before, '$.*.course_id') OR (
              SELECT memory IS NOT NULL FROM attendrix_impl.told
              WHERE told.user_id = seat_revision.user_id))
        UNION ALL
        -- A push that has been overtaken on its way is withdrawn, and its news must be told anew.
        SELECT user_id, NULL, false, NULL, NULL, now() FROM attendrix_impl.notice
        WHERE change_lists && ARRAY(SELECT list FROM overtaken)
    )
    SELECT student,
           CASE WHEN min(notification_type) = max(notification_type)
                 AND (min(notification_type) !~ 'class'
                      OR count(course) = 1 AND NOT bool_or(is_digest))
                THEN min(notification_type)
                ELSE 'timetable_changed'
           END,
           -- The code brings in a course's other offerings, such as its lab.
           array_remove(array_agg(DISTINCT course) || array_agg(DISTINCT code), NULL),
           max(changed_at)
    FROM owed
    GROUP BY student;
END $$;
COMMENT ON FUNCTION attendrix_impl.news_since IS
    'The students whom the changes after this one may concern, each with the courses to look at.';

CREATE FUNCTION attendrix_impl.news_logged_through() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT change FROM attendrix_impl.news_cursor), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.news_logged_through IS
    'The last change whose students have their log rows.';

CREATE FUNCTION attendrix_impl.log_news(only_for uuid[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    since bigint := attendrix_impl.news_logged_through();
BEGIN
    WITH latest AS MATERIALIZED (
        SELECT change FROM attendrix_impl.publishing
    ), advanced AS (
        INSERT INTO attendrix_impl.news_cursor (change)
        SELECT change FROM latest WHERE only_for IS NULL
        ON CONFLICT (only_row) DO UPDATE SET change = excluded.change
    ), owed AS MATERIALIZED (
        SELECT * FROM attendrix_impl.news_since(since)
        WHERE user_id = ANY (only_for) OR only_for IS NULL
    ), noted AS (
        INSERT INTO attendrix_impl.told (user_id, through, dedup_key, is_owed, courses)
        SELECT user_id, since, 'class_change:' || (SELECT change FROM latest), true, courses
        FROM owed
        ON CONFLICT (user_id) DO UPDATE
        SET through = greatest(told.through, CASE WHEN NOT told.is_owed THEN since END),
            is_owed = true,
            courses = told.courses || ARRAY(
                SELECT course FROM unnest(excluded.courses) AS course
                WHERE course <> ALL (told.courses)),
            dedup_key = coalesce(
                (SELECT log.dedup_key FROM attendrix.notification_log AS log
                 WHERE log.user_id = told.user_id AND log.dedup_key = told.dedup_key
                   AND (log.due_at IS NOT NULL) IS TRUE),
                excluded.dedup_key)
        RETURNING user_id, dedup_key
    ), typed AS (
        SELECT jsonb_object_agg(notification_type, jsonb_build_object(
            'urgent', urgent, 'lifetime', lifetime)) AS kinds
        FROM attendrix.active_notification_types
    ), whole AS MATERIALIZED (
        SELECT max(changed_at) AS at, count(*) > 1000 AS is_flood FROM owed
    )
    INSERT INTO attendrix.notification_log AS log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject,
        change)
    SELECT user_id, noted.dedup_key, notification_type,
           -- A flood of digests, or of gains that are mostly routine, waits among the bulk, so that
           -- reminders and later news overtake it.
           (kind -> 'urgent')::boolean AND NOT (
               is_flood AND notification_type IN ('timetable_changed', 'extra_class_added')),
           at, at, at + (kind ->> 'lifetime')::interval, 'news', (SELECT change FROM latest)
    FROM noted
    FULL JOIN owed USING (user_id)
    CROSS JOIN whole
    CROSS JOIN LATERAL (SELECT (SELECT kinds FROM typed) -> notification_type) AS found (kind)
    WHERE concat(noted.dedup_key) <> ''
    -- Students with the same courses then share a batch, and with it the work.
    ORDER BY courses
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET notification_type = excluded.notification_type,
        urgent = log.urgent OR excluded.urgent,
        due_at = excluded.due_at,
        expires_at = greatest(log.expires_at, excluded.expires_at)
    WHERE log.due_at IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_news IS
    'Gives each student of the latest changes a log row that is due, or makes theirs due again. A '
    'preview asks for a few students alone.';
