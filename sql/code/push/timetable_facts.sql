-- The facts of a reminder of a class or a task, looked up at send time: {"vars": {...}} if it still
-- stands, and otherwise an outcome with its reason, such as {"obsolete": "..."}. Facts in
-- crates/rules/src/push/decide.rs lists the outcomes.

CREATE FUNCTION attendrix_impl.subject_id(subject text) RETURNS text
IMMUTABLE RETURN substr(subject, strpos(subject, ':') + 1);
COMMENT ON FUNCTION attendrix_impl.subject_id IS 'The id in a subject such as class:<id>.';

CREATE FUNCTION attendrix_impl.minutes_until(start timestamptz, at timestamptz) RETURNS numeric
IMMUTABLE RETURN greatest(ceil(extract(epoch FROM start - at) / 60), 1);
COMMENT ON FUNCTION attendrix_impl.minutes_until IS
    'The minutes that a reminder counts down: rounded up, and at least one.';

CREATE FUNCTION attendrix_impl.class_vars(class attendrix_impl.published, at timestamptz)
RETURNS jsonb
STABLE RETURN coalesce((class).details, '{}') || jsonb_build_object(
    'class_id', (class).app_id,
    'course_name', (class).course_name,
    'course_code', (class).course_code,
    'venue', (class).venue,
    'start_at', (class).starts_at,
    'end_at', (class).ends_at,
    'reason', (class).description,
    'minutes', attendrix_impl.minutes_until((class).starts_at, at)
);
COMMENT ON FUNCTION attendrix_impl.class_vars IS 'The template variables of a class.';

CREATE FUNCTION attendrix_impl.is_being_withdrawn(item attendrix_impl.published) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.waiting, attendrix_impl.publishing AS door
        WHERE app_id = item.app_id AND kind = item.kind AND state IN ('changed', 'vanished')
          AND (seen -> 'is_on' = 'false' AND state = 'changed'
               -- A row that has gone or moved in an accident, or under a hold, will probably be
               -- back.
               OR door.held_at IS NULL AND (since <= door.accident_at) IS NOT TRUE
                  AND (state = 'vanished'
                       OR (seen ->> 'starts_at')::timestamptz <> item.starts_at)));
END $$;
COMMENT ON FUNCTION attendrix_impl.is_being_withdrawn IS
    'Whether the app has cancelled, deleted or moved an item, and that waits to be published.';

CREATE FUNCTION attendrix_impl.class_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published;
BEGIN
    SELECT * INTO class FROM attendrix_impl.published
    WHERE item_id = attendrix_impl.subject_id(push.subject)::uuid;

    IF class.is_gone IS NOT FALSE THEN
        RETURN '{"obsolete": "the class was deleted"}';
    ELSIF NOT class.is_on THEN
        RETURN '{"obsolete": "the class was cancelled"}';
    ELSIF class.starts_at <> push.subject_at THEN
        RETURN '{"obsolete": "the class was moved"}';
    ELSIF class.starts_at <= at THEN
        RETURN '{"expired": "the class had already begun"}';
    ELSIF attendrix_impl.is_being_withdrawn(class) THEN
        RETURN '{"unknown": "a change to the class waits to be published"}';
    ELSIF push.vars IS NULL AND class.teacher_id IS DISTINCT FROM push.user_id AND NOT EXISTS (
        SELECT FROM attendrix_impl.enrolment AS enrolled
        WHERE enrolled.user_id = push.user_id
          AND enrolled.valid_to = 'infinity'
          AND attendrix_impl.in_group(enrolled, class.course_id, class.lab_group)
    ) THEN
        RETURN '{"obsolete": "the student no longer attends this class"}';
    ELSIF push.idempotency_key IS NOT NULL THEN
        -- A reminder's words are frozen, and would contradict the news of the change.
        IF EXISTS (
            SELECT FROM attendrix_impl.revision, attendrix_impl.push_call
            WHERE revision.item_id = class.item_id
              AND push_call.idempotency_key = push.idempotency_key
              AND revision.revised_at > push_call.frozen_at
        ) THEN
            RETURN '{"superseded": "a newer change to this class took its place"}';
        END IF;
    END IF;
    RETURN jsonb_build_object('vars', attendrix_impl.class_vars(class, at));
END $$;
COMMENT ON FUNCTION attendrix_impl.class_facts IS 'The facts of a class reminder.';

CREATE FUNCTION attendrix_impl.task_vars(task attendrix_impl.published, student uuid) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'task_id', (task).app_id,
    'task_title', (task).title,
    'task_type', (task).task_type,
    'course_code', (task).course_code,
    'course_name', (task).course_name,
    'venue', attendrix_impl.hall_of(task, student),
    CASE WHEN (task).is_exam THEN 'start_at' ELSE 'due_at' END, (task).starts_at
);
COMMENT ON FUNCTION attendrix_impl.task_vars IS 'The template variables of a task or an exam.';

CREATE FUNCTION attendrix_impl.task_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    task attendrix_impl.published;
BEGIN
    SELECT * INTO task FROM attendrix_impl.published
    WHERE item_id = attendrix_impl.subject_id(push.subject)::uuid;

    RETURN CASE
        WHEN (task.is_on AND NOT task.is_gone) IS NOT TRUE
            THEN '{"obsolete": "the task was hidden or deleted"}'
        WHEN NOT EXISTS (
            SELECT FROM attendrix_impl.seat
            WHERE seat.user_id = push.user_id
              AND seat.course_code = task.course_code
              AND attendrix_impl.has_task(seat, task.lab_group, task.batch_ids)
        ) THEN '{"obsolete": "the student no longer takes this course"}'
        WHEN push.subject_at IS NOT NULL AND task.starts_at IS DISTINCT FROM push.subject_at
            THEN '{"obsolete": "its date was changed"}'
        WHEN task.starts_at <= at THEN '{"expired": "its date had passed"}'
        WHEN attendrix_impl.is_being_withdrawn(task)
            THEN '{"unknown": "a change to the task waits to be published"}'
        WHEN push.notification_type = 'task_due_soon' AND EXISTS (
            SELECT FROM attendrix_app.finished_tasks AS finished
            WHERE finished.user_id = push.user_id AND finished.task_id = task.app_id
        ) THEN '{"task_finished": "the student has finished the task"}'
        ELSE jsonb_build_object('vars', attendrix_impl.task_vars(task, push.user_id))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.task_facts IS 'The facts of a reminder of a task or an exam.';

CREATE FUNCTION attendrix_impl.named_facts(push attendrix.notification_log, at timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.published :=
        attendrix_impl.published_item('class', push.vars ->> 'class_id');
    task attendrix_impl.published := attendrix_impl.published_item('task', push.vars ->> 'task_id');
BEGIN
    RETURN jsonb_build_object('vars', CASE
        WHEN class.item_id IS NOT NULL THEN attendrix_impl.class_vars(class, at)
        WHEN task.item_id IS NOT NULL THEN attendrix_impl.task_vars(task, push.user_id)
        ELSE '{}'
    END);
END $$;
COMMENT ON FUNCTION attendrix_impl.named_facts IS
    'The variables of the class or task that a team''s push names, for those that it leaves out.';
