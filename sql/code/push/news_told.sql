-- What students have been told, and whether news that is frozen may still go.

CREATE FUNCTION attendrix_impl.frozen_news_facts(push attendrix.notification_log) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN EXISTS (
        SELECT FROM attendrix_impl.notice
        WHERE user_id = push.user_id AND dedup_key = push.dedup_key
          AND NOT attendrix_impl.is_overtaken(change_lists)
    ) THEN '{"vars": {}}' ELSE '{"superseded": "a newer change took its place"}' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.frozen_news_facts IS
    'The facts of news whose words are frozen. They stand until what they tell of changes again.';

CREATE FUNCTION attendrix_impl.frozen_news_switch(
    push attendrix.notification_log, preferences jsonb
) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    switches jsonb := attendrix_impl.switches_of(push.user_id);
BEGIN
    RETURN (
        SELECT CASE WHEN bool_and(outcome IS NOT NULL) THEN (array_agg(outcome))[1] END
        FROM attendrix_impl.change_list AS list,
             jsonb_to_recordset(list.changes) AS one (verb text, old jsonb, new jsonb),
             LATERAL (SELECT coalesce(one.new, one.old) ->> 'kind') AS item (kind),
             attendrix_impl.switch_outcome(switches, preferences ->> CASE
                 -- That a thing is back on has no switch.
                 WHEN verb = 'restored' THEN NULL
                 WHEN kind = 'exam' AND verb <> 'added' THEN 'exam_reminder'
                 ELSE attendrix_impl.likely_type(replace(kind, 'exam', 'task'), verb)
             END) AS outcome
        WHERE list.id = ANY (push.change_lists));
END $$;
COMMENT ON FUNCTION attendrix_impl.frozen_news_switch IS
    'Why a student''s switches now stop all of some news whose words are frozen, or NULL. The '
    'preferences are by type.';

CREATE FUNCTION attendrix_impl.new_change_lists(ids uuid[]) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT unnest(ids) EXCEPT SELECT id FROM attendrix_impl.change_list WHERE id = ANY (ids)));
END $$;
COMMENT ON FUNCTION attendrix_impl.new_change_lists IS 'Those of these lists that are not stored.';

CREATE FUNCTION attendrix_impl.record_news(tellings jsonb, lists jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH telling AS MATERIALIZED (
        SELECT * FROM jsonb_to_recordset(tellings) AS telling (
            user_id uuid, dedup_key text, notification_type text, urgent boolean, is_empty boolean,
            through bigint, change_lists uuid[], doubts text[], memory jsonb, courses text[])
    ), listed AS (
        INSERT INTO attendrix_impl.change_list (id, through, item_ids, courses, changes)
        SELECT * FROM jsonb_to_recordset(lists)
            AS list (id uuid, through bigint, item_ids uuid[], courses text[], changes jsonb)
        ON CONFLICT DO NOTHING
    ), advanced AS (
        UPDATE attendrix_impl.told
        SET through = greatest(told.through, telling.through), is_owed = false,
            courses = telling.courses, memory = nullif(telling.memory, '{}')
        FROM telling
        WHERE told.user_id = ANY (ARRAY[telling.user_id])
    ), spared AS (
        DELETE FROM attendrix.notification_log AS log USING telling
        WHERE log.user_id = ANY (ARRAY[telling.user_id]) AND log.dedup_key = telling.dedup_key
          AND telling.is_empty
    ), retyped AS (
        UPDATE attendrix.notification_log AS log
        SET notification_type = telling.notification_type, urgent = telling.urgent,
            change_lists = telling.change_lists
        FROM telling
        WHERE log.user_id = ANY (ARRAY[telling.user_id]) AND log.dedup_key = telling.dedup_key
          AND NOT telling.is_empty
    ), resolved AS (
        DELETE FROM attendrix_impl.notice USING telling
        WHERE telling.doubts <> '{}' AND notice.user_id = ANY (ARRAY[telling.user_id])
          AND notice.dedup_key = ANY (array_remove(telling.doubts, telling.dedup_key))
    )
    INSERT INTO attendrix_impl.notice (user_id, dedup_key, change_lists)
    SELECT user_id, dedup_key, change_lists FROM telling WHERE change_lists IS NOT NULL
    ON CONFLICT (user_id, dedup_key) DO UPDATE SET change_lists = excluded.change_lists;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_news IS
    'Notes what students now know, in the transaction that freezes or drops their news.';

CREATE VIEW attendrix.notification_changes AS
SELECT log.user_id, log.dedup_key, one.verb AS change, subject ->> 'course_name' AS course_name,
       (known ->> 'starts_at')::timestamptz AS old_starts_at,
       (known ->> 'ends_at')::timestamptz AS old_ends_at,
       known ->> 'venue' AS old_venue,
       (one.new ->> 'starts_at')::timestamptz AS starts_at,
       (one.new ->> 'ends_at')::timestamptz AS ends_at,
       one.new ->> 'venue' AS venue,
       subject ->> 'kind' AS kind,
       (subject ->> 'app_id')::uuid AS id,
       subject ->> 'title' AS title,
       known ->> 'teacher_name' AS old_teacher_name,
       one.new ->> 'teacher_name' AS teacher_name,
       one.is_reassigned IS TRUE AS reassigned
FROM (SELECT user_id, dedup_key, unnest(change_lists) AS list_id FROM attendrix.notification_log)
    AS log
JOIN attendrix_impl.change_list AS list ON list.id = log.list_id
CROSS JOIN jsonb_to_recordset(list.changes)
    AS one (verb text, old jsonb, new jsonb, is_reassigned boolean)
CROSS JOIN LATERAL (
    SELECT coalesce(one.new, one.old), CASE WHEN NOT one.old ? 'is_vague' THEN one.old END
) AS side (subject, known);
COMMENT ON VIEW attendrix.notification_changes IS
    'Every change that a push stands for, named in its text or not: cancelled, moved, added or '
    'restored. A cancellation has only the old values, and a gain only the new. A cancellation '
    'is reassigned if the class goes ahead for others.';
