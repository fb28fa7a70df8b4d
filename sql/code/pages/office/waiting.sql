-- What waits, a few courses at a time, so that the page is quick however much that is.

CREATE FUNCTION attendrix_impl.door_mark() RETURNS text
STABLE RETURN (
    SELECT md5(concat(extract(epoch FROM changed_at), ' ', extract(epoch FROM held_at)))
    FROM attendrix_impl.publishing
);
COMMENT ON FUNCTION attendrix_impl.door_mark IS
    'What a form sends back, to show what it saw waiting.';

CREATE FUNCTION attendrix_impl.samples_for(people uuid[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    RETURN CASE WHEN people = '{}' THEN '[]'
                WHEN NOT attendrix_impl.is_reading_bulk() THEN attendrix_impl.messages_for(people)
           END;
EXCEPTION WHEN lock_not_available THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.samples_for IS
    'messages_for(), or NULL while the workers are busy with a large change.';

CREATE FUNCTION attendrix_impl.people_of(changes attendrix_impl.pending_change[])
RETURNS TABLE (user_id uuid, likeness text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT person, string_agg(audience, ' ' ORDER BY audience) FROM (
        SELECT person, side::text
        FROM (
            SELECT DISTINCT kind, coalesce(course_id, course_code) AS course, lab_group, batch_ids,
                   teacher_id
            FROM unnest(changes), unnest(ARRAY[before, after]) AS version,
                 jsonb_to_record(CASE WHEN kind <> 'seat' THEN version END) AS whom (
                     course_id text, course_code text, lab_group text, batch_ids text[],
                     teacher_id uuid)
            WHERE version IS NOT NULL AND why <> 'problem'
        ) AS side, attendrix_impl.students_of(kind, course, lab_group, batch_ids, teacher_id)
            AS person
        UNION ALL
        SELECT id, concat(before, after) FROM unnest(changes) WHERE kind = 'seat'
    ) AS concerned (person, audience)
    GROUP BY person;
END $$;
COMMENT ON FUNCTION attendrix_impl.people_of IS
    'Those whom some changes concern. People of one likeness are concerned by the same.';

CREATE FUNCTION attendrix_impl.office_waiting(after_course text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    door attendrix_impl.publishing;
    mark text;
    whole record;
    changes attendrix_impl.pending_change[];
    people record;
BEGIN
    SELECT * INTO door FROM attendrix_impl.publishing;
    mark := attendrix_impl.door_mark();
    WITH course AS MATERIALIZED (
        SELECT * FROM attendrix_impl.waiting_courses()
    ), later AS (
        SELECT course, sum(course.changes) OVER (ORDER BY course) - course.changes AS earlier
        FROM course WHERE (course > after_course) IS NOT FALSE
    )
    SELECT (SELECT count(*) FROM course) AS courses,
           (SELECT coalesce(sum(course.changes), 0) FROM course) AS changes,
           coalesce(jsonb_object_agg(course, true) FILTER (WHERE earlier < 100), '{}') AS wanted,
           CASE WHEN bool_or(earlier >= 100) THEN max(course) FILTER (WHERE earlier < 100) END
               AS last_shown
    INTO whole FROM later;
    changes := ARRAY(SELECT one FROM attendrix_impl.pending_items(door, whole.wanted) AS one)
        || ARRAY(SELECT one FROM attendrix_impl.pending_seats(door, most => 50) AS one
                 WHERE after_course IS NULL);
    SELECT count(*) AS count, (array_agg(user_id ORDER BY user_id))[:60] AS first,
           coalesce((array_agg(user_id ORDER BY size DESC) FILTER (WHERE place = 1))[:3], '{}')
               AS samples
    INTO people
    FROM (SELECT user_id, count(*) OVER (PARTITION BY likeness) AS size,
                 row_number() OVER (PARTITION BY likeness ORDER BY user_id) AS place
          FROM attendrix_impl.people_of(changes)) AS ranked;
    RETURN json_build_object(
        'seen', mark, 'courses', whole.courses, 'changes', whole.changes,
        'last_shown', whole.last_shown, 'is_reading', attendrix_impl.is_reading_bulk(),
        'is_imported', attendrix_impl.imported_schema() IS NOT NULL,
        'seats', (SELECT count(*) FROM attendrix_impl.waiting_seat),
        'shown', ARRAY(
            SELECT to_jsonb(one) || jsonb_build_object('name', CASE kind
                WHEN 'seat' THEN attendrix_impl.names_of(ARRAY[id]) -> id::text ->> 0
                ELSE coalesce(coalesce(after, before) ->> 'course_name', 'Academic events')
            END)
            FROM unnest(changes[:400]) AS one),
        'people', people.count, 'names', attendrix_impl.names_of(people.first),
        'messages', attendrix_impl.samples_for(people.samples),
        'on_their_way', (SELECT count(*) FROM (
            SELECT FROM attendrix.notification_log
            WHERE due_at IS NOT NULL AND (due_at <= now() OR outcome = 'held')
            UNION ALL
            SELECT FROM attendrix_impl.push_call, unnest(user_ids)
            WHERE due_at IS NOT NULL) AS unsent));
END $$;
COMMENT ON FUNCTION attendrix_impl.office_waiting IS 'The page "waiting".';

CREATE FUNCTION attendrix_impl.hold_or_release(
    actor text, action text, form jsonb, fingerprint text
)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    summary text := 'Held all changes';
BEGIN
    IF action = 'hold' THEN
        PERFORM attendrix.hold_changes();
    ELSE
        PERFORM attendrix_impl.await_source(), attendrix_impl.lock_publishing();
        -- Also what the workers have yet to read.
        PERFORM attendrix_impl.save_door(
            (attendrix_impl.scan(attendrix_impl.sources(), everywhere => false)).door);
        IF attendrix_impl.door_mark() IS DISTINCT FROM form ->> 'seen' THEN
            PERFORM attendrix_impl.refuse(
                'Nothing was sent, because what waits has changed since you opened the page. '
                'Look at it again.');
        END IF;
        summary := 'Released ' || attendrix_impl.counted(attendrix_impl.release_scanned(
            (SELECT publishing FROM attendrix_impl.publishing), announce => action = 'release'
        ), 'change', 'changes') || CASE action WHEN 'release' THEN '' ELSE ' without messages' END;
    END IF;
    PERFORM attendrix_impl.record_action(actor, action, summary, fingerprint => fingerprint);
    RETURN '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.hold_or_release IS
    'The actions hold, release and release_silently. A release sends only what its page showed.';
