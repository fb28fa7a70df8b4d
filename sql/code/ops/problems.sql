-- Rows that attendrix works around, and that someone should fix.

CREATE FUNCTION attendrix_impl.time_range_fault(
    what text, starts_at timestamptz, ends_at timestamptz
) RETURNS text
STABLE RETURN format(
    'the %s %s (%s to %s), so this version of it is not published',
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
    ('enrolment', 'attendrix_app.enrolments', $query$
        SELECT DISTINCT user_id, 'a row has no course id, or one over 200 bytes, so it is left out'
        FROM (SELECT user_id, course_id FROM attendrix_app.enrolments
              UNION ALL
              SELECT user_id, course_id FROM attendrix_app.teachers) AS listed
        WHERE (course_id <> '' AND attendrix_impl.is_usable_id(course_id)) IS NOT TRUE
          AND user_id IS NOT NULL
    $query$),
    ('unknown_teacher', 'attendrix_app.teachers', $query$
        SELECT user_id, 'the teacher is not in attendrix_app.students, and gets nothing'
        FROM (SELECT user_id FROM attendrix_app.teachers WHERE user_id IS NOT NULL
              EXCEPT
              SELECT user_id FROM attendrix_app.students) AS unknown
    $query$),
    ('course_id', 'attendrix_app.offerings', $query$
        SELECT DISTINCT left(course_id, 200),
               'the offering''s course id or code is over 200 bytes long, so it is left out'
        FROM attendrix_app.offerings
        WHERE NOT (attendrix_impl.is_usable_id(course_id)
                   AND attendrix_impl.is_usable_id(course_code))
    $query$),
    ('organisation_id', 'attendrix_app.organisations', $query$
        SELECT left(organisation_id, 200), 'its id is over 200 bytes long, so it gets no summaries'
        FROM attendrix_app.organisations
        WHERE NOT attendrix_impl.is_usable_id(organisation_id)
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
        WHERE NOT is_cancelled AND NOT attendrix_impl.is_time_range(starts_at, ends_at)
    $query$),
    ('shared_id', 'attendrix_app.classes', $query$
        -- It also fails for a value that the adapter cannot cast.
        SELECT (item).app_id, format(
            'two different %s rows have this id, so neither is published', (item).kind)
        FROM (SELECT * FROM attendrix_impl.cleaned_classes(NULL)
              UNION ALL
              SELECT * FROM attendrix_impl.cleaned_tasks(NULL)) AS cleaned
        WHERE is_faulty AND (item).is_on AND (item).app_id IN (
            SELECT class_id FROM attendrix_app.classes GROUP BY class_id HAVING count(*) > 1
            UNION ALL
            SELECT task_id FROM attendrix_app.tasks GROUP BY task_id HAVING count(*) > 1)
    $query$),
    ('class_details', 'attendrix_app.classes', $query$
        SELECT class.* FROM attendrix_impl.no_further_columns, LATERAL (
            SELECT class_id, CASE
                WHEN octet_length(link::text) > 500 THEN 'its link is over 500 bytes long'
                ELSE 'its details are not a JSON object of at most 16 kB'
            END || ', and not shown'
            FROM attendrix_app.classes
            WHERE octet_length(link::text) > 500
               OR NOT attendrix_impl.is_usable_details(nullif(details::jsonb, 'null'))
        ) AS class
    $query$),
    ('duplicate', 'attendrix_app.classes', $query$
        SELECT (array_agg(app_id ORDER BY item_id DESC))[1], format(
            '%s at %s is there %s times, under different ids',
            concat_ws(': ', min(course_name), title), starts_at, count(*))
        FROM attendrix_impl.published AS item
        WHERE attendrix_impl.is_served(item) AND coalesce(ends_at, starts_at) > now()
        GROUP BY kind, course_id, course_code, lab_group, batch_ids, teacher_id, title, starts_at,
                 ends_at, venue
        HAVING count(*) > 1
    $query$),
    ('class_on_holiday', 'attendrix_app.holidays', $query$
        SELECT class.app_id, format(
            '%s at %s is not cancelled, though that day is a holiday: %s',
            class.course_name, class.starts_at, min(holiday.title))
        FROM attendrix_impl.published AS holiday
        JOIN attendrix_impl.published AS class
          ON class.kind = 'class' AND attendrix_impl.is_served(class) AND class.ends_at > now()
         AND class.starts_at
             >= attendrix_impl.local_instant(holiday.starts_at AT TIME ZONE 'UTC', NULL)
         AND class.starts_at
             < attendrix_impl.local_instant(holiday.ends_at AT TIME ZONE 'UTC', NULL)
        WHERE holiday.kind = 'academic_event' AND NOT holiday.is_gone
          AND holiday.app_id IN (SELECT event_id FROM attendrix_app.holidays)
          AND EXISTS (
              SELECT FROM attendrix_impl.enrolment
              WHERE attendrix_impl.in_group(enrolment, class.course_id, class.lab_group)
                AND valid_to = 'infinity'
                AND (holiday.batch_ids IS NULL OR batch_id = ANY (holiday.batch_ids)))
        GROUP BY class.item_id
    $query$),
    ('exam_times', 'attendrix_app.tasks', $query$
        SELECT task_id, attendrix_impl.time_range_fault('exam', exam_starts_at, exam_ends_at)
        FROM attendrix_app.tasks
        WHERE is_visible
          AND exam_starts_at IS NOT NULL
          AND NOT attendrix_impl.is_sound_task(due_at, exam_starts_at, exam_ends_at)
    $query$),
    ('task_times', 'attendrix_app.tasks', $query$
        SELECT task_id, format(
            'the task is due at a time that no calendar can hold (%s), so this version of it is '
            'not published', due_at)
        FROM attendrix_app.tasks
        WHERE is_visible AND exam_starts_at IS NULL AND NOT attendrix_impl.is_instant(due_at)
    $query$),
    ('event_dates', 'attendrix_app.academic_events', $query$
        SELECT DISTINCT event_id, format(
            'the academic event %s (%s to %s), so this version of it is not published',
            CASE WHEN last_day < first_day THEN 'ends before it starts'
                 ELSE 'has days that no calendar can hold'
            END,
            first_day, last_day)
        FROM attendrix_app.academic_events
        WHERE NOT attendrix_impl.is_date_range(first_day, last_day)
    $query$),
    ('google_row', 'attendrix_app.google_integrations', $query$
        SELECT user_id, 'the student is connected, but their row in the app was deleted with many '
                        'others; attendrix.disconnect_google() ends the connection'
        FROM (
            SELECT user_id FROM attendrix_impl.connection
            WHERE status = 'active'
              AND attendrix_impl.may_write('show_google_status')
              AND user_id::text NOT IN (
                  SELECT subject FROM attendrix_impl.job WHERE kind = 'show_google_status'
                  UNION ALL
                  SELECT subject FROM attendrix_impl.dead_letter WHERE job = 'show_google_status')
            INTERSECT SELECT user_id FROM attendrix_app.students
            EXCEPT SELECT user_id FROM attendrix_app.google_integrations
        ) AS unlisted
    $query$),
    ('google_grant', 'attendrix_impl.connection', $query$
        SELECT user_id, last_error
        FROM attendrix_impl.connection
        WHERE status = 'error' OR is_kept_out
    $query$),
    ('google_status', 'attendrix_impl.job', $query$
        SELECT subject, format('their row in the app cannot be written as role %s: %s',
                               (SELECT role FROM attendrix_impl.writer
                                WHERE part = 'show_google_status'), last_error)
        FROM (SELECT DISTINCT ON (subject) * FROM (
            SELECT subject, last_error FROM attendrix.jobs
            WHERE kind = 'show_google_status' AND attempts > 0
            UNION ALL
            SELECT subject, reason FROM attendrix_impl.dead_letter WHERE job = 'show_google_status'
        ) AS failed) AS unwritten
        WHERE NOT attendrix_impl.is_following()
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
          AND NOT (relation ^@ 'attendrix_app.' AND attendrix_impl.is_copying())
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
    'Students, classes and other rows that cannot be served as they are, each by its id. They '
    'leave the view once fixed. Only one of the kind "unreadable" can hold up anyone else.';
