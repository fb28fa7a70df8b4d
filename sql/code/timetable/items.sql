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
    revised_at timestamptz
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

CREATE FUNCTION attendrix_impl.timetable(student uuid, since timestamptz)
RETURNS SETOF attendrix_impl.item
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    codes text[] := ARRAY(SELECT course_code FROM attendrix_impl.seat WHERE user_id = student);
    batch text;
    zone text;
BEGIN
    SELECT batch_id, time_zone INTO batch, zone FROM attendrix_app.students WHERE user_id = student;

    RETURN QUERY
    SELECT class.item_id, 'class', class.course_name, class.venue,
           concat_ws(E'\n', class.course_code, 'Group ' || class.lab_group,
                     CASE WHEN class.is_extra THEN 'Extra class' END),
           class.starts_at, class.ends_at, false, class.revision, class.revised_at
    FROM attendrix_impl.enrolment,
         LATERAL (
             SELECT * FROM attendrix_impl.published AS item
             WHERE attendrix_impl.attends(enrolment, item.course_id, item.lab_group, item.ends_at)
               AND attendrix_impl.is_served(item)
               AND item.starts_at > since - interval '7 days'
               AND item.ends_at > since
             OFFSET 0
         ) AS class
    WHERE enrolment.user_id = student AND enrolment.valid_to > since;

    RETURN QUERY
    SELECT task.item_id,
           CASE WHEN task.is_exam THEN 'exam' ELSE 'task' END,
           CASE WHEN task.is_exam THEN 'Exam: ' ELSE 'Due: ' END
               || coalesce(task.title, task.course_code),
           task.venue,
           concat_ws(E'\n', task.course_name, task.description),
           task.starts_at, event.ends_at, false, task.revision, task.revised_at
    FROM attendrix_impl.published AS task,
         coalesce(task.ends_at, attendrix_impl.deadline_end(task.starts_at, zone))
             AS event (ends_at)
    WHERE task.kind = 'task'
      AND task.course_code = ANY (codes)
      AND attendrix_impl.is_served(task)
      AND (task.batch_ids IS NULL OR batch = ANY (task.batch_ids))
      AND coalesce(task.ends_at, task.starts_at + interval '15 minutes') > since
      AND event.ends_at > since;

    RETURN QUERY
    SELECT event.item_id, 'academic_event', coalesce(event.title, 'Academic event'), NULL,
           event.description, event.starts_at, event.ends_at, true, event.revision, event.revised_at
    FROM attendrix_impl.published AS event
    WHERE event.kind = 'academic_event'
      AND event.ends_at > since
      AND attendrix_impl.is_served(event)
      AND batch = ANY (event.batch_ids);
END $$;
COMMENT ON FUNCTION attendrix_impl.timetable IS
    'A student''s classes, exams, deadlines and academic events that end after an instant.';

CREATE FUNCTION attendrix_impl.published_item(of_kind text, id text)
RETURNS attendrix_impl.published
STABLE RETURN (
    SELECT item FROM attendrix_impl.published AS item
    WHERE item.app_id = attendrix_impl.as_uuid(id) AND item.kind = of_kind AND NOT item.is_gone
);
COMMENT ON FUNCTION attendrix_impl.published_item IS
    'The item that the app knows by this id; NULL if the text names none.';
