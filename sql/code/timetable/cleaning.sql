-- The app's classes, tasks and academic events in the form in which they are published: text cut to
-- its limits, and a row that cannot be served marked as faulty. Each function gives the rows with
-- these ids, or with NULL all.

CREATE FUNCTION attendrix_impl.is_time_range(starts_at timestamptz, ends_at timestamptz)
RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN starts_at > '1970-01-01Z' AND starts_at < '9999-01-01Z' AND ends_at < '9999-01-01Z'
    THEN ends_at AT TIME ZONE 'UTC' >= starts_at AT TIME ZONE 'UTC' + interval '1 second'
    ELSE false
END;
COMMENT ON FUNCTION attendrix_impl.is_time_range IS
    'Whether a calendar can hold an event with these times.';

CREATE FUNCTION attendrix_impl.is_instant(at timestamptz) RETURNS boolean
IMMUTABLE RETURN at > '1970-01-01Z' AND at < '9998-12-31Z';
COMMENT ON FUNCTION attendrix_impl.is_instant IS
    'Whether a calendar can hold an event at this time.';

CREATE FUNCTION attendrix_impl.cleaned_classes(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH class AS MATERIALIZED (
        SELECT DISTINCT ON (class_id)
               class_id,
               CASE WHEN attendrix_impl.is_usable_id(course_id) THEN course_id ELSE '' END
                   AS course_id,
               attendrix_impl.cut(lab_group, 500) AS lab_group,
               CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END
                   AS reason,
               attendrix_impl.cut(venue, 500) AS venue,
               starts_at, ends_at,
               is_extra_class IS TRUE AS is_extra,
               is_cancelled IS NOT TRUE AS is_on,
               attendrix_impl.is_time_range(starts_at, ends_at) AS is_sound
        FROM attendrix_app.classes
        WHERE class_id IS NOT NULL AND (ids IS NULL OR class_id = ANY (ids))
    ), named AS (
        SELECT course_id, course.code, course.name
        FROM (SELECT DISTINCT course_id FROM class) AS offered,
             attendrix_impl.course(course_id) AS course
    )
    SELECT NULL::uuid, 'class', class_id, course_id, lab_group, named.code, NULL::text[],
           named.name, NULL, NULL, reason, venue,
           CASE WHEN is_sound THEN starts_at END, CASE WHEN is_sound THEN ends_at END,
           false AS is_exam, is_extra, is_on, NOT is_sound AS is_faulty, false AS is_gone,
           0 AS revision, now()
    FROM class
    FULL JOIN named USING (course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_classes IS 'The app''s classes, fit to be published.';

-- It must look at all that cleaned_classes() and course() do, at a fraction of the cost.
CREATE FUNCTION attendrix_impl.suspect_classes() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
DECLARE
    most constant integer := 2000;
    ids uuid[];
BEGIN
    ids := ARRAY(
        SELECT coalesce(class.class_id, item.app_id)
        FROM attendrix_app.classes AS class
        FULL JOIN (SELECT * FROM attendrix_impl.published WHERE kind = 'class' AND NOT is_gone)
            AS item ON item.app_id = class.class_id
        WHERE item.is_faulty IS NOT FALSE OR class.class_id IS NULL OR (
            class.course_id, attendrix_impl.cut(class.lab_group, 500),
            CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END,
            attendrix_impl.cut(class.venue, 500), class.starts_at, class.ends_at,
            is_extra_class IS TRUE, is_cancelled IS NOT TRUE
        ) IS DISTINCT FROM (
            item.course_id, item.lab_group, item.description, item.venue, item.starts_at,
            item.ends_at, item.is_extra, item.is_on)
        UNION ALL
        SELECT app_id FROM attendrix_impl.published
        WHERE kind = 'class' AND course_id = ANY (ARRAY(
            SELECT course_id
            FROM (SELECT DISTINCT course_id, course_code, course_name FROM attendrix_impl.published
                  WHERE kind = 'class' AND NOT is_gone) AS named
            LEFT JOIN attendrix_impl.offering USING (course_id)
            LEFT JOIN attendrix_app.courses AS course ON course.course_code = named.course_code
            WHERE (named.course_code, named.course_name) IS DISTINCT FROM (
                coalesce(offering.course_code, split_part(course_id, '_', 1)),
                coalesce(attendrix_impl.cut(course.course_name, 1000), named.course_code))))
        LIMIT most + 1);
    RETURN CASE WHEN cardinality(ids) <= most THEN array_remove(ids, NULL) END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.suspect_classes IS
    'The few classes outside which the app is as published; NULL if they are not few.';

CREATE FUNCTION attendrix_impl.is_sound_task(
    due_at timestamptz, exam_starts_at timestamptz, exam_ends_at timestamptz
) RETURNS boolean
IMMUTABLE RETURN CASE
    WHEN exam_starts_at IS NULL THEN attendrix_impl.is_instant(due_at) IS NOT FALSE
    WHEN exam_ends_at IS NULL THEN attendrix_impl.is_instant(exam_starts_at)
    ELSE attendrix_impl.is_time_range(exam_starts_at, exam_ends_at)
END;
COMMENT ON FUNCTION attendrix_impl.is_sound_task IS
    'Whether a task''s times, if any, can be served.';

CREATE FUNCTION attendrix_impl.cleaned_tasks(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (task_id)
           NULL::uuid, 'task', task_id, NULL, NULL, judged.code,
           CASE WHEN batch_id IS NOT NULL THEN ARRAY[left(batch_id, 500)] END,
           attendrix_impl.course_name(judged.code),
           attendrix_impl.cut(title, 500),
           left(task_type, 100),
           left(description, 4000),
           attendrix_impl.cut(venue, 500),
           CASE WHEN judged.is_sound THEN coalesce(exam_starts_at, due_at) END,
           CASE WHEN judged.is_sound AND exam_starts_at IS NOT NULL
                THEN coalesce(exam_ends_at, exam_starts_at + interval '1 hour')
           END,
           exam_starts_at IS NOT NULL AS is_exam, false AS is_extra, is_visible IS TRUE AS is_on,
           NOT judged.is_sound AS is_faulty, false AS is_gone, 0 AS revision, now()
    FROM attendrix_app.tasks
    CROSS JOIN LATERAL (
        SELECT CASE WHEN attendrix_impl.is_usable_id(course_code) THEN course_code ELSE '' END,
               attendrix_impl.is_sound_task(due_at, exam_starts_at, exam_ends_at)
    ) AS judged (code, is_sound)
    WHERE task_id IS NOT NULL AND (ids IS NULL OR task_id = ANY (ids));
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_tasks IS 'The app''s tasks, fit to be published.';

CREATE FUNCTION attendrix_impl.is_date_range(first_day date, last_day date) RETURNS boolean
IMMUTABLE RETURN (first_day > '1970-01-01' AND last_day >= first_day AND last_day < '9998-12-31')
    IS TRUE;
COMMENT ON FUNCTION attendrix_impl.is_date_range IS
    'Whether a calendar can hold an event on these days.';

CREATE FUNCTION attendrix_impl.cleaned_events(ids uuid[]) RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH event AS (
        SELECT event_id,
               array_agg(DISTINCT left(batch_id, 500)) AS batch_ids,
               min(left(title, 500)) AS title,
               min(left(description, 4000)) AS description,
               min(first_day) AS first_day,
               min(last_day) AS last_day
        FROM attendrix_app.academic_events
        WHERE event_id IS NOT NULL AND (ids IS NULL OR event_id = ANY (ids))
        GROUP BY event_id
    )
    SELECT NULL::uuid, 'academic_event', event_id, NULL, NULL, NULL, batch_ids, NULL, title, NULL,
           description, NULL,
           CASE WHEN is_sound THEN first_day::timestamp AT TIME ZONE 'UTC' END,
           CASE WHEN is_sound THEN (last_day + 1)::timestamp AT TIME ZONE 'UTC' END,
           false AS is_exam, false AS is_extra, true AS is_on, NOT is_sound AS is_faulty,
           false AS is_gone, 0 AS revision, now()
    FROM event, attendrix_impl.is_date_range(first_day, last_day) AS is_sound;
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_events IS
    'The app''s academic events, fit to be published. They run between midnights UTC.';

CREATE FUNCTION attendrix_impl.app_ids(of_kind text) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN RETURN ARRAY(SELECT class_id FROM attendrix_app.classes);
        WHEN 'task' THEN RETURN ARRAY(SELECT task_id FROM attendrix_app.tasks);
        ELSE RETURN ARRAY(SELECT event_id FROM attendrix_app.academic_events);
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.app_ids IS 'The ids of all the app''s rows of a kind.';

CREATE FUNCTION attendrix_impl.cleaned(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_classes(ids);
        WHEN 'task' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_tasks(ids);
        WHEN 'academic_event' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_events(ids);
    END CASE;
EXCEPTION WHEN data_exception THEN
    -- Such as a value that the adapter cannot cast. Halving finds its row, which stays as it is.
    ids := ARRAY(SELECT DISTINCT unnest(coalesce(ids, attendrix_impl.app_ids(of_kind))));
    IF cardinality(ids) <= 1 THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.published WHERE app_id = ANY (ids) AND kind = of_kind;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.cleaned(of_kind, ids[:cardinality(ids) / 2])
        UNION ALL
        SELECT * FROM attendrix_impl.cleaned(of_kind, ids[cardinality(ids) / 2 + 1:]);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned IS 'The app''s rows of one kind, fit to be published.';

CREATE FUNCTION attendrix_impl.lock_source(of_kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE of_kind
        WHEN 'class' THEN PERFORM FROM attendrix_app.classes, attendrix_app.courses LIMIT 0;
        WHEN 'task' THEN PERFORM FROM attendrix_app.tasks, attendrix_app.courses LIMIT 0;
        WHEN 'academic_event' THEN PERFORM FROM attendrix_app.academic_events LIMIT 0;
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_source IS
    'Takes a reader''s locks on what a kind is read from, so that a later snapshot has any '
    'TRUNCATE together with its touch.';

CREATE FUNCTION attendrix_impl.item_kinds() RETURNS text[]
IMMUTABLE RETURN ARRAY['class', 'task', 'academic_event'];
COMMENT ON FUNCTION attendrix_impl.item_kinds IS 'The kinds of item that are published.';
