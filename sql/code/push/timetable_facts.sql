-- The facts of a push about a class or a task, looked up at send time: {"vars": {...}} if the news
-- still stands, and otherwise a verdict with its reason, such as {"obsolete": "..."}. Facts in
-- crates/rules/src/push/decide.rs lists the verdicts.

CREATE FUNCTION attendrix_impl.subject_id(subject text) RETURNS text
IMMUTABLE RETURN substr(subject, strpos(subject, ':') + 1);
COMMENT ON FUNCTION attendrix_impl.subject_id IS 'The id in a subject such as class:<id>.';

CREATE FUNCTION attendrix_impl.minutes_until(start timestamptz, at timestamptz) RETURNS numeric
IMMUTABLE RETURN greatest(ceil(extract(epoch FROM start - at) / 60), 1);
COMMENT ON FUNCTION attendrix_impl.minutes_until IS
    'The minutes that a reminder counts down: rounded up, and at least one.';

CREATE FUNCTION attendrix_impl.class_vars(id uuid, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'class_id', class.class_id,
            'course_name', left(course.name, 1000),
            'course_code', course.code,
            'venue', left(class.venue, 1000),
            'start_at', class.starts_at,
            'end_at', class.ends_at,
            'reason', CASE WHEN class.is_cancelled THEN left(class.cancellation_reason, 1000) END,
            'minutes', attendrix_impl.minutes_until(class.starts_at, at))
        FROM attendrix_app.classes AS class, attendrix_impl.course(class.course_id) AS course
        WHERE class.class_id = id
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.class_vars IS
    'The template variables of a class. They are copied for each student, so texts are cut to '
    'what a push can hold.';

CREATE FUNCTION attendrix_impl.class_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := attendrix_impl.subject_id(push.subject);
    latest record;
BEGIN
    SELECT class.is_cancelled, class.starts_at, notice.change, notice.kind, notice.noted_at,
           EXISTS (
               SELECT FROM attendrix_impl.enrolment AS enrolled
               WHERE enrolled.user_id = push.user_id
                 AND enrolled.valid_to = 'infinity'
                 AND attendrix_impl.in_group(enrolled, class.course_id, class.lab_group)
           ) AS attends
    INTO latest
    FROM attendrix_app.classes AS class
    LEFT JOIN attendrix_impl.class_notice AS notice USING (class_id)
    WHERE class.class_id = id;

    IF NOT FOUND THEN
        RETURN '{"obsolete": "the class was deleted"}';
    ELSIF latest.change > push.change
       OR (push.notification_type = 'class_cancelled' AND NOT latest.is_cancelled) THEN
        RETURN '{"superseded": "a newer change to this class took its place"}';
    ELSIF latest.is_cancelled AND push.notification_type <> 'class_cancelled' THEN
        RETURN '{"obsolete": "the class was cancelled"}';
    ELSIF latest.starts_at <> push.subject_at THEN
        RETURN '{"obsolete": "the class was moved"}';
    ELSIF latest.starts_at <= at THEN
        RETURN '{"expired": "the class had already begun"}';
    ELSIF NOT latest.attends AND push.vars IS NULL THEN
        RETURN '{"obsolete": "the student no longer attends this class"}';
    ELSIF push.idempotency_key IS NOT NULL AND push.change IS NULL THEN
        -- A reminder's words are frozen, and on the phone it would replace the newer notice.
        IF latest.noted_at > (
            SELECT frozen_at FROM attendrix_impl.push_call
            WHERE idempotency_key = push.idempotency_key
        ) THEN
            RETURN '{"superseded": "a newer change to this class took its place"}';
        END IF;
    END IF;
    RETURN jsonb_build_object('vars', attendrix_impl.class_vars(id, at) || jsonb_build_object(
        'restored', latest.change = push.change AND latest.kind = 'restored'));
END $$;
COMMENT ON FUNCTION attendrix_impl.class_facts IS
    'The facts of a reminder or a notice about one class.';

CREATE FUNCTION attendrix_impl.task_vars(id uuid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'task_id', task.task_id,
            'task_title', left(task.title, 1000),
            'task_type', task.task_type,
            'course_code', task.course_code,
            'course_name', coalesce(
                (SELECT course.course_name FROM attendrix_app.courses AS course
                 WHERE course.course_code = task.course_code LIMIT 1),
                task.course_code),
            'venue', left(task.venue, 1000),
            'due_at', task.due_at,
            'start_at', task.exam_starts_at)
        FROM attendrix_app.tasks AS task
        WHERE task.task_id = id
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.task_vars IS 'The template variables of a task or an exam.';

CREATE FUNCTION attendrix_impl.task_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := attendrix_impl.subject_id(push.subject);
    latest record;
BEGIN
    SELECT task.is_visible,
           coalesce(task.exam_starts_at, task.due_at) AS happens_at,
           EXISTS (
               SELECT FROM attendrix_app.finished_tasks AS finished
               WHERE finished.user_id = push.user_id AND finished.task_id = id
           ) AS is_finished,
           EXISTS (
               SELECT FROM attendrix_impl.seat
               WHERE seat.user_id = push.user_id
                 AND seat.course_code = task.course_code
                 AND (task.batch_id IS NULL OR task.batch_id = seat.batch_id)
           ) AS takes_course
    INTO latest
    FROM attendrix_app.tasks AS task
    WHERE task.task_id = id;

    RETURN CASE
        WHEN latest.is_visible IS NOT TRUE THEN '{"obsolete": "the task was hidden or deleted"}'
        WHEN NOT latest.takes_course THEN '{"obsolete": "the student no longer takes this course"}'
        WHEN push.subject_at IS NOT NULL AND latest.happens_at IS DISTINCT FROM push.subject_at
            THEN '{"obsolete": "its date was changed"}'
        WHEN latest.happens_at <= at THEN '{"expired": "its date had passed"}'
        WHEN latest.is_finished AND push.notification_type = 'task_due_soon'
            THEN '{"task_finished": "the student has finished the task"}'
        ELSE jsonb_build_object('vars', attendrix_impl.task_vars(id))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_facts IS 'The facts of a push about a task or an exam.';
