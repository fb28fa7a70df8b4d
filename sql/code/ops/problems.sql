-- Rows that attendrix works around, and that someone should mend.

CREATE FUNCTION attendrix_impl.time_range_fault(
    what text, starts_at timestamptz, ends_at timestamptz
) RETURNS text
STABLE RETURN format(
    'the %s %s (%s to %s), and is left out of calendars',
    what,
    CASE
        WHEN ends_at < starts_at THEN 'ends before it starts'
        WHEN ends_at = starts_at THEN 'ends as it starts'
        ELSE 'has times that no calendar can hold'
    END,
    coalesce(starts_at::text, 'NULL'),
    coalesce(ends_at::text, 'NULL')
);
COMMENT ON FUNCTION attendrix_impl.time_range_fault IS 'Says why these times are not a range.';

CREATE VIEW attendrix_impl.problem_search (kind, relation, query) AS
VALUES
    ('enrolment', 'attendrix_app.students', $query$
        SELECT student.user_id, reading.fault
        FROM attendrix_app.students AS student
        CROSS JOIN LATERAL (
            -- OFFSET keeps the planner from reading each enrolment twice.
            SELECT attendrix_impl.read_enrolment(student.enrolled_courses) ->> 'fault' OFFSET 0
        ) AS reading (fault)
        WHERE reading.fault IS NOT NULL
    $query$),
    ('time_zone', 'attendrix_app.students', $query$
        SELECT user_id, format(
            'time zone "%s" is not a region name such as Asia/Kolkata; the default zone is used',
            left(time_zone, 100))
        FROM attendrix_app.students
        WHERE time_zone ~ '\S' AND NOT attendrix_impl.is_time_zone(time_zone)
    $query$),
    ('mess', 'attendrix_app.messes', $query$
        SELECT student.user_id, format(
            'mess "%s" is unknown, so the student gets no meal reminders', left(student.mess, 100))
        FROM attendrix_app.students AS student
        WHERE btrim(student.mess) <> ''
          AND EXISTS (SELECT FROM attendrix_app.messes)
          AND NOT EXISTS (
              SELECT FROM attendrix_app.messes AS known
              WHERE lower(btrim(student.mess)) IN (lower(known.mess_id), lower(btrim(known.name)))
          )
    $query$),
    ('class_times', 'attendrix_app.classes', $query$
        SELECT class_id, attendrix_impl.time_range_fault('class', starts_at, ends_at)
        FROM attendrix_app.classes
        WHERE NOT is_cancelled AND attendrix_impl.is_time_range(starts_at, ends_at) IS NOT TRUE
    $query$),
    ('exam_times', 'attendrix_app.tasks', $query$
        SELECT task_id, attendrix_impl.time_range_fault('exam', exam_starts_at, exam_ends_at)
        FROM attendrix_app.tasks
        WHERE is_visible
          AND NOT attendrix_impl.is_time_range(exam_starts_at, exam_ends_at)
          AND exam_starts_at IS NOT NULL
    $query$),
    ('event_dates', 'attendrix_app.academic_events', $query$
        SELECT DISTINCT event_id, format(
            'the academic event ends before it starts (%s to %s), and is left out of calendars',
            first_day, last_day)
        FROM attendrix_app.academic_events
        WHERE last_day < first_day
    $query$),
    ('google_grant', 'attendrix_impl.connection', $query$
        SELECT user_id, last_error
        FROM attendrix_impl.connection
        WHERE status = 'error'
    $query$),
    ('refused_event', 'attendrix_impl.calendar_event', $query$
        SELECT user_id, format('Google refused the event for %s: %s', event.item_id, event.refusal)
        FROM attendrix_impl.calendar_event AS event
        JOIN attendrix_impl.connection USING (user_id)
        WHERE event.refusal IS NOT NULL AND event.ends_at > now() AND connection.status = 'active'
    $query$),
    ('summary_run', 'attendrix.summary_runs', $query$
        SELECT organisation_id, format('the summary of %s was given up: %s', period_key, last_error)
        FROM attendrix.summary_runs
        WHERE status = 'error'
    $query$);
COMMENT ON VIEW attendrix_impl.problem_search IS
    'For each kind of problem, a query for its subjects and details, and the relation it needs.';

CREATE FUNCTION attendrix_impl.find_problems() RETURNS TABLE (kind text, subject text, detail text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    search record;
BEGIN
    FOR search IN
        SELECT * FROM attendrix_impl.problem_search WHERE to_regclass(relation) IS NOT NULL
    LOOP
        BEGIN
            RETURN QUERY EXECUTE format($query$
                SELECT $1, subject::text, detail FROM (%s) AS found (subject, detail) ORDER BY 2, 3
            $query$, search.query) USING search.kind;
        EXCEPTION WHEN OTHERS THEN
            -- Such as a value that the adapter cannot cast. The other searches still count.
            RETURN QUERY SELECT 'unreadable', search.relation,
                format('the search for %s problems failed: %s', search.kind, SQLERRM);
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.find_problems IS 'The rows of attendrix.problems.';

CREATE VIEW attendrix.problems AS
SELECT kind, subject, detail FROM attendrix_impl.find_problems();
COMMENT ON VIEW attendrix.problems IS
    'Students, classes and other rows that cannot be served as they are, each by its id. They hold '
    'up nobody else, and leave the view once mended.';
