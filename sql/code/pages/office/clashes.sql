-- What the office is warned of before it puts a class somewhere.

CREATE FUNCTION attendrix_impl.clashes_of(steps attendrix_impl.step[], undone bigint)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN (
        WITH placed AS MATERIALIZED (
            SELECT class_id, attendrix_impl.audience_of(item) AS audience, (after).*,
                   -- Whoever was double-booked before is so whatever the room.
                   ((before).starts_at, (before).ends_at, (before).is_cancelled)
                       IS DISTINCT FROM ((after).starts_at, (after).ends_at, false) AS has_new_time
            FROM unnest(steps)
            WHERE NOT (after).is_cancelled
            ORDER BY (after).starts_at LIMIT 60
        ), other AS MATERIALIZED (
            SELECT class.*, attendrix_impl.audience_of(class) AS audience
            FROM attendrix_impl.current_classes(ARRAY(
                SELECT DISTINCT class.class_id FROM placed
                JOIN attendrix_app.classes AS class
                  ON class.starts_at < placed.ends_at AND class.ends_at > placed.starts_at
                 AND class.starts_at > placed.starts_at - interval '1 day'
                WHERE class.class_id NOT IN (SELECT class_id FROM unnest(steps)))) AS class
            WHERE is_on
        ), member AS MATERIALIZED (
            SELECT audience, person
            FROM (SELECT audience FROM placed UNION SELECT audience FROM other) AS used,
                 attendrix_impl.students_of('class', audience ->> 'course',
                                            audience ->> 'lab_group', NULL,
                                  (audience ->> 'teacher_id')::uuid) AS person
        ), shared AS MATERIALIZED (
            SELECT own.audience AS own, others.audience AS others, array_agg(person) AS people
            FROM member AS own JOIN member AS others USING (person)
            WHERE own.audience IN (SELECT audience FROM placed WHERE has_new_time)
            GROUP BY 1, 2
        ), clash (at, shown) AS (
            SELECT placed.starts_at, jsonb_build_object(
                'title', other.course_name, 'starts_at', other.starts_at, 'ends_at', other.ends_at,
                'room', CASE WHEN is_same_room THEN other.venue END, 'people', cardinality(people),
                'names', (SELECT jsonb_agg(value -> 0)
                          FROM jsonb_each(attendrix_impl.names_of(people[:3]))))
            FROM placed
            JOIN other ON other.starts_at < placed.ends_at AND other.ends_at > placed.starts_at
            LEFT JOIN shared ON (own, others) = (placed.audience, other.audience) AND has_new_time
            CROSS JOIN LATERAL (
                SELECT nullif(attendrix_impl.folded(placed.venue), '')
                    = attendrix_impl.folded(other.venue)
            ) AS judged (is_same_room)
            WHERE is_same_room OR people IS NOT NULL
            UNION ALL
            SELECT min(placed.starts_at), jsonb_build_object(
                'title', event.title, 'starts_at', min(placed.starts_at), 'is_holiday', true)
            FROM placed
            -- As the app has them, for one may be waiting.
            JOIN (SELECT DISTINCT left(title, 200) AS title, first_day, last_day
                  FROM attendrix_app.academic_events
                  WHERE event_id IN (SELECT event_id FROM attendrix_app.holidays)) AS event
              ON placed.starts_at::date BETWEEN first_day AND last_day
            WHERE has_new_time
            GROUP BY placed.starts_at::date, event.title
            UNION ALL
            SELECT min(starts_at), jsonb_build_object(
                'title', concat('closed', ' (' || reason || ')'), 'starts_at', min(starts_at),
                'is_holiday', true)
            FROM placed
            JOIN attendrix_impl.closures() AS closure ON starts_at < until AND ends_at > since
            WHERE has_new_time AND closure.id IS DISTINCT FROM undone
            GROUP BY starts_at::date, reason
        )
        SELECT coalesce(jsonb_agg(shown ORDER BY at, shown), '[]') FROM clash);
END $$;
COMMENT ON FUNCTION attendrix_impl.clashes_of IS
    'The classes with which the first 60 of these would share a room or people, and the holidays '
    'and closed days on which they would fall.';
