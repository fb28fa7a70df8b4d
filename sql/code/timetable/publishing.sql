-- Publishing what the door lets through. The caller has locked attendrix_impl.publishing.

CREATE FUNCTION attendrix_impl.calendar_audience_of(items attendrix_impl.published[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'groups', jsonb_agg(jsonb_build_array(course_id, lab_group))
                FILTER (WHERE kind = 'class'),
            'user_ids', jsonb_agg(DISTINCT teacher_id) FILTER (WHERE teacher_id IS NOT NULL),
            'course_codes', jsonb_agg(course_code) FILTER (WHERE kind = 'task'),
            'everyone', nullif(bool_or(kind = 'academic_event'), false))
        FROM unnest(items)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_audience_of IS
    'The message that syncs the calendars of these items'' students.';

CREATE FUNCTION attendrix_impl.queue_audience(audience jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    audience := jsonb_strip_nulls(audience);
    IF jsonb_path_exists(audience, '$.*[*]') THEN
        PERFORM attendrix_impl.enqueue('gcal_sync_queue', audience);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_audience IS
    'One message about many students'' calendars, unless it names none.';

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

CREATE FUNCTION attendrix_impl.may_be_news(item attendrix_impl.published) RETURNS boolean
STABLE RETURN attendrix_impl.is_served(item) AND attendrix_impl.is_upcoming(item)
    AND ((item).kind <> 'academic_event' OR (item).starts_at <= now() + interval '14 days');
COMMENT ON FUNCTION attendrix_impl.may_be_news IS
    'Whether students may have to hear that an item is now so, or is no longer.';

CREATE FUNCTION attendrix_impl.had_students(class attendrix_impl.published) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.enrolment
    WHERE attendrix_impl.attends(enrolment, (class).course_id, (class).lab_group, (class).ends_at)
      AND NOT is_teacher
);
COMMENT ON FUNCTION attendrix_impl.had_students IS
    'Whether anyone had a seat in a class''s course and group at its time.';

CREATE FUNCTION attendrix_impl.publish_items(
    of_kind text, selection attendrix_impl.selection, number bigint, may_announce boolean,
    OUT changed bigint, OUT has_revisions boolean, OUT courses jsonb
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    calendars jsonb;
    recounted text[];
BEGIN
    WITH step AS MATERIALIZED (
        SELECT was, becomes, announce AND may_announce AS announce,
               CASE WHEN attendrix_impl.content_hash(was)
                         IS DISTINCT FROM attendrix_impl.content_hash(becomes)
                    THEN attendrix_impl.verb(was, becomes)
               END AS verb,
               attendrix_impl.may_be_news(was) OR attendrix_impl.may_be_news(becomes) AS is_news,
               CASE WHEN (was).item_id IS NOT NULL THEN (was).item_id
                    -- Its id may have been another item's first.
                    WHEN (SELECT true FROM attendrix_impl.published
                          WHERE item_id = (becomes).app_id) THEN gen_random_uuid()
                    ELSE (becomes).app_id
               END AS item_id
        FROM attendrix_impl.steps(of_kind, selection)
    ), passed AS (
        DELETE FROM attendrix_impl.waiting
        WHERE attendrix_impl.is_leaving(waiting, selection) AND (kind = of_kind) IS TRUE
        RETURNING waiting.courses, state, audience, was_audience
    ), stored AS (
        INSERT INTO attendrix_impl.published
        SELECT step.item_id, kind, app_id, course_id, lab_group, course_code, batch_ids,
               course_name, title, task_type, description, venue, starts_at, ends_at, is_exam,
               is_extra, is_on, is_gone,
               coalesce((was).revision + (verb IS NOT NULL)::integer, 0),
               CASE WHEN verb IS NULL THEN (was).revised_at ELSE clock_timestamp() END,
               teacher_id, details, halls
        FROM step, LATERAL (SELECT (becomes).*) AS item
        ON CONFLICT (item_id) DO UPDATE
        SET app_id = excluded.app_id, course_id = excluded.course_id,
            lab_group = excluded.lab_group, course_code = excluded.course_code,
            batch_ids = excluded.batch_ids, course_name = excluded.course_name,
            title = excluded.title, task_type = excluded.task_type,
            description = excluded.description, venue = excluded.venue,
            starts_at = excluded.starts_at, ends_at = excluded.ends_at, is_exam = excluded.is_exam,
            is_extra = excluded.is_extra, is_on = excluded.is_on, is_gone = excluded.is_gone,
            revision = excluded.revision, revised_at = excluded.revised_at,
            teacher_id = excluded.teacher_id, details = excluded.details, halls = excluded.halls
    ), relabelled AS (
        -- A class that goes to a course or group in which nobody sat then has only been renamed.
        SELECT item_id, (was).course_id, attendrix_impl.group_key((was).lab_group) AS lab_group,
               attendrix_impl.had_students(becomes) AS is_corrected,
               attendrix_impl.had_students(was) AS was_attended
        FROM step
        WHERE (was).kind = 'class' AND (becomes).ends_at <= now()
          AND ((was).course_id, attendrix_impl.group_key((was).lab_group)) IS DISTINCT FROM
              ((becomes).course_id, attendrix_impl.group_key((becomes).lab_group))
    ), corrected AS (
        DELETE FROM attendrix_impl.former_label
        WHERE item_id = ANY (ARRAY(SELECT item_id FROM relabelled WHERE is_corrected))
    ), renamed AS (
        INSERT INTO attendrix_impl.former_label
        SELECT item_id, course_id, lab_group FROM relabelled WHERE was_attended AND NOT is_corrected
        ON CONFLICT DO NOTHING
    ), side AS NOT MATERIALIZED (
        -- Both those who had it and those who get it.
        SELECT step.*, item FROM step, LATERAL (VALUES (was), (becomes)) AS version (item)
        WHERE verb IS NOT NULL AND (item).kind IS NOT NULL
    ), revised AS (
        INSERT INTO attendrix_impl.revision (change, item_id, course, verb, before, is_announced)
        SELECT number, item_id, course, verb, attendrix_impl.version(was),
               announce AND is_news IS TRUE
        FROM step, LATERAL (VALUES
            (attendrix_impl.course_of(becomes)),
            (CASE WHEN (was).kind IS NOT NULL THEN nullif(
                attendrix_impl.course_of(was), attendrix_impl.course_of(becomes)) END)
        ) AS hands (course)
        -- A past class that is loaded must not make its course look as if it had already met.
        WHERE verb <> 'edited' AND course IS NOT NULL
          AND (is_news OR verb = 'added' AND of_kind = 'class' AND (becomes).is_on)
        RETURNING 1
    )
    SELECT (SELECT count(verb) FROM step),
           EXISTS (SELECT FROM revised),
           (SELECT jsonb_object_agg(course, gains) FROM (
                SELECT course, bool_or(nullif(audience, was_audience) IS NOT NULL) AS gains
                FROM passed, unnest(passed.courses) AS course
                WHERE state <> 'undone'
                GROUP BY course
            ) AS of_course),
           attendrix_impl.calendar_audience_of(ARRAY(
               SELECT DISTINCT ON (
                   (item).course_id, (item).lab_group, (item).course_code, (item).teacher_id) item
               FROM side
               WHERE attendrix_impl.is_upcoming(was) OR attendrix_impl.is_upcoming(becomes))),
           ARRAY(SELECT DISTINCT (item).course_id FROM side
                 WHERE of_kind = 'class' AND (item).starts_at <= now())
    INTO changed, has_revisions, courses, calendars, recounted;
    PERFORM attendrix_impl.resync(calendars);
    IF recounted <> '{}' THEN
        PERFORM attendrix_impl.request_scan('attendance', ARRAY(
            SELECT DISTINCT user_id FROM attendrix_impl.enrolment
            WHERE course_id = ANY (recounted)));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.publish_items IS
    'Publishes the selected rows of a kind, as the change of this number. Returns how '
    'many items changed, and for each of their courses whether a group of it gained a class.';

CREATE FUNCTION attendrix_impl.publish_seats(students uuid[], number bigint, may_announce boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    -- As at the first setup(), or in a load that follows it. Nobody can have joined late yet.
    is_outset boolean := NOT EXISTS (
        SELECT FROM attendrix_impl.published
        WHERE kind = 'class' AND starts_at <= now() AND revised_at < (
            SELECT max(since) FROM attendrix_impl.waiting_seat WHERE user_id = ANY (students)));
BEGIN
    INSERT INTO attendrix_impl.seat_revision (user_id, change, before, is_announced)
    SELECT user_id, number, (
               SELECT jsonb_object_agg(course, (
                   SELECT attendrix_impl.seat_version(seat) FROM attendrix_impl.seat
                   WHERE seat.user_id = waiting.user_id AND (seat.course_id = course) IS TRUE))
               FROM unnest(courses) AS course),
           announce AND may_announce
    FROM attendrix_impl.waiting_seat AS waiting
    WHERE user_id = ANY (students) AND courses <> '{}' AND number IS NOT NULL;

    UPDATE attendrix_impl.enrolment
    SET valid_to = waiting.since
    FROM attendrix_impl.waiting_seat AS waiting
    WHERE waiting.user_id = ANY (students)
      AND enrolment.user_id = ANY (ARRAY[waiting.user_id])
      AND (enrolment.course_id = ANY (waiting.ended) AND enrolment.valid_to = 'infinity') IS TRUE;

    WITH passed AS (
        DELETE FROM attendrix_impl.waiting_seat WHERE user_id = ANY (students)
        RETURNING begun, since
    )
    INSERT INTO attendrix_impl.enrolment
    SELECT user_id, course_id, lab_group, required, batch_id,
           coalesce(valid_from, CASE
               WHEN is_outset AND NOT EXISTS (
                   SELECT FROM attendrix_impl.enrolment WHERE user_id = seat.user_id OFFSET 0)
               THEN '-infinity' ELSE since
           END),
           valid_to, further_groups, is_teacher
    FROM passed, jsonb_populate_recordset(NULL::attendrix_impl.enrolment, begun) AS seat
    ON CONFLICT DO NOTHING;

    PERFORM attendrix_impl.resync(jsonb_build_object('user_ids', students[place:place + 1999])),
            attendrix_impl.request_scan('attendance', students[place:place + 1999])
    FROM generate_series(1, cardinality(students), 2000) AS place;
END $$;
COMMENT ON FUNCTION attendrix_impl.publish_seats IS
    'Publishes these students'' waiting seats, as the change of this number if there is one.';
