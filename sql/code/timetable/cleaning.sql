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

CREATE TYPE attendrix_impl.cleaned_row AS (item attendrix_impl.published, is_faulty boolean);
COMMENT ON TYPE attendrix_impl.cleaned_row IS
    'A row of the app''s. A faulty one cannot be right: its times, or an id that it shares.';

CREATE FUNCTION attendrix_impl.is_usable_details(details jsonb) RETURNS boolean
IMMUTABLE RETURN jsonb_typeof(details) = 'object' AND attendrix_impl.fits(details, 16384);
COMMENT ON FUNCTION attendrix_impl.is_usable_details IS
    'Whether a class''s further fields are an object that is small enough to be shown.';

CREATE FUNCTION attendrix_impl.class_details(
    title text, teacher_name text, link text, note text, further jsonb
) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    details jsonb := jsonb_strip_nulls(jsonb_build_object(
        'title', attendrix_impl.cut(title, 100),
        'teacher_name', attendrix_impl.cut(teacher_name, 200),
        -- A cut link would lead somewhere else.
        'link', CASE WHEN octet_length(link) <= 500 THEN attendrix_impl.cut(link, 500) END,
        'note', attendrix_impl.cut(note, 500)));
BEGIN
    IF attendrix_impl.is_usable_details(further) THEN
        SELECT jsonb_strip_nulls(
                   coalesce(jsonb_object_agg(key, attendrix_impl.cut(value, 500)), '{}')) || details
        INTO details
        FROM jsonb_each_text(further);
    END IF;
    RETURN nullif(details, '{}');
END $$;
COMMENT ON FUNCTION attendrix_impl.class_details IS
    'All that a class only shows, as one object of texts; NULL if there is none.';

-- The stock views lack the columns that attendrix_impl.further_column lists. A name that a view
-- does not have is found in the row of NULLs beside it.
CREATE FUNCTION attendrix_impl.cleaned_classes(ids uuid[]) RETURNS SETOF attendrix_impl.cleaned_row
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH listed AS (
        SELECT DISTINCT class.*
        FROM attendrix_impl.no_further_columns, LATERAL (
            SELECT class_id,
                   CASE WHEN attendrix_impl.is_usable_id(course_id) THEN course_id ELSE '' END
                       AS course_id,
                   attendrix_impl.cut(lab_group, 500) AS lab_group,
                   CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END
                       AS reason,
                   attendrix_impl.cut(venue, 500) AS venue,
                   CASE WHEN attendrix_impl.is_instant(starts_at) THEN starts_at END AS starts_at,
                   CASE WHEN attendrix_impl.is_instant(ends_at) THEN ends_at END AS ends_at,
                   is_extra_class IS TRUE AS is_extra,
                   is_cancelled IS NOT TRUE AS is_on,
                   attendrix.id(nullif(teacher_id::text, '')) AS teacher_id,
                   CASE WHEN num_nonnulls(title, teacher_name, link, note, details) > 0
                        THEN attendrix_impl.class_details(
                            title::text, teacher_name::text, link::text, note::text, details::jsonb)
                   END AS details
            FROM (SELECT * FROM attendrix_app.classes WHERE ids IS NULL AND class_id IS NOT NULL
                  UNION ALL
                  SELECT * FROM attendrix_app.classes
                  WHERE ids IS NOT NULL AND class_id = ANY (ids)) AS asked
        ) AS class
    ), class AS MATERIALIZED (
        SELECT DISTINCT ON (class_id) *, count(*) OVER (PARTITION BY class_id) > 1 AS is_shared
        FROM listed
        ORDER BY class_id, is_on DESC, starts_at
    ), named AS (
        SELECT course_id, course.code, course.name
        FROM (SELECT DISTINCT course_id FROM class) AS offered,
             attendrix_impl.course(course_id) AS course
    )
    SELECT ROW(NULL, 'class', class_id, course_id, lab_group, named.code, NULL, named.name, NULL,
               NULL, reason, venue, starts_at, ends_at, false, is_extra, is_on, false, 0, now(),
               teacher_id, details, NULL)::attendrix_impl.published,
           is_shared OR NOT attendrix_impl.is_time_range(starts_at, ends_at)
    FROM class
    FULL JOIN named USING (course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_classes IS 'The app''s classes, fit to be published.';

-- It must look at all that cleaned_classes() and course() do, at a fraction of the cost.
CREATE FUNCTION attendrix_impl.suspect_classes() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
DECLARE
    most constant integer := 20000;
    ids uuid[];
BEGIN
    ids := ARRAY(
        SELECT app_id FROM attendrix_impl.waiting WHERE kind = 'class'
        UNION ALL
        SELECT coalesce(class.class_id, item.app_id)
        FROM (
            SELECT own.* FROM attendrix_impl.no_further_columns, LATERAL (
                SELECT class_id, course_id, lab_group, is_cancelled, cancellation_reason, venue,
                       starts_at, ends_at, is_extra_class, teacher_id, title, teacher_name, link,
                       note, details
                FROM attendrix_app.classes
            ) AS own
        ) AS class
        FULL JOIN (SELECT * FROM attendrix_impl.published WHERE kind = 'class' AND NOT is_gone)
            AS item ON item.app_id = class.class_id
        WHERE item.app_id IS NULL OR class.class_id IS NULL OR (
            class.course_id, attendrix_impl.cut(class.lab_group, 500),
            CASE WHEN is_cancelled THEN attendrix_impl.cut(cancellation_reason, 1000) END,
            attendrix_impl.cut(class.venue, 500), class.starts_at, class.ends_at,
            is_extra_class IS TRUE, is_cancelled IS NOT TRUE,
            attendrix.id(nullif(class.teacher_id::text, '')),
            CASE WHEN num_nonnulls(class.title, teacher_name, link, note, class.details) > 0
                 THEN attendrix_impl.class_details(
                     class.title::text, teacher_name::text, link::text, note::text,
                     class.details::jsonb)
            END
        ) IS DISTINCT FROM (
            item.course_id, item.lab_group, item.description, item.venue, item.starts_at,
            item.ends_at, item.is_extra, item.is_on, item.teacher_id, item.details)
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
                coalesce(attendrix_impl.cut(course.course_name, 1000), offering.course_code,
                         CASE WHEN (SELECT attendrix_impl.has_own_tables()) THEN course_id
                              ELSE named.course_code
                         END))))
        LIMIT most + 1);
    RETURN CASE WHEN cardinality(ids) <= most THEN array_remove(ids, NULL) END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.suspect_classes IS
    'The few classes outside which the app is as published and nothing waits; NULL if they are not '
    'few.';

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

CREATE FUNCTION attendrix_impl.exam_halls(ids uuid[]) RETURNS TABLE (task_id uuid, halls jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT seat.task_id,
           jsonb_object_agg(user_id, attendrix_impl.cut(venue, 500) ORDER BY left(venue, 500))
    FROM attendrix_app.exam_seats AS seat
    WHERE user_id IS NOT NULL AND attendrix_impl.cut(venue, 500) IS NOT NULL
      AND (ids IS NULL OR seat.task_id = ANY (ids))
    GROUP BY seat.task_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.exam_halls IS 'Each exam''s halls, by student.';

CREATE FUNCTION attendrix_impl.early_task_batches(ids uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(task_id, batch_ids) FROM (
            SELECT task_id, array_agg(DISTINCT left(concat(batch_id), 500)) AS batch_ids
            FROM attendrix_app.early_tasks
            WHERE task_id IS NOT NULL AND (ids IS NULL OR task_id = ANY (ids))
            GROUP BY task_id
        ) AS early);
END $$;
COMMENT ON FUNCTION attendrix_impl.early_task_batches IS
    'By id, the batches that the tasks of a coming semester are for. An empty text is no batch.';

CREATE FUNCTION attendrix_impl.cleaned_tasks(ids uuid[]) RETURNS SETOF attendrix_impl.cleaned_row
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    early jsonb := attendrix_impl.early_task_batches(ids);
BEGIN
    RETURN QUERY
    WITH listed AS (
        SELECT DISTINCT task.*
        FROM attendrix_impl.no_further_columns, LATERAL (
            SELECT task_id, attendrix_impl.cut(lab_group::text, 500) AS lab_group,
                   CASE WHEN attendrix_impl.is_usable_id(course_code) THEN course_code ELSE '' END
                       AS code,
                   CASE WHEN batch_id IS NOT NULL THEN ARRAY[left(batch_id, 500)]
                        WHEN early ? task_id::text
                        THEN ARRAY(SELECT jsonb_array_elements_text(early -> task_id::text))
                   END AS batch_ids,
                   attendrix_impl.cut(title, 500) AS title,
                   left(task_type, 100) AS task_type,
                   left(description, 4000) AS description,
                   attendrix_impl.cut(venue, 500) AS venue,
                   due_at, exam_starts_at, exam_ends_at, is_visible IS TRUE AS is_on,
                   attendrix_impl.is_sound_task(due_at, exam_starts_at, exam_ends_at) AS is_sound
            FROM attendrix_app.tasks
            WHERE task_id IS NOT NULL AND (ids IS NULL OR task_id = ANY (ids))
        ) AS task
    ), task AS (
        SELECT DISTINCT ON (task_id) *, count(*) OVER (PARTITION BY task_id) > 1 AS is_shared
        FROM listed
        ORDER BY task_id, is_on DESC
    )
    SELECT ROW(NULL, 'task', task_id, NULL, lab_group, code, batch_ids,
               attendrix_impl.course_name(code, code), title, task_type, description, venue,
               CASE WHEN is_sound THEN coalesce(exam_starts_at, due_at) END,
               CASE WHEN is_sound AND exam_starts_at IS NOT NULL
                    THEN coalesce(exam_ends_at, exam_starts_at + interval '1 hour')
               END,
               exam_starts_at IS NOT NULL, false, is_on, false, 0, now(), NULL, NULL, halls
           )::attendrix_impl.published,
           is_shared OR NOT is_sound
    FROM task
    FULL JOIN attendrix_impl.exam_halls(ids) USING (task_id)
    WHERE concat(code, is_on) <> '';
END $$;
COMMENT ON FUNCTION attendrix_impl.cleaned_tasks IS 'The app''s tasks, fit to be published.';

CREATE FUNCTION attendrix_impl.is_date_range(first_day date, last_day date) RETURNS boolean
IMMUTABLE RETURN (first_day > '1970-01-01' AND last_day >= first_day AND last_day < '9998-12-31')
    IS TRUE;
COMMENT ON FUNCTION attendrix_impl.is_date_range IS
    'Whether a calendar can hold an event on these days.';

CREATE FUNCTION attendrix_impl.cleaned_events(ids uuid[]) RETURNS SETOF attendrix_impl.cleaned_row
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH event AS (
        SELECT event_id,
               CASE WHEN bool_and(btrim(concat(batch_id)) <> '')
                    THEN array_agg(DISTINCT left(batch_id, 500))
               END AS batch_ids,
               min(left(title, 500)) AS title,
               min(left(description, 4000)) AS description,
               min(first_day) AS first_day,
               min(last_day) AS last_day
        FROM attendrix_app.academic_events
        WHERE event_id IS NOT NULL AND (ids IS NULL OR event_id = ANY (ids))
        GROUP BY event_id
    )
    SELECT ROW(NULL, 'academic_event', event_id, NULL, NULL, NULL, batch_ids, NULL, title, NULL,
               description, NULL,
               CASE WHEN is_sound THEN first_day::timestamp AT TIME ZONE 'UTC' END,
               CASE WHEN is_sound THEN (last_day + 1)::timestamp AT TIME ZONE 'UTC' END,
               false, false, true, false, 0, now(), NULL, NULL, NULL)::attendrix_impl.published,
           NOT is_sound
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
RETURNS SETOF attendrix_impl.cleaned_row
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET enable_hashjoin = on AS $$
DECLARE
    nobody constant uuid := 'ffffffff-ffff-ffff-ffff-ffffffffffff';
BEGIN
    -- Planning would take longer than reading a class or two. The setting ends with this function.
    IF of_kind = 'class' AND cardinality(ids) <= 10 THEN
        PERFORM set_config('plan_cache_mode', 'force_generic_plan', true);
    END IF;
    CASE of_kind
        WHEN 'class' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_classes(ids);
        WHEN 'task' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_tasks(ids);
        WHEN 'academic_event' THEN RETURN QUERY SELECT * FROM attendrix_impl.cleaned_events(ids);
    END CASE;
EXCEPTION WHEN data_exception THEN
    IF ids = ARRAY[nobody] THEN
        RAISE;
    END IF;
    -- A view that fails whichever row is asked for stops here, with its own error.
    PERFORM FROM attendrix_impl.cleaned(of_kind, ARRAY[nobody]);
    -- Otherwise halving finds the row with a value that the adapter cannot cast.
    ids := ARRAY(SELECT DISTINCT unnest(coalesce(ids, attendrix_impl.app_ids(of_kind))));
    IF cardinality(ids) <= 1 THEN
        RETURN QUERY
        SELECT jsonb_populate_record(NULL::attendrix_impl.published, jsonb_build_object(
                   'kind', of_kind, 'app_id', id, 'is_on', true)),
               true
        FROM unnest(array_remove(ids, NULL)) AS id;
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
        WHEN 'task' THEN
            PERFORM FROM attendrix_app.tasks, attendrix_app.courses LIMIT 0;
            PERFORM FROM attendrix_impl.exam_halls('{}'), attendrix_impl.early_task_batches('{}');
        WHEN 'academic_event' THEN PERFORM FROM attendrix_app.academic_events LIMIT 0;
        WHEN 'student' THEN
            PERFORM FROM attendrix_app.students LIMIT 0;
            PERFORM FROM attendrix_impl.enrolment_rows('{}');
    END CASE;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_source IS
    'Takes a reader''s locks on what a kind or the seats are read from. Their STABLE readers then '
    'see a rewritten table whole, and any TRUNCATE together with its touch.';

CREATE FUNCTION attendrix_impl.item_kinds() RETURNS text[]
IMMUTABLE RETURN ARRAY['class', 'task', 'academic_event'];
COMMENT ON FUNCTION attendrix_impl.item_kinds IS 'The kinds of item that are published.';
