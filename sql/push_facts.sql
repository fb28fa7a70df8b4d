-- What a push is about, looked up at send time. Each function gives {"vars": {...}} if the news
-- still stands, and otherwise {"obsolete": why} or {"superseded": why}.

CREATE FUNCTION attendrix_impl.obsolete(why text) RETURNS jsonb
STABLE RETURN jsonb_build_object('obsolete', why);
COMMENT ON FUNCTION attendrix_impl.obsolete IS 'The facts of a push whose news is no longer true.';

CREATE FUNCTION attendrix_impl.class_vars(id uuid, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'class_id', c.class_id, 'course_name', left(course.name, 1000), 'course_code', course.code, 'venue', left(c.venue, 1000),
                'start_at', c.starts_at, 'end_at', c.ends_at, 'reason', CASE WHEN c.is_cancelled THEN left(c.cancellation_reason, 1000) END,
                'minutes', greatest(ceil(extract(epoch FROM c.starts_at - at) / 60), 1))
            FROM attendrix_app.classes c, attendrix_impl.course(c.course_id) course WHERE c.class_id = id);
END $$;
COMMENT ON FUNCTION attendrix_impl.class_vars IS 'The template variables of a class. They are copied for each student, so texts are cut to what a push can hold.';

CREATE FUNCTION attendrix_impl.class_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := attendrix_impl.subject_id(l.subject);
    c record;
BEGIN
    SELECT k.is_cancelled, k.starts_at, n.change, n.kind, n.noted_at,
           EXISTS (SELECT FROM attendrix_impl.enrolment e
                   WHERE e.user_id = l.user_id AND e.valid_to = 'infinity' AND attendrix_impl.in_group(e, k.course_id, k.lab_group)) AS attends
    INTO c FROM attendrix_app.classes k LEFT JOIN attendrix_impl.class_notice n USING (class_id) WHERE k.class_id = id;
    IF NOT FOUND THEN
        RETURN attendrix_impl.obsolete('the class was deleted');
    ELSIF c.change > l.change OR (l.notification_type = 'class_cancelled' AND NOT c.is_cancelled) THEN
        RETURN '{"superseded": "a newer change to this class took its place"}';
    ELSIF c.is_cancelled AND l.notification_type <> 'class_cancelled' THEN
        RETURN attendrix_impl.obsolete('the class was cancelled');
    ELSIF c.starts_at <> l.subject_at THEN
        RETURN attendrix_impl.obsolete('the class was moved');
    ELSIF c.starts_at <= at THEN
        RETURN '{"expired": "the class had already begun"}';
    ELSIF NOT c.attends AND l.vars IS NULL THEN
        RETURN attendrix_impl.obsolete('the student no longer attends this class');
    ELSIF l.idempotency_key IS NOT NULL AND l.change IS NULL THEN
        -- A reminder's words are frozen, and on the phone it would replace the newer notice.
        IF c.noted_at > (SELECT p.frozen_at FROM attendrix_impl.push_call p WHERE p.idempotency_key = l.idempotency_key) THEN
            RETURN '{"superseded": "a newer change to this class took its place"}';
        END IF;
    END IF;
    RETURN jsonb_build_object('vars', attendrix_impl.class_vars(id, at) || jsonb_build_object('restored', c.change = l.change AND c.kind = 'restored'));
END $$;
COMMENT ON FUNCTION attendrix_impl.class_facts IS 'The facts of a reminder or a notice about one class.';

CREATE FUNCTION attendrix_impl.digest_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    switches jsonb := (SELECT s.switches FROM attendrix_app.switches s WHERE s.user_id = l.user_id);
    wanted text[] := ARRAY(SELECT notification_type FROM attendrix.active_notification_types
                           WHERE enabled AND switches -> preference IS DISTINCT FROM 'false');
    d record;
BEGIN
    WITH standing AS MATERIALIZED (
        SELECT c.class_id, c.course_id, c.starts_at, n.kind, attendrix_impl.type_of_change(n.kind) = ANY (wanted) AS is_wanted
        FROM attendrix_impl.enrolment e
        JOIN attendrix_app.classes c ON attendrix_impl.in_group(e, c.course_id, c.lab_group) AND c.starts_at > at,
        LATERAL (SELECT * FROM attendrix_impl.class_notice k WHERE k.class_id = c.class_id OFFSET 0) n
        WHERE e.user_id = l.user_id AND e.valid_to = 'infinity' AND n.change = l.change AND c.is_cancelled = (n.kind = 'cancelled')
    )
    SELECT EXISTS (SELECT FROM standing) AS stands, count(*) AS count,
           count(*) FILTER (WHERE kind = 'cancelled') AS cancelled, count(*) FILTER (WHERE kind = 'moved') AS moved,
           count(*) FILTER (WHERE kind = 'restored') AS restored, count(*) FILTER (WHERE kind = 'added') AS added,
           min(starts_at) AS start_at, (array_agg(course_id ORDER BY starts_at, class_id))[1] AS course_id
    INTO d FROM standing WHERE is_wanted;
    IF NOT d.stands THEN
        RETURN '{"superseded": "newer changes to these classes took its place"}';
    ELSIF d.count = 0 THEN
        RETURN '{"switched_off": "notices of these kinds of change are switched off"}';
    END IF;
    RETURN jsonb_build_object('vars', to_jsonb(d) - 'stands' - 'course_id' || jsonb_build_object('course_name', (attendrix_impl.course(d.course_id)).name));
END $$;
COMMENT ON FUNCTION attendrix_impl.digest_facts IS 'The facts of a digest: those of a statement''s changes that still stand and that the student wants.';

CREATE FUNCTION attendrix_impl.task_vars(id uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object(
                'task_id', t.task_id, 'task_title', left(t.title, 1000), 'task_type', t.task_type, 'course_code', t.course_code,
                'course_name', coalesce((SELECT c.course_name FROM attendrix_app.courses c WHERE c.course_code = t.course_code LIMIT 1), t.course_code),
                'venue', left(t.venue, 1000), 'due_at', t.due_at, 'start_at', t.exam_starts_at)
            FROM attendrix_app.tasks t WHERE t.task_id = id);
END $$;
COMMENT ON FUNCTION attendrix_impl.task_vars IS 'The template variables of a task or an exam.';

CREATE FUNCTION attendrix_impl.task_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := attendrix_impl.subject_id(l.subject);
    t record;
BEGIN
    SELECT k.is_visible, coalesce(k.exam_starts_at, k.due_at) AS happens_at,
           EXISTS (SELECT FROM attendrix_app.finished_tasks f WHERE (f.user_id, f.task_id) = (l.user_id, id)) AS finished,
           EXISTS (SELECT FROM attendrix_impl.seat s WHERE s.user_id = l.user_id AND s.course_code = k.course_code
                   AND (k.batch_id IS NULL OR k.batch_id = s.batch_id)) AS takes_course
    INTO t FROM attendrix_app.tasks k WHERE k.task_id = id;
    RETURN CASE
        WHEN t.is_visible IS NOT TRUE THEN attendrix_impl.obsolete('the task was hidden or deleted')
        WHEN NOT t.takes_course THEN attendrix_impl.obsolete('the student no longer takes this course')
        WHEN l.subject_at IS NOT NULL AND t.happens_at IS DISTINCT FROM l.subject_at THEN attendrix_impl.obsolete('its date was changed')
        WHEN t.happens_at <= at THEN '{"expired": "its date had passed"}'
        WHEN t.finished AND l.notification_type = 'task_due_soon' THEN attendrix_impl.obsolete('the student has finished the task')
        ELSE jsonb_build_object('vars', attendrix_impl.task_vars(id)) END;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_facts IS 'The facts of a push about a task or an exam.';

CREATE FUNCTION attendrix_impl.meal_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m record;
BEGIN
    SELECT mess.name AS mess_name, meal.name AS meal, meal.preference,
           (SELECT w.switches -> meal.preference = 'false' FROM attendrix_app.switches w WHERE w.user_id = s.user_id) AS off,
           (SELECT string_agg(menu.menu, ', ' ORDER BY menu.menu) FROM attendrix_app.menus menu
            WHERE menu.mess_id = mess.mess_id AND attendrix_impl.meal_key(menu.meal) = meal.meal
              AND menu.weekday = extract(isodow FROM attendrix_impl.local_date(l.subject_at, s.time_zone))) AS menu
    INTO m
    FROM attendrix_app.students s, attendrix_app.messes mess, attendrix_impl.meal meal
    WHERE s.user_id = l.user_id AND attendrix_impl.name_key(s.mess) IN (lower(mess.mess_id), attendrix_impl.name_key(mess.name))
      AND meal.meal = attendrix_impl.subject_id(l.subject)
    ORDER BY attendrix_impl.name_key(s.mess) = lower(mess.mess_id) DESC LIMIT 1;
    RETURN CASE
        WHEN NOT FOUND THEN attendrix_impl.obsolete('the student has no mess that the app knows')
        WHEN m.off THEN jsonb_build_object('switched_off', 'the student has switched off ' || m.preference)
        ELSE jsonb_build_object('vars', jsonb_build_object(
            'meal', m.meal, 'mess_name', m.mess_name, 'menu', left(m.menu, 1000), 'start_at', l.subject_at,
            'minutes', greatest(ceil(extract(epoch FROM l.subject_at - at) / 60), 1))) END;
END $$;
COMMENT ON FUNCTION attendrix_impl.meal_facts IS 'The facts of a mess reminder.';

CREATE FUNCTION attendrix_impl.brief_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zone text := (SELECT s.time_zone FROM attendrix_app.students s WHERE s.user_id = l.user_id);
    midnight timestamptz := attendrix_impl.local_instant(attendrix_impl.local_date(coalesce(l.subject_at, at), zone) + 1, zone);
    day record;
BEGIN
    SELECT coalesce(jsonb_agg(jsonb_build_object('course_name', i.title, 'venue', i.location, 'start_at', i.starts_at)
                              ORDER BY i.starts_at, i.item_id) FILTER (WHERE i.kind = 'class'), '[]') AS classes,
           coalesce(jsonb_agg(jsonb_build_object('task_title', i.title, 'due_at', i.starts_at)
                              ORDER BY i.starts_at, i.item_id) FILTER (WHERE i.kind IN ('exam', 'task')), '[]') AS tasks
    INTO day FROM attendrix_impl.timetable(l.user_id, at) i WHERE i.starts_at >= at AND i.starts_at < midnight;
    IF day.classes = '[]' AND day.tasks = '[]' THEN
        RETURN attendrix_impl.obsolete('the student has no class or task left that day');
    END IF;
    RETURN jsonb_build_object('vars', to_jsonb(day));
END $$;
COMMENT ON FUNCTION attendrix_impl.brief_facts IS 'The facts of a daily brief: what is left of the student''s day.';

CREATE FUNCTION attendrix_impl.attendance_facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    course text := CASE WHEN l.subject LIKE 'course:%' THEN attendrix_impl.subject_id(l.subject) END;
    courses jsonb;
    total jsonb;
BEGIN
    SELECT jsonb_agg(f.vars ORDER BY a.attended::numeric / a.held, a.course_id),
           jsonb_build_object('attended', sum(a.attended), 'held', sum(a.held), 'percent', div(100 * sum(a.attended), sum(a.held)),
                              'courses_below', count(*) FILTER (WHERE f.vars -> 'below' = 'true'))
    INTO courses, total
    FROM attendrix_impl.attendance(l.user_id, at) a,
    LATERAL (SELECT attendrix_impl.figures(a.attended, a.held, a.target)
                    || jsonb_build_object('course_name', (attendrix_impl.course(a.course_id)).name)) f (vars)
    WHERE course IS NULL OR a.course_id = course;
    RETURN CASE
        WHEN courses IS NULL THEN attendrix_impl.obsolete('the student has had no classes to count')
        WHEN course IS NULL THEN jsonb_build_object('vars', total || jsonb_build_object('courses', courses))
        WHEN courses -> 0 -> 'below' = 'false' THEN attendrix_impl.obsolete('attendance is back at the target')
        ELSE jsonb_build_object('vars', courses -> 0 || jsonb_build_object('id', course)) END;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance_facts IS 'The facts of an attendance alert, or of a weekly summary with the worst course first.';

CREATE FUNCTION attendrix_impl.facts(l attendrix.notification_log, at timestamptz) RETURNS jsonb
STABLE RETURN CASE split_part((l).subject, ':', 1)
    WHEN 'class' THEN attendrix_impl.class_facts(l, at)
    WHEN 'change' THEN attendrix_impl.digest_facts(l, at)
    WHEN 'task' THEN attendrix_impl.task_facts(l, at)
    WHEN 'meal' THEN attendrix_impl.meal_facts(l, at)
    WHEN 'day' THEN attendrix_impl.brief_facts(l, at)
    WHEN 'course' THEN attendrix_impl.attendance_facts(l, at)
    WHEN 'week' THEN attendrix_impl.attendance_facts(l, at) END;
COMMENT ON FUNCTION attendrix_impl.facts IS 'The facts of any log row; NULL for one with no subject.';
