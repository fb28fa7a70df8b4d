CREATE TYPE attendrix_impl.item AS (
    item_id uuid, kind text, title text, location text, description text, starts_at timestamptz,
        ends_at timestamptz, all_day boolean);
COMMENT ON TYPE attendrix_impl.item IS
    'Something in a student''s timetable. An all-day item runs between midnights UTC.';

CREATE FUNCTION attendrix_impl.is_time_range(starts_at timestamptz, ends_at timestamptz)
RETURNS boolean
IMMUTABLE RETURN starts_at > '1970-01-01Z' AND ends_at < '9999-01-01Z'
    AND ends_at AT TIME ZONE 'UTC' >= starts_at AT TIME ZONE 'UTC' + interval '1 second';
COMMENT ON FUNCTION attendrix_impl.is_time_range IS
    'Whether a calendar can hold an event with these times.';

CREATE FUNCTION attendrix_impl.timetable(student uuid, since timestamptz)
RETURNS SETOF attendrix_impl.item
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch text := (SELECT s.batch_id FROM attendrix_app.students s WHERE s.user_id = student);
    codes text[] := ARRAY(SELECT s.course_code FROM attendrix_impl.seat s
        WHERE s.user_id = student);
BEGIN
    RETURN QUERY SELECT * FROM (
        SELECT c.class_id, 'class', mine.name, nullif(btrim(c.venue), ''),
               concat_ws(E'\n', mine.code, 'Group ' || nullif(btrim(c.lab_group), ''),
                   CASE WHEN c.is_extra_class THEN 'Extra class' END),
               c.starts_at, c.ends_at, false
        FROM (SELECT e AS entry, course.* FROM attendrix_impl.enrolment e,
            attendrix_impl.course(e.course_id) course
              WHERE e.user_id = student AND e.valid_to > since OFFSET 0) mine,
        LATERAL (SELECT * FROM attendrix_app.classes k
                 WHERE attendrix_impl.attends(mine.entry, k.course_id, k.lab_group, k.ends_at)
                     AND NOT k.is_cancelled
                   AND k.starts_at > since - interval '7 days' OFFSET 0) c
        UNION ALL
        SELECT t.task_id, CASE WHEN t.exam_starts_at IS NULL THEN 'task' ELSE 'exam' END,
               CASE WHEN t.exam_starts_at IS NULL THEN 'Due: '
                   ELSE 'Exam: ' END || coalesce(nullif(btrim(t.title), ''), t.course_code),
                   nullif(btrim(t.venue), ''),
               concat_ws(E'\n', coalesce((SELECT n.course_name FROM attendrix_app.courses n
                   WHERE n.course_code = t.course_code LIMIT 1), t.course_code), t.description),
               coalesce(t.exam_starts_at, t.due_at),
               -- Google refuses an event of no length.
               CASE WHEN t.exam_starts_at IS NULL THEN t.due_at + interval '15 minutes'
                   ELSE coalesce(t.exam_ends_at, t.exam_starts_at + interval '1 hour') END, false
        FROM attendrix_app.tasks t WHERE t.course_code = ANY (codes) AND t.is_visible
            AND (t.batch_id IS NULL OR t.batch_id = batch)
        UNION ALL
        SELECT a.event_id, 'academic_event', coalesce(a.title, 'Academic event'), NULL,
            a.description,
               -- A date can be later than any timestamp.
               least(a.first_day, '9999-01-01')::timestamp AT TIME ZONE 'UTC', (least(a.last_day,
                   '9999-01-01') + 1)::timestamp AT TIME ZONE 'UTC', true
        FROM attendrix_app.academic_events a WHERE a.batch_id = batch
    ) i (item_id, kind, title, location, description, starts_at, ends_at, all_day)
    WHERE i.ends_at > since AND attendrix_impl.is_time_range(i.starts_at, i.ends_at);
END $$;
COMMENT ON FUNCTION attendrix_impl.timetable IS
    'A student''s classes, exams, deadlines and academic events that end after an instant.';
