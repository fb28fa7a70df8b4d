-- Who is owed news of the timetable. Each such student has one waiting log row, however many
-- changes there are. What it says is worked out when it is due (news_telling.sql).

CREATE FUNCTION attendrix_impl.likely_type(kind text, verb text) RETURNS text
IMMUTABLE RETURN CASE
    WHEN kind = 'task' THEN CASE verb WHEN 'added' THEN 'task_published' ELSE 'task_changed' END
    WHEN verb IN ('cancelled', 'removed') THEN 'class_cancelled'
    WHEN verb = 'added' THEN 'extra_class_added'
    ELSE 'class_rescheduled'
END;
COMMENT ON FUNCTION attendrix_impl.likely_type IS
    'The type that a log row shows until its news is worded.';

CREATE FUNCTION attendrix_impl.news_since(number bigint)
RETURNS TABLE (user_id uuid, notification_type text, items integer, changed_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH revised AS MATERIALIZED (
        SELECT revision.*, item.kind, item.is_extra, attendrix_impl.stance(item) AS after
        FROM attendrix_impl.revision
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[revision.item_id])
        WHERE revision.change > number
    ), audience AS MATERIALIZED (
        SELECT attendrix_impl.audience_of(side) AS audience,
               attendrix_impl.likely_type(kind, verb) AS notification_type,
               count(DISTINCT item_id) AS items,
               max(revised_at) AS changed_at
        FROM revised, unnest(ARRAY[after, after || before]) AS side
        WHERE is_announced
          AND side IS NOT NULL
          -- Whoever loads a semester should not fill the log.
          AND (before IS NOT NULL OR (after -> 'is_on' = 'true' AND (is_extra OR kind = 'task')))
        GROUP BY 1, 2
    ), owed AS (
        SELECT student, audience.notification_type, audience.items, audience.changed_at
        FROM audience, attendrix_impl.students_of(audience.audience) AS student
        UNION ALL
        -- A push that has been overtaken on its way is withdrawn, and its news must be told anew.
        SELECT notice.user_id, NULL, cardinality(notice.item_ids), now()
        FROM attendrix_impl.notice
        WHERE EXISTS (
            SELECT FROM attendrix_impl.revision
            WHERE revision.item_id = ANY (notice.item_ids)
              AND (revision.change > greatest(number, notice.through)) IS TRUE
        )
    )
    SELECT student,
           CASE WHEN count(DISTINCT owed.notification_type) = 1
                 AND (min(owed.notification_type) ^@ 'task'
                      OR sum(owed.items) FILTER (WHERE owed.notification_type IS NOT NULL) = 1)
                THEN min(owed.notification_type)
                ELSE 'timetable_changed'
           END,
           sum(owed.items)::integer,
           max(owed.changed_at)
    FROM owed
    GROUP BY student;
END $$;
COMMENT ON FUNCTION attendrix_impl.news_since IS
    'The students whom the changes after this one may concern.';

CREATE FUNCTION attendrix_impl.news_logged_through() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT change FROM attendrix_impl.news_cursor), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.news_logged_through IS
    'The last change whose students have their log rows.';

CREATE FUNCTION attendrix_impl.log_news() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since bigint := attendrix_impl.news_logged_through();
BEGIN
    WITH latest AS (
        INSERT INTO attendrix_impl.news_cursor (change)
        SELECT change FROM attendrix_impl.publishing
        ON CONFLICT (only_row) DO UPDATE SET change = excluded.change
        RETURNING change
    ), owed AS MATERIALIZED (
        SELECT * FROM attendrix_impl.news_since(since)
    ), noted AS (
        INSERT INTO attendrix_impl.told (user_id, through, owed_items, changed_at, dedup_key)
        SELECT user_id, since, items, changed_at, 'class_change:' || (SELECT change FROM latest)
        FROM owed
        ON CONFLICT (user_id) DO UPDATE
        SET through = CASE WHEN told.owed_items > 0 THEN told.through
                           ELSE greatest(told.through, since)
                      END,
            owed_items = least(told.owed_items + excluded.owed_items, 10000),
            changed_at = excluded.changed_at,
            dedup_key = coalesce(
                (SELECT log.dedup_key FROM attendrix.notification_log AS log
                 WHERE log.user_id = told.user_id AND log.dedup_key = told.dedup_key
                   AND (log.due_at IS NOT NULL) IS TRUE),
                excluded.dedup_key)
        -- A push that was worded a moment ago may have told it all.
        WHERE told.owed_items > 0 OR told.through < (SELECT change FROM latest)
        RETURNING user_id, dedup_key
    ), typed AS (
        SELECT jsonb_object_agg(notification_type, jsonb_build_object(
            'urgent', urgent, 'lifetime', lifetime)) AS kinds
        FROM attendrix.active_notification_types
    )
    INSERT INTO attendrix.notification_log AS log (
        user_id, dedup_key, notification_type, urgent, created_at, due_at, expires_at, subject,
        change)
    SELECT user_id, noted.dedup_key, notification_type,
           -- A flood of digests waits among the bulk, so that reminders and later news overtake it.
           (kind -> 'urgent')::boolean
           AND (notification_type <> 'timetable_changed' OR (SELECT count(*) FROM owed) <= 1000),
           changed_at, changed_at, changed_at + (kind ->> 'lifetime')::interval, 'news',
           (SELECT change FROM latest)
    FROM noted
    FULL JOIN owed USING (user_id)
    CROSS JOIN LATERAL (SELECT (SELECT kinds FROM typed) -> notification_type) AS found (kind)
    WHERE concat(noted.dedup_key) <> ''
    ON CONFLICT (user_id, dedup_key) DO UPDATE
    SET urgent = log.urgent OR excluded.urgent,
        due_at = excluded.due_at,
        expires_at = greatest(log.expires_at, excluded.expires_at)
    WHERE log.due_at IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.log_news IS
    'Gives each student of the latest changes a log row that is due, or makes theirs due again.';

CREATE FUNCTION attendrix_impl.split_changes(messages jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message record;
BEGIN
    FOR message IN
        SELECT * FROM jsonb_to_recordset(messages)
            AS listed (msg_id bigint, class_changes jsonb, published_tasks uuid[])
    LOOP
        PERFORM attendrix_impl.take_messages('notification_queue', ARRAY[message.msg_id]);
        CONTINUE WHEN NOT FOUND;
        IF message.class_changes IS NOT NULL THEN
            PERFORM attendrix_impl.declare_changes('class', message.class_changes);
        ELSE
            PERFORM attendrix_impl.look_at('task', message.published_tasks);
            PERFORM attendrix_impl.catch_up();
            PERFORM attendrix_impl.declare_changes('task', jsonb_object_agg(id, 'added'::text))
            FROM unnest(message.published_tasks) AS id;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.split_changes IS
    'Deletes messages that say what happened to classes and tasks, and makes revisions of them.';
