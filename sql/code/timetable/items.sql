-- A student's part of the published timetable, as calendars, feeds and daily briefs show it.

CREATE TYPE attendrix_impl.item AS (
    item_id uuid,
    kind text,
    title text,
    location text,
    description text,
    starts_at timestamptz,
    ends_at timestamptz,
    all_day boolean,
    revision integer,
    revised_at timestamptz,
    is_cancelled boolean
);
COMMENT ON TYPE attendrix_impl.item IS
    'Something in a student''s timetable. An all-day item runs between midnights UTC.';

CREATE FUNCTION attendrix_impl.deadline_end(due_at timestamptz, zone text) RETURNS timestamptz
STABLE RETURN greatest(
    due_at + interval '1 second',
    least(due_at + interval '15 minutes',
          attendrix_impl.local_instant(attendrix_impl.local_date(due_at, zone) + 1, zone))
);
COMMENT ON FUNCTION attendrix_impl.deadline_end IS
    'When a deadline''s event ends, since Google refuses one of no length. It stays on its day.';

CREATE FUNCTION attendrix_impl.shown_details(details jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN nullif(concat_ws(E'\n',
        'Teacher: ' || (details ->> 'teacher_name'), details ->> 'link', details ->> 'note',
        (SELECT string_agg(
                    concat(upper(left(key, 1)), replace(substr(key, 2), '_', ' '), ': ', value),
                    E'\n' ORDER BY key COLLATE "C")
         FROM jsonb_each_text(details - '{title,teacher_name,link,note}'::text[]))), '');
END $$;
COMMENT ON FUNCTION attendrix_impl.shown_details IS
    'A class''s details as lines of its event''s description. The title is in its summary.';

CREATE FUNCTION attendrix_impl.classes_of(
    person uuid, since timestamptz, until timestamptz DEFAULT 'infinity'
) RETURNS SETOF attendrix_impl.published
STABLE BEGIN ATOMIC
    SELECT class.*
    FROM attendrix_impl.enrolment,
         LATERAL (
             SELECT * FROM attendrix_impl.published AS item
             WHERE attendrix_impl.attends(enrolment, item.course_id, item.lab_group, item.ends_at)
               AND NOT item.is_gone
               AND item.starts_at > since - interval '7 days' AND item.starts_at < until
               AND item.ends_at > since
               AND item.teacher_id IS DISTINCT FROM person
             OFFSET 0
         ) AS class
    WHERE enrolment.user_id = person AND enrolment.valid_to > since
    UNION ALL
    SELECT * FROM attendrix_impl.published
    WHERE teacher_id = person AND NOT is_gone AND starts_at < until AND (ends_at > since) IS TRUE;
END;
COMMENT ON FUNCTION attendrix_impl.classes_of IS
    'The classes of a span that someone has a seat in or is named to teach, cancelled ones too.';

CREATE FUNCTION attendrix_impl.reason_of(class attendrix_impl.published) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(class.description, (
        SELECT reason FROM (
            SELECT * FROM attendrix_impl.class_edit WHERE class_id = class.app_id
            ORDER BY class_id, action_id DESC LIMIT 1
        ) AS edit
        WHERE NOT class.is_gone AND (after -> 'is_cancelled' = 'false') = class.is_on
          AND (after ->> 'starts_at')::timestamptz = class.starts_at
          AND attendrix_impl.folded(after ->> 'venue') = attendrix_impl.folded(class.venue)
          -- A later change has a reason of its own.
          AND (SELECT count(DISTINCT change) FROM attendrix_impl.revision
               WHERE item_id = class.item_id AND revised_at > made_at) = 1));
END $$;
COMMENT ON FUNCTION attendrix_impl.reason_of IS
    'Why a class is cancelled, or else the reason that the office gave for its last change.';

CREATE FUNCTION attendrix_impl.teachers_among(people uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(user_id, true) FROM (
            SELECT user_id FROM attendrix_impl.enrolment
            WHERE user_id = ANY (people) AND is_teacher AND (valid_to = 'infinity') IS TRUE
            UNION
            SELECT teacher_id FROM attendrix_impl.published
            WHERE teacher_id = ANY (people) AND NOT is_gone
        ) AS teacher);
END $$;
COMMENT ON FUNCTION attendrix_impl.teachers_among IS
    'Those of these people who teach a course or a class, as keys.';

CREATE FUNCTION attendrix_impl.hall_of(task attendrix_impl.published, student uuid) RETURNS text
IMMUTABLE RETURN coalesce((task).halls ->> student::text, (task).venue);
COMMENT ON FUNCTION attendrix_impl.hall_of IS 'Where a student sits an exam.';

CREATE FUNCTION attendrix_impl.timetable(
    student uuid, since timestamptz, with_cancelled boolean DEFAULT false,
    until timestamptz DEFAULT 'infinity'
) RETURNS SETOF attendrix_impl.item
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[] := ARRAY(SELECT course_code FROM attendrix_impl.seat WHERE user_id = student);
    keeps_cancelled boolean := with_cancelled OR attendrix_impl.keeps_cancelled();
    batch text;
    zone text;
BEGIN
    SELECT batch_id, time_zone INTO batch, zone FROM attendrix_app.students WHERE user_id = student;

    RETURN QUERY
    WITH class AS MATERIALIZED (
        SELECT * FROM attendrix_impl.classes_of(student, since, until)
        WHERE is_on OR keeps_cancelled
    )
    SELECT class.item_id, 'class',
           concat(CASE WHEN NOT class.is_on THEN 'Cancelled: ' END, class.course_name,
                  ' (' || (class.details ->> 'title') || ')'),
           class.venue,
           concat_ws(E'\n', class.description, class.course_code, 'Group ' || class.lab_group,
                     CASE WHEN class.is_extra THEN 'Extra class' END,
                     attendrix_impl.shown_details(class.details)),
           class.starts_at, class.ends_at, false, class.revision, class.revised_at, NOT class.is_on
    FROM class
    -- Beside the row that has taken its place, it would say that the class is off.
    WHERE class.is_on OR NOT EXISTS (
        SELECT FROM class AS heir
        WHERE heir.is_on
          AND (heir.course_name, heir.starts_at) = (class.course_name, class.starts_at));

    RETURN QUERY
    SELECT task.item_id,
           CASE WHEN task.is_exam THEN 'exam' ELSE 'task' END,
           CASE WHEN task.is_exam THEN 'Exam: ' ELSE 'Due: ' END
               || coalesce(task.title, task.course_code),
           attendrix_impl.hall_of(task, student),
           concat_ws(E'\n', task.course_name, task.description),
           task.starts_at, event.ends_at, false, task.revision, task.revised_at, false
    FROM attendrix_impl.published AS task,
         coalesce(task.ends_at, attendrix_impl.deadline_end(task.starts_at, zone))
             AS event (ends_at)
    WHERE task.kind = 'task'
      AND task.course_code = ANY (codes)
      AND attendrix_impl.is_served(task)
      AND (task.batch_ids IS NULL OR batch = ANY (task.batch_ids))
      AND (task.lab_group IS NULL OR EXISTS (
          SELECT FROM attendrix_impl.seat
          WHERE seat.user_id = student AND seat.course_code = task.course_code
            AND attendrix_impl.has_task(seat, task.lab_group, NULL)))
      AND coalesce(task.ends_at, task.starts_at + interval '15 minutes') > since
      AND event.ends_at > since AND task.starts_at < until;

    RETURN QUERY
    SELECT event.item_id, 'academic_event', coalesce(event.title, 'Academic event'), NULL,
           event.description, event.starts_at, event.ends_at, true, event.revision,
           event.revised_at, false
    FROM attendrix_impl.published AS event
    WHERE event.kind = 'academic_event'
      AND event.ends_at > since AND event.starts_at < until
      AND attendrix_impl.is_served(event)
      AND (event.batch_ids IS NULL OR batch = ANY (event.batch_ids));
END $$;
COMMENT ON FUNCTION attendrix_impl.timetable IS
    'A student''s classes, exams, deadlines and academic events in a span, or from an instant on.';

CREATE FUNCTION attendrix_impl.published_item(of_kind text, id text)
RETURNS attendrix_impl.published
STABLE RETURN (
    SELECT item FROM attendrix_impl.published AS item
    WHERE item.app_id = attendrix_impl.as_uuid(id) AND item.kind = of_kind AND NOT item.is_gone
);
COMMENT ON FUNCTION attendrix_impl.published_item IS
    'The item that the app knows by this id; NULL if the text names none.';
