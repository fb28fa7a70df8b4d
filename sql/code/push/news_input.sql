-- What students knew and what is true now, for crates/rules/src/news to make pushes of.

CREATE FUNCTION attendrix_impl.notices_of(student uuid, OUT notices json, OUT courses text[],
                                          OUT item_ids uuid[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH unsettled AS MATERIALIZED (
        SELECT notice.dedup_key, notice.change_lists, call.claimed IS TRUE AS is_claimed,
               -- It will not be tried again: it has ended unanswered, or is about to.
               call.due_at IS NULL OR attendrix_impl.is_overtaken(notice.change_lists)
                   AS is_in_doubt
        FROM attendrix_impl.notice
        LEFT JOIN LATERAL (
            SELECT push_call.claimed, push_call.due_at
            FROM attendrix.notification_log AS log
            JOIN attendrix_impl.push_call
              ON push_call.idempotency_key = ANY (ARRAY[log.idempotency_key])
            WHERE log.user_id = notice.user_id AND log.dedup_key = notice.dedup_key
        ) AS call ON true
        WHERE notice.user_id = student
    ), doubted AS MATERIALIZED (
        SELECT list.courses, list.item_ids
        FROM unsettled JOIN attendrix_impl.change_list AS list ON list.id = ANY (change_lists)
        WHERE is_in_doubt
    )
    SELECT json_agg(json_build_object(
               'dedup_key', dedup_key, 'is_claimed', is_claimed, 'is_in_doubt', is_in_doubt,
               'changes', ARRAY(SELECT jsonb_array_elements(changes) FROM attendrix_impl.change_list
                                WHERE id = ANY (change_lists)))),
           ARRAY(SELECT unnest(doubted.courses) FROM doubted),
           ARRAY(SELECT unnest(doubted.item_ids) FROM doubted)
    INTO notices, courses, item_ids
    FROM unsettled;
END $$;
COMMENT ON FUNCTION attendrix_impl.notices_of IS
    'A student''s news that its channel has not accepted, and what of it must be said again.';

CREATE FUNCTION attendrix_impl.news_switches(switches jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_strip_nulls(jsonb_object_agg(
            notification_type, attendrix_impl.switch_outcome(switches, preference)))
        FROM attendrix.active_notification_types
        WHERE switches -> preference IS DISTINCT FROM 'true');
END $$;
COMMENT ON FUNCTION attendrix_impl.news_switches IS 'The types that these switches stop, and why.';

CREATE FUNCTION attendrix_impl.news_items(
    courses text[], since bigint, doubted uuid[], is_reseated boolean
) RETURNS SETOF json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Far enough back to see a weekly slot through a holiday.
    horizon timestamptz := now() - interval '35 days';
    has_edits boolean := EXISTS (SELECT FROM attendrix_impl.class_edit);
BEGIN
    RETURN QUERY (
        WITH revised AS MATERIALIZED (
            SELECT item_id FROM attendrix_impl.revision
            WHERE course = ANY (courses) AND change > since
        ), wanted (item_id) AS (
            SELECT item_id FROM attendrix_impl.published
            WHERE course_id = ANY (courses) AND starts_at > horizon
            UNION
            -- One earlier class shows that the course has met.
            SELECT (SELECT item_id FROM attendrix_impl.published
                    WHERE course_id = course AND starts_at <= horizon AND is_on
                    ORDER BY course_id, starts_at LIMIT 1)
            FROM unnest(courses) AS course
            UNION
            TABLE revised
            UNION
            -- A task or an event that has not changed may be another's twin, or a new group's.
            SELECT item_id FROM attendrix_impl.published AS item
            WHERE (is_reseated OR EXISTS (
                       SELECT FROM revised
                       WHERE (SELECT kind <> 'class' FROM attendrix_impl.published
                              WHERE published.item_id = revised.item_id)))
              AND kind IN ('task', 'academic_event') AND starts_at > horizon
              AND attendrix_impl.is_served(item) AND attendrix_impl.course_of(item) = ANY (courses)
            UNION
            SELECT unnest(doubted)
        )
        SELECT json_build_object('item', json_build_object(
            'now', attendrix_impl.version(item),
            'revisions', ARRAY(
                SELECT DISTINCT ON (revision.item_id, change) json_build_object(
                    'change', change, 'is_announced', is_announced, 'before', before)
                FROM attendrix_impl.revision
                -- As a range of the primary key, which no other index can serve.
                WHERE (revision.item_id, change) > (item.item_id, since)
                  AND revision.item_id <= item.item_id
                ORDER BY revision.item_id, change),
            'is_extra', is_extra,
            'task_type', task_type,
            'group', CASE kind WHEN 'class' THEN nullif(attendrix_impl.trimmed(lab_group), '') END,
            'reason', CASE WHEN kind <> 'class' THEN NULL
                           WHEN has_edits AND item.item_id IN (TABLE revised)
                               THEN attendrix_impl.reason_of(item)
                           ELSE description
                      END,
            'details', details))
        FROM wanted
        JOIN attendrix_impl.published AS item ON item.item_id = ANY (ARRAY[wanted.item_id])
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.news_items IS
    'The items of these courses that news may need, each with its revisions.';

CREATE FUNCTION attendrix_impl.news_input(students uuid[], is_preview boolean) RETURNS SETOF json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off AS $$
DECLARE
    -- The memory is bounded by ending a batch before its courses have more classes than this, or
    -- its students have, added up.
    most constant integer := 7000;
    most_of_students constant integer := 40000;
    all_on jsonb := (
        SELECT jsonb_object_agg(preference, true) FROM attendrix.active_notification_types
        WHERE preference IS NOT NULL);
BEGIN
    RETURN QUERY (
        WITH person AS MATERIALIZED (
            SELECT asked.place, told.user_id, told.dedup_key, told.through, told.memory,
                   revised.revisions, (earlier).notices, (earlier).item_ids, seated.seats,
                   ARRAY(SELECT DISTINCT unnest(changed.courses || seated.courses) ORDER BY 1)
                       AS courses
            FROM unnest(students) WITH ORDINALITY AS asked (user_id, place)
            JOIN attendrix_impl.told ON told.user_id = ANY (ARRAY[asked.user_id]) AND told.is_owed
            LEFT JOIN LATERAL (
                SELECT attendrix_impl.notices_of(user_id) FROM attendrix_impl.notice
                WHERE notice.user_id = told.user_id
                LIMIT 1
            ) AS unsettled (earlier) ON true
            CROSS JOIN LATERAL (
                SELECT json_agg(json_build_object(
                           'change', change, 'is_announced', is_announced, 'before', before
                       ) ORDER BY change) AS revisions,
                       jsonb_agg(before) AS seats
                FROM attendrix_impl.seat_revision
                WHERE seat_revision.user_id = told.user_id AND (change > told.through) IS TRUE
            ) AS revised
            CROSS JOIN LATERAL (
                SELECT told.courses || (earlier).courses || CASE WHEN revised.seats IS NOT NULL THEN
                    ARRAY(SELECT jsonb_object_keys(jsonb_array_elements(revised.seats))
                          UNION ALL
                          SELECT jsonb_path_query(revised.seats, '$.*.course_code ? (@ != null)')
                                 #>> '{}')
                END
                OFFSET 0
            ) AS changed (courses)
            CROSS JOIN LATERAL (
                SELECT json_agg(attendrix_impl.seat_version(seat) ORDER BY course_id) AS seats,
                       array_agg(course_id) AS courses
                FROM attendrix_impl.seat
                WHERE seat.user_id = told.user_id
                  AND (ARRAY[course_id, course_code] && changed.courses) IS TRUE
            ) AS seated
        ), course AS MATERIALIZED (
            SELECT id, place, classes, sum(classes) OVER (ORDER BY place) AS classes_so_far
            FROM (SELECT id, min(place) AS place FROM person, unnest(courses) AS id GROUP BY id)
                     AS first_use,
                 LATERAL (SELECT count(*) FROM attendrix_impl.published WHERE course_id = id)
                     AS size (classes)
        ), bound AS MATERIALIZED (
            SELECT coalesce(min(place), cardinality(students) + 1) AS place
            FROM (SELECT place FROM course WHERE classes_so_far > most
                  UNION ALL
                  SELECT place FROM (
                      SELECT place, sum(classes) OVER (ORDER BY place) AS classes_so_far
                      FROM person, LATERAL (
                          SELECT ((SELECT jsonb_object_agg(id, classes) FROM course) -> id)::integer
                          FROM unnest(courses) AS id
                          UNION ALL
                          -- What they heard was off, or missed, weighs more than a shared class.
                          SELECT 3 * jsonb_array_length(value) FROM jsonb_each(memory)
                      ) AS own (classes)
                  ) AS weighed
                  WHERE classes_so_far > most_of_students) AS beyond
            WHERE place > (SELECT min(place) FROM person)
        ), included AS MATERIALIZED (
            SELECT * FROM person WHERE place < (SELECT place FROM bound)
        )
        SELECT json_build_object('extent', json_build_object(
            'through', CASE WHEN is_preview THEN (SELECT change FROM attendrix_impl.publishing)
                            ELSE attendrix_impl.news_logged_through()
                       END,
            'left_out', students[(SELECT place FROM bound):]))
        UNION ALL
        SELECT json_build_object('person', json_build_object(
            'user_id', user_id,
            'dedup_key', dedup_key,
            'switches', coalesce((
                SELECT attendrix_impl.news_switches(switches)
                FROM attendrix_impl.switches_of(included.user_id) AS switches
                WHERE NOT switches @> all_on), '{}'),
            'standing', json_build_object(
                'since', through,
                'courses', courses,
                'batch_id', CASE WHEN '' = ANY (courses) THEN (
                    SELECT batch_id FROM attendrix_app.students AS student
                    WHERE student.user_id = included.user_id LIMIT 1)
                END,
                'seats', coalesce(seats, '[]'),
                'seat_revisions', coalesce(revisions, '[]'),
                'memory', coalesce(memory, '{}'),
                'notices', coalesce(notices, '[]'))))
        FROM included
        UNION ALL
        SELECT * FROM attendrix_impl.news_items(
            ARRAY(SELECT id FROM course WHERE place < (SELECT place FROM bound)),
            (SELECT min(through) FROM included),
            ARRAY(SELECT unnest(item_ids) FROM included),
            EXISTS (SELECT FROM included WHERE revisions IS NOT NULL))
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.news_input IS
    'All that these students'' news is made from: each Part of crates/rules/src/news/input.rs.';
