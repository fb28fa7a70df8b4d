-- For a timetable office: holding changes, seeing them, and letting them go.

CREATE FUNCTION attendrix_impl.lock_publishing() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM FROM attendrix_impl.publishing FOR UPDATE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_publishing IS
    'Waits until nobody else is publishing, and keeps it so.';

CREATE FUNCTION attendrix.hold_changes() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_publishing();
    UPDATE attendrix_impl.publishing SET held_at = coalesce(held_at, now()), due_at = NULL;
END $$;
COMMENT ON FUNCTION attendrix.hold_changes IS
    'Publishes no change to a class, seat, task or academic event until release_changes(). A '
    'restart keeps the hold.';

CREATE FUNCTION attendrix_impl.whole_selection(wanted jsonb DEFAULT NULL)
RETURNS attendrix_impl.selection
IMMUTABLE RETURN
    ROW(attendrix_impl.item_kinds(), NULL, true, '{}', wanted)::attendrix_impl.selection;
COMMENT ON FUNCTION attendrix_impl.whole_selection IS
    'The selection that takes all that can be right, of these courses or of all.';

CREATE FUNCTION attendrix_impl.courses_concerning(people uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN (
        WITH own (id) AS MATERIALIZED (
            SELECT course_id FROM attendrix_impl.seat WHERE user_id = ANY (people)
            UNION
            SELECT unnest(courses) FROM attendrix_impl.waiting_seat WHERE user_id = ANY (people)
            UNION
            SELECT course_id FROM attendrix_impl.published WHERE teacher_id = ANY (people)
            UNION
            SELECT seen ->> 'course_id' FROM attendrix_impl.waiting
            WHERE seen ->> 'teacher_id' = ANY (people::text[])
        )
        -- Academic events are of the course "", and a marker may be of "*".
        SELECT '{"": true, "*": true}' || coalesce(jsonb_object_agg(key, true), '{}')
        FROM own, attendrix_impl.course(id) AS course,
             unnest(ARRAY[id, course.code, course.name]) AS key
        WHERE key IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.courses_concerning IS
    'As keys, the ids, codes and names of all courses whose waiting rows may be news to them.';

CREATE FUNCTION attendrix_impl.release_scanned(
    door attendrix_impl.publishing, announce boolean, only_for uuid[] DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    number bigint := door.change + 1;
    result record := attendrix_impl.publish(door, attendrix_impl.whole_selection(
        CASE WHEN only_for IS NOT NULL THEN attendrix_impl.courses_concerning(only_for) END
    ), announce);
    students uuid[] := ARRAY(
        SELECT user_id FROM attendrix_impl.waiting_seat
        WHERE only_for IS NULL OR user_id = ANY (only_for));
BEGIN
    door := attendrix_impl.end_accident(result.door);
    IF students <> '{}' THEN
        door.change := number;
        PERFORM attendrix_impl.publish_seats(students, number, announce);
    END IF;
    door.held_at := NULL;
    door.due_at := NULL;
    PERFORM attendrix_impl.save_door(door);
    PERFORM attendrix_impl.wake('notification_queue');
    RETURN result.changed + cardinality(students);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_scanned IS
    'Publishes all that waits or, for a preview, what concerns some people.';

CREATE FUNCTION attendrix_impl.release_all(announce boolean, silent_from timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    scanned record;
BEGIN
    PERFORM attendrix_impl.require('announce', announce IS NOT NULL);
    PERFORM attendrix_impl.lock_publishing();
    scanned := attendrix_impl.scan(attendrix_impl.sources(), everywhere => true);
    UPDATE attendrix_impl.waiting SET announce = false WHERE since >= silent_from;
    UPDATE attendrix_impl.waiting_seat SET announce = false WHERE since >= silent_from;
    RETURN attendrix_impl.release_scanned(scanned.door, announce);
END $$;
COMMENT ON FUNCTION attendrix_impl.release_all IS
    'release_changes(), on the tables as they are here. What began to wait at silent_from or later '
    'is not announced.';

CREATE FUNCTION attendrix.release_changes(announce boolean DEFAULT true) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.await_source();
    RETURN attendrix_impl.release_all(announce);
END $$;
COMMENT ON FUNCTION attendrix.release_changes IS
    'Publishes all that waits at once, with pushes or without, and ends a hold. Returns how many '
    'items, and students'' seats, changed.';

CREATE FUNCTION attendrix_impl.shown(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN CASE WHEN NOT (item).is_gone THEN jsonb_strip_nulls(
    to_jsonb(item) - '{item_id,kind,app_id,is_gone,revision,revised_at}'::text[]
) END;
COMMENT ON FUNCTION attendrix_impl.shown IS 'An item as pending_changes shows it; NULL for none.';

CREATE TYPE attendrix_impl.pending_change AS (
    kind text, id uuid, change text, before jsonb, after jsonb, students bigint,
    publishes_at timestamptz, announced boolean, why text
);
COMMENT ON TYPE attendrix_impl.pending_change IS 'A row of attendrix.pending_changes.';

CREATE FUNCTION attendrix_impl.audience_of(item attendrix_impl.published) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'kind', (item).kind, 'course', attendrix_impl.course_of(item), 'lab_group', (item).lab_group,
    'batch_ids', (item).batch_ids, 'teacher_id', (item).teacher_id);
COMMENT ON FUNCTION attendrix_impl.audience_of IS 'Whom an item is for, which many items share.';

CREATE FUNCTION attendrix_impl.wait_of(
    door attendrix_impl.publishing, since timestamptz, OUT why text, OUT leaves_at timestamptz
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settle interval := attendrix_impl.setting('settle_delay');
BEGIN
    IF door.held_at IS NOT NULL THEN
        why := 'hold';
    ELSIF door.is_alarming AND since <= door.accident_at THEN
        why := 'accident';
        leaves_at := attendrix_impl.accident_ends_at(door);
    ELSE
        why := 'settling';
        leaves_at := greatest(now(), least(
            door.changed_at + settle, greatest(attendrix_impl.overdue_at(door), now() + settle)));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.wait_of IS
    'Why an item that has waited since then does so, and until when.';

CREATE FUNCTION attendrix_impl.pending_items(
    door attendrix_impl.publishing, wanted jsonb DEFAULT NULL
) RETURNS SETOF attendrix_impl.pending_change
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH step AS MATERIALIZED (
        SELECT was, becomes, announce, coalesce(since, now()) AS since
        FROM unnest(attendrix_impl.item_kinds()) AS kind,
             attendrix_impl.steps(kind, attendrix_impl.whole_selection(wanted))
        WHERE attendrix_impl.content_hash(was) IS DISTINCT FROM attendrix_impl.content_hash(becomes)
        UNION ALL
        SELECT (SELECT item FROM attendrix_impl.published_rows(waiting.kind, ARRAY[waiting.app_id])
                    AS item),
               jsonb_populate_record(NULL::attendrix_impl.published, seen), announce, NULL
        FROM attendrix_impl.waiting
        WHERE state = 'faulty' AND (wanted IS NULL OR wanted ?| (courses || (seen ->> 'course_id')))
    ), pending AS MATERIALIZED (
        SELECT *, jsonb_build_array(
                   attendrix_impl.audience_of(was), attendrix_impl.audience_of(becomes)
               ) AS audiences
        FROM step LEFT JOIN (
            SELECT since, wait.*
            FROM (SELECT DISTINCT since FROM step WHERE since IS NOT NULL) AS distinct_times,
                 attendrix_impl.wait_of(door, since) AS wait
        ) AS waits USING (since)
    ), reach AS (
        SELECT audiences, (
            SELECT count(DISTINCT student)
            FROM jsonb_to_recordset(audiences) AS audience (
                     kind text, course text, lab_group text, batch_ids text[], teacher_id uuid),
                 attendrix_impl.students_of(kind, course, lab_group, batch_ids, teacher_id)
                     AS student
        ) AS students
        FROM (SELECT DISTINCT audiences FROM pending) AS distinct_audiences
    )
    SELECT (becomes).kind, (becomes).app_id, attendrix_impl.verb(was, becomes),
           attendrix_impl.shown(was), attendrix_impl.shown(becomes), reach.students,
           leaves_at, pending.announce OR attendrix_impl.verb(was, becomes) = 'edited',
           coalesce(why, 'problem')
    FROM pending
    FULL JOIN reach USING (audiences)
    ORDER BY least((was).starts_at, (becomes).starts_at), (becomes).app_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.pending_items IS
    'The classes, tasks and events that wait, of these courses or of all.';

CREATE FUNCTION attendrix_impl.waiting_courses() RETURNS TABLE (course text, changes bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET work_mem = '32MB' AS $$
BEGIN
    RETURN QUERY
    -- A row that is back under another id cancels out.
    SELECT key, greatest(sum(net) FILTER (WHERE net > 0), -sum(net) FILTER (WHERE net < 0))::bigint
    FROM (
        SELECT coalesce(seen ->> 'course_id', courses[1], '') AS key, 1 AS net
        FROM attendrix_impl.waiting WHERE state = 'faulty'
        UNION ALL
        SELECT courses[1], sum(sign)
        FROM attendrix_impl.waiting,
             LATERAL (VALUES (content, 1), (was_content, -1)) AS side (hash, sign)
        WHERE state IN ('changed', 'vanished') AND hash IS NOT NULL
        GROUP BY hash, courses[1]
    ) AS counted
    WHERE net <> 0
    GROUP BY key;
END $$;
COMMENT ON FUNCTION attendrix_impl.waiting_courses IS
    'The courses whose items wait, and about how many do.';

CREATE FUNCTION attendrix_impl.pending_seats(
    door attendrix_impl.publishing, most integer DEFAULT NULL
) RETURNS SETOF attendrix_impl.pending_change
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    hidden constant text[] := '{user_id,valid_from,valid_to}';
BEGIN
    RETURN QUERY
    SELECT 'seat', user_id,
           CASE WHEN waiting.courses = '{}' THEN 'edited'
                WHEN NOT loses THEN 'added'
                WHEN is_incomplete THEN 'removed'
                ELSE 'moved'
           END,
           (SELECT jsonb_agg(jsonb_strip_nulls(to_jsonb(enrolment)) - hidden ORDER BY course_id)
            FROM attendrix_impl.enrolment
            WHERE enrolment.user_id = waiting.user_id AND course_id = ANY (ended)
              AND valid_to = 'infinity'),
           (SELECT jsonb_agg(entry - hidden) FROM jsonb_array_elements(begun) AS entry),
           1::bigint, CASE WHEN door.held_at IS NULL THEN leaves_at END, announce,
           CASE WHEN door.held_at IS NULL THEN why ELSE 'hold' END
    FROM attendrix_impl.waiting_seat AS waiting
    FULL JOIN attendrix_impl.seat_waits(door, '{}') USING (user_id)
    ORDER BY user_id
    LIMIT most;
END $$;
COMMENT ON FUNCTION attendrix_impl.pending_seats IS
    'The students whose seats wait, or the first few.';

CREATE FUNCTION attendrix_impl.find_pending_changes() RETURNS SETOF attendrix_impl.pending_change
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET lock_timeout = '2s' AS $$
DECLARE
    door attendrix_impl.publishing;
    -- Writes that fired no trigger may be the caller's own.
    has_written boolean := pg_current_xact_id_if_assigned() IS NOT NULL;
BEGIN
    PERFORM attendrix_impl.require_attached();
    SELECT * INTO door FROM attendrix_impl.publishing;
    IF attendrix_impl.may_look() AND door.has_begun
       AND (has_written OR attendrix_impl.due_sources() <> '{}')
    THEN
        BEGIN
            PERFORM FROM attendrix_impl.publishing FOR UPDATE;
            door := (attendrix_impl.scan(attendrix_impl.sources(), everywhere => has_written)).door;
        EXCEPTION WHEN lock_not_available OR serialization_failure THEN
            -- Someone is publishing, and the last scan is the best there is.
            NULL;
        END;
    END IF;
    RETURN QUERY
    SELECT * FROM attendrix_impl.pending_items(door)
    UNION ALL
    SELECT * FROM attendrix_impl.pending_seats(door);
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix_impl.find_pending_changes IS 'The rows of attendrix.pending_changes.';

CREATE VIEW attendrix.pending_changes AS
SELECT kind, id, change, before, after, students, publishes_at, announced, why
FROM attendrix_impl.find_pending_changes();
COMMENT ON VIEW attendrix.pending_changes IS
    'Each class, task, academic event or student''s seats that the app has otherwise than it is '
    'published, the caller''s own transaction included. It is added, removed, cancelled, restored, '
    'moved or edited, and waits for: settling, seats, accident, hold or problem. With no '
    'publishes_at it waits for a person.';
