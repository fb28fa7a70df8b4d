-- The facts of a push about a meal, a day or attendance, in the form of timetable_facts.sql.

CREATE FUNCTION attendrix_impl.meal_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    serving record;
BEGIN
    SELECT mess.name AS mess_name, meal.name AS meal,
           attendrix_impl.switch_outcome(attendrix_impl.switches_of(push.user_id), meal.preference)
               AS switch,
           (SELECT string_agg(left(menu.menu, 1000), ', ' ORDER BY left(menu.menu, 1000))
            FROM attendrix_app.menus AS menu
            WHERE menu.mess_id = mess.mess_id
              AND attendrix_impl.meal_key(menu.meal) = meal.meal
              AND menu.weekday = extract(
                  isodow FROM attendrix_impl.local_date(push.subject_at, student.time_zone))
           ) AS menu
    INTO serving
    FROM attendrix_app.students AS student, attendrix_app.messes AS mess, attendrix_impl.meal
    WHERE student.user_id = push.user_id
      AND attendrix_impl.name_key(student.mess)
          IN (lower(mess.mess_id), attendrix_impl.name_key(mess.name))
      AND meal.meal = attendrix_impl.subject_id(push.subject)
    -- A student's mess may be given by its id or by its name.
    ORDER BY attendrix_impl.name_key(student.mess) = lower(mess.mess_id) DESC
    LIMIT 1;

    RETURN CASE
        WHEN NOT FOUND THEN '{"obsolete": "the student has no mess that the app knows"}'
        WHEN serving.switch IS NOT NULL THEN serving.switch
        ELSE jsonb_build_object('vars', jsonb_build_object(
            'meal', serving.meal,
            'mess_name', left(serving.mess_name, 200),
            'menu', left(serving.menu, 1000),
            'start_at', push.subject_at,
            'minutes', attendrix_impl.minutes_until(push.subject_at, at)))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.meal_facts IS 'The facts of a mess reminder.';

CREATE FUNCTION attendrix_impl.brief_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone text := (SELECT time_zone FROM attendrix_app.students WHERE user_id = push.user_id);
    today date := attendrix_impl.local_date(coalesce(push.subject_at, at), zone);
    midnight timestamptz := attendrix_impl.local_instant(today + 1, zone);
    day_begins timestamptz := today::timestamp AT TIME ZONE 'UTC';
    classes jsonb;
    tasks jsonb;
    events jsonb;
BEGIN
    SELECT jsonb_agg(
               jsonb_build_object('course_name', title, 'venue', location, 'start_at', starts_at)
               ORDER BY starts_at, item_id
           ) FILTER (WHERE kind = 'class'),
           jsonb_agg(
               jsonb_build_object('task_title', title, 'due_at', starts_at, 'venue', location)
               ORDER BY starts_at, item_id
           ) FILTER (WHERE kind IN ('exam', 'task')),
           jsonb_agg(jsonb_build_object('event_title', title) ORDER BY starts_at, item_id)
               FILTER (WHERE kind = 'academic_event')
    INTO classes, tasks, events
    -- An academic event runs between midnights UTC, so today's may have ended there.
    FROM attendrix_impl.timetable(push.user_id, least(at, day_begins))
    WHERE CASE WHEN all_day THEN starts_at <= day_begins AND ends_at > day_begins
               ELSE starts_at >= at AND starts_at < midnight AND NOT is_cancelled
          END;

    IF classes IS NULL AND tasks IS NULL THEN
        RETURN '{"obsolete": "the student has no class or task left that day"}';
    END IF;
    RETURN jsonb_build_object('vars', jsonb_build_object(
        'classes', coalesce(classes, '[]'), 'tasks', coalesce(tasks, '[]'),
        'events', coalesce(events, '[]')));
END $$;
COMMENT ON FUNCTION attendrix_impl.brief_facts IS
    'The facts of a daily brief: what is left of the student''s day.';

CREATE FUNCTION attendrix_impl.attendance_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    course text :=
        CASE WHEN push.subject LIKE 'course:%' THEN attendrix_impl.subject_id(push.subject) END;
    goal integer := attendrix_impl.goals(ARRAY[push.user_id]) ->> push.user_id::text;
    courses jsonb;
    total jsonb;
BEGIN
    IF NOT attendrix_impl.keeps_attendance() THEN
        RETURN '{"obsolete": "the college records no absences"}';
    ELSIF attendrix_impl.may_be_half_loaded() THEN
        RETURN '{"unknown": "the timetable may be half loaded"}';
    ELSIF attendrix_impl.absences_may_return(ARRAY[push.user_id]) THEN
        RETURN '{"unknown": "the absences may be half loaded"}';
    END IF;
    -- A course that they have left is in the total, as in their report, and is not listed.
    SELECT jsonb_agg(vars ORDER BY attended::numeric / held, course_id)
               FILTER (WHERE left_at IS NULL),
           jsonb_build_object(
               'attended', sum(attended),
               'held', sum(held),
               'percent', 100 * sum(attended) / sum(held),
               'courses_below',
               count(*) FILTER (WHERE left_at IS NULL AND vars -> 'below' = 'true'))
    INTO courses, total
    FROM attendrix_impl.attendance(ARRAY[push.user_id], NULL, at) AS line,
         jsonb_concat(jsonb_build_object('course_name', course_name), attendrix_impl.figures(
             attended, held, classes_left, attendrix_impl.own_target(goal, required))) AS vars
    WHERE course IS NULL OR course = ANY (known_as);

    RETURN CASE
        WHEN courses IS NULL THEN '{"obsolete": "the student has had no classes to count"}'
        WHEN course IS NULL
            THEN jsonb_build_object('vars', total || jsonb_build_object('courses', courses))
        WHEN courses -> 0 -> 'below' = 'false'
            THEN '{"obsolete": "attendance is back at the target"}'
        ELSE jsonb_build_object('vars', courses -> 0 || jsonb_build_object('id', course))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance_facts IS
    'The facts of an attendance alert, or of a weekly summary with the worst course first.';
