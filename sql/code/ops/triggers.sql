-- The statement triggers on the app's tables. Each sends at most one message to a queue, and none
-- if nothing relevant changed. Whatever goes wrong, the app's write goes through with a warning.
--
-- Old and new rows meet in a FULL JOIN, which Postgres can only hash or merge: a plan that was
-- cached for a one-row statement then stays linear for a whole semester.

CREATE FUNCTION attendrix_impl.warn_of_missed_change(table_name text, error text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE WARNING 'attendrix could not follow this change to %: %', table_name, error
    USING HINT =
        'SELECT * FROM attendrix.doctor() names the mend. The sweep will correct the calendars.';
END $$;
COMMENT ON FUNCTION attendrix_impl.warn_of_missed_change IS 'What a trigger does with an error.';

CREATE FUNCTION attendrix_impl.on_classes() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    groups jsonb;
    changes jsonb;
    backwards text;
BEGIN
    IF TG_OP = 'UPDATE' THEN
        SELECT jsonb_agg(DISTINCT jsonb_build_array(n.course_id::text, n.lab_group::text))
            FILTER (WHERE n.course_id IS NOT NULL)
               || coalesce(jsonb_agg(jsonb_build_array(o.course_id::text, o.lab_group::text))
                           FILTER (WHERE o.course_id IS NOT NULL AND (o.course_id, o.lab_group)
                               IS DISTINCT FROM (n.course_id, n.lab_group)), '[]'),
               jsonb_strip_nulls(jsonb_object_agg(n.class_id, CASE
                   WHEN n.is_cancelled THEN CASE WHEN o.is_cancelled IS NOT TRUE
                       THEN 'cancelled' END
                   WHEN o.is_cancelled THEN 'restored'
                   WHEN (o.scheduled_start, o.scheduled_end, nullif(btrim(o.venue::text), ''))
                        IS DISTINCT FROM (n.scheduled_start, n.scheduled_end,
                            nullif(btrim(n.venue::text), '')) THEN 'moved' END)
                   FILTER (WHERE o.class_id = n.class_id AND n.scheduled_start > now()
                       AND (n.is_cancelled OR n.scheduled_end > n.scheduled_start))),
               min(n.class_id::text) FILTER (WHERE n.scheduled_end <= n.scheduled_start)
        INTO groups, changes, backwards
        FROM old_rows o FULL JOIN new_rows n ON n.class_id = o.class_id
        WHERE (o.scheduled_end > now() OR n.scheduled_end > now())
          AND (o.course_id, o.lab_group, o.scheduled_start, o.scheduled_end, o.venue,
              o.is_cancelled IS TRUE, o.is_extra_class IS TRUE)
              IS DISTINCT FROM (n.course_id, n.lab_group, n.scheduled_start, n.scheduled_end,
                  n.venue, n.is_cancelled IS TRUE, n.is_extra_class IS TRUE);
    ELSIF TG_OP = 'INSERT' THEN
        SELECT jsonb_agg(DISTINCT jsonb_build_array(n.course_id::text, n.lab_group::text))
            FILTER (WHERE n.scheduled_end > now()),
               -- A statement that brings many ordinary classes is loading a timetable, extra
               -- classes and all.
               CASE WHEN count(*) FILTER (WHERE n.is_extra_class IS NOT TRUE) <= 50
                   THEN jsonb_object_agg(n.class_id, 'added'::text)
                   FILTER (WHERE n.is_extra_class AND n.is_cancelled IS NOT TRUE
                       AND n.scheduled_start > now() AND n.scheduled_end > n.scheduled_start) END,
               min(n.class_id::text) FILTER (WHERE n.scheduled_end <= n.scheduled_start)
        INTO groups, changes, backwards FROM new_rows n;
    ELSIF TG_OP = 'DELETE' THEN
        groups := (SELECT jsonb_agg(DISTINCT jsonb_build_array(o.course_id::text,
            o.lab_group::text)) FROM old_rows o WHERE o.scheduled_end > now());
    ELSE
        PERFORM attendrix_impl.queue_audience('{"everyone": true}');
    END IF;
    IF backwards IS NOT NULL THEN
        RAISE WARNING
            'attendrix: class % does not end after it starts, and is left out of calendars',
            backwards
        USING HINT = 'attendrix.problems lists all such rows.';
    END IF;
    -- Two blocks, so that one missing queue does not cost the other its message.
    IF changes <> '{}' THEN
        BEGIN
            PERFORM attendrix_impl.post('notification_queue', ARRAY[jsonb_build_object('v', 1,
                'change', nextval('attendrix_impl.change_number'), 'class_changes', changes)],
                clock_timestamp());
            PERFORM attendrix_impl.wake('notification_queue');
        EXCEPTION WHEN OTHERS THEN
            PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
        END;
    END IF;
    IF groups IS NOT NULL THEN
        BEGIN
            PERFORM attendrix_impl.post('gcal_sync_queue', ARRAY[jsonb_build_object('v', 1,
                'groups', groups)], clock_timestamp());
            PERFORM attendrix_impl.wake('gcal_sync_queue');
        EXCEPTION WHEN OTHERS THEN
            PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
        END;
    END IF;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_classes IS
    'Tells the calendar worker which groups changed, and the notify worker what happened to '
    'future classes.';

CREATE FUNCTION attendrix_impl.on_users() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched uuid[];
    moved uuid[];
    faulty record;
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM attendrix_impl.forget_students(ARRAY(SELECT o.id::uuid FROM old_rows o));
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM attendrix_impl.forget_students(attendrix_impl.vanished_students());
    ELSIF TG_OP = 'INSERT' THEN
        touched := ARRAY(SELECT n.id::uuid FROM new_rows n WHERE n.enrolled_courses IS NOT NULL);
    ELSE
        SELECT array_agg(n.id::uuid), array_agg(n.id::uuid) FILTER (WHERE o.batch_id IS DISTINCT
            FROM n.batch_id) INTO touched, moved
        FROM old_rows o FULL JOIN new_rows n ON n.id = o.id
        WHERE (o.enrolled_courses::text, o.lab_group, o.batch_id) IS DISTINCT
            FROM (n.enrolled_courses::text, n.lab_group, n.batch_id);
    END IF;
    IF touched <> '{}' THEN
        moved := moved || attendrix_impl.refresh_enrolments(touched);
        -- Unconnected students too: one may connect, and be synced, before this transaction
        -- commits.
        PERFORM attendrix_impl.queue_audience(jsonb_build_object('user_ids', moved));
        SELECT s.user_id, f.fault INTO faulty
        FROM attendrix_app.students s, LATERAL (SELECT
            attendrix_impl.read_enrolment(s.enrolled_courses) ->> 'fault') f (fault)
        WHERE s.user_id = ANY (touched) AND f.fault IS NOT NULL LIMIT 1;
        IF FOUND THEN
            RAISE WARNING 'attendrix: for student %, %', faulty.user_id, faulty.fault
                USING HINT = 'attendrix.problems lists all such rows.';
        END IF;
    END IF;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_users IS
    'Follows enrolments, but not the attendance counters kept beside them, and forgets '
    'deleted users.';

CREATE FUNCTION attendrix_impl.on_tasks() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[];
    published uuid[];
BEGIN
    IF TG_OP = 'UPDATE' THEN
        SELECT array_agg(DISTINCT o.course_code::text) || array_agg(DISTINCT n.course_code::text),
               array_agg(n.task_id::uuid) FILTER (WHERE NOT o.is_visible
                   AND n.is_visible IS NOT FALSE AND coalesce(n.exam_start, n.due_date,
                   'infinity') > now())
        INTO codes, published FROM old_rows o FULL JOIN new_rows n ON n.task_id = o.task_id
        WHERE (o.batch_id, o.course_code, o.title, o.description, o.due_date, o.exam_start,
            o.exam_end, o.venue, o.is_visible)
              IS DISTINCT FROM (n.batch_id, n.course_code, n.title, n.description, n.due_date,
                  n.exam_start, n.exam_end, n.venue, n.is_visible);
    ELSIF TG_OP = 'INSERT' THEN
        SELECT array_agg(DISTINCT n.course_code::text), array_agg(n.task_id::uuid)
            FILTER (WHERE coalesce(n.exam_start, n.due_date, 'infinity') > now())
        INTO codes, published FROM new_rows n WHERE n.is_visible IS NOT FALSE;
    ELSIF TG_OP = 'DELETE' THEN
        codes := ARRAY(SELECT DISTINCT o.course_code::text FROM old_rows o);
    END IF;
    PERFORM attendrix_impl.queue_audience(jsonb_build_object('course_codes', array_remove(codes,
        NULL), 'everyone', nullif(TG_OP = 'TRUNCATE', false)));
    -- More than this at once is a semester being loaded.
    IF cardinality(published) <= 20 THEN
        PERFORM attendrix_impl.enqueue('notification_queue', jsonb_build_object('published_tasks',
            published));
    END IF;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_tasks IS
    'Resyncs the courses of changed tasks, and announces those that became visible.';

CREATE FUNCTION attendrix_impl.on_courses() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[];
BEGIN
    IF TG_OP = 'UPDATE' THEN
        codes := ARRAY(SELECT course_code::text FROM old_rows o FULL JOIN new_rows n
            USING (course_code) WHERE o.course_name IS DISTINCT FROM n.course_name);
    ELSIF TG_OP = 'INSERT' THEN
        codes := ARRAY(SELECT n.course_code::text FROM new_rows n);
    ELSIF TG_OP = 'DELETE' THEN
        codes := ARRAY(SELECT o.course_code::text FROM old_rows o);
    END IF;
    PERFORM attendrix_impl.queue_audience(jsonb_build_object('course_codes', codes, 'everyone',
        nullif(TG_OP = 'TRUNCATE', false)));
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_courses IS 'Resyncs the students of renamed courses.';

CREATE FUNCTION attendrix_impl.on_offerings() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids text[] := CASE WHEN TG_OP <> 'TRUNCATE' THEN '{}'::text[] END;
BEGIN
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        ids := ARRAY(SELECT n.course_id::text FROM new_rows n);
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        ids := ids || ARRAY(SELECT o.course_id::text FROM old_rows o);
    END IF;
    PERFORM attendrix_impl.queue_courses(attendrix_impl.refresh_offerings(ids));
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_offerings IS
    'Keeps our copy of the offerings, and resyncs those whose course changed.';

CREATE FUNCTION attendrix_impl.on_academic_events() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed boolean := true;
BEGIN
    IF TG_OP = 'UPDATE' THEN
        changed := EXISTS (SELECT n.event_id, n.semester_id, n.event_name, n.description,
            n.start_date, n.end_date FROM new_rows n
                           EXCEPT SELECT o.event_id, o.semester_id, o.event_name, o.description,
                               o.start_date, o.end_date FROM old_rows o);
    ELSIF TG_OP = 'INSERT' THEN
        changed := EXISTS (SELECT FROM new_rows);
    ELSIF TG_OP = 'DELETE' THEN
        changed := EXISTS (SELECT FROM old_rows);
    END IF;
    PERFORM attendrix_impl.queue_audience('{"everyone": true}') WHERE changed;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_academic_events IS
    'Resyncs everyone when an academic event changes.';

CREATE FUNCTION attendrix_impl.on_batches() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.queue_audience('{"everyone": true}')
    WHERE EXISTS (SELECT n.batch_id, n.semester_id FROM new_rows n EXCEPT SELECT o.batch_id,
        o.semester_id FROM old_rows o);
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_batches IS
    'Resyncs everyone when a batch moves to another semester, with other academic events.';

CREATE FUNCTION attendrix_impl.on_integrations() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM attendrix.disconnect_google(o.user_id::uuid) FROM old_rows o;
    ELSE
        PERFORM attendrix_impl.queue_audience(jsonb_build_object('user_ids', array_agg(n.user_id)))
        FROM old_rows o FULL JOIN new_rows n ON n.user_id = o.user_id
        WHERE (n.is_sync_enabled AND NOT o.is_sync_enabled) OR o.calendar_color_id IS DISTINCT
            FROM n.calendar_color_id;
    END IF;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    PERFORM attendrix_impl.warn_of_missed_change(TG_TABLE_NAME, SQLERRM);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.on_integrations IS
    'Follows a student''s colour and sync switch. Deleting the row disconnects them.';
