-- How our enrolments differ from the app's, which it keeps as JSON on each user or as rows.

CREATE FUNCTION attendrix_impl.seat_bound(typed text, is_end boolean) RETURNS timestamptz
STABLE RETURN CASE
    WHEN typed ~ '^[0-9]{4}-[0-9]+-[0-9]+$'
        THEN attendrix_impl.local_instant(least(typed::date + is_end::integer, '9000-01-01'), NULL)
    WHEN typed ~ '^[0-9]{4}-[0-9]+-[0-9]+[T ][0-9:.]+$'
        THEN attendrix_impl.local_instant(least(typed::timestamp, '9000-01-01'), NULL)
    ELSE nullif(typed, '')::timestamptz
END;
COMMENT ON FUNCTION attendrix_impl.seat_bound IS
    'When a seat begins or ends, from a date, which it includes, or from a time. Without a zone, '
    'the default one is meant.';

CREATE FUNCTION attendrix_impl.enrolment_rows(user_ids uuid[])
RETURNS TABLE (
    user_id uuid, course_id text, lab_group text, required smallint, is_teacher boolean,
    begins_at timestamptz, ends_at timestamptz
)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT listed.user_id, listed.course_id, left(listed.lab_group, 200),
           CASE WHEN listed.target BETWEEN 1 AND 100 THEN listed.target::smallint END,
           listed.is_teacher, attendrix_impl.seat_bound(listed.first, is_end => false),
           attendrix_impl.seat_bound(listed.last, is_end => true)
    FROM (
        SELECT own.* FROM attendrix_impl.no_further_columns, LATERAL (
            SELECT taking.user_id, taking.course_id::text, taking.lab_group::text,
                   taking.attendance_target, false, to_json(enrolled_from) #>> '{}',
                   to_json(enrolled_until) #>> '{}'
            FROM attendrix_app.enrolments AS taking
        ) AS own
        UNION ALL
        SELECT teaching.user_id, teaching.course_id, teaching.lab_group, NULL, true, NULL, NULL
        FROM attendrix_app.teachers AS teaching
    ) AS listed (user_id, course_id, lab_group, target, is_teacher, first, last)
    WHERE listed.user_id = ANY (user_ids)
      AND listed.course_id <> '' AND attendrix_impl.is_usable_id(listed.course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_rows IS
    'The courses that these people take or teach, or did, as far as the app keeps them as rows.';

CREATE FUNCTION attendrix_impl.rows_in_force(user_ids uuid[])
RETURNS TABLE (
    user_id uuid, course_id text, lab_group text, required smallint, is_teacher boolean,
    begins_at timestamptz
)
STABLE BEGIN ATOMIC
    SELECT user_id, course_id, lab_group, required, is_teacher, begins_at
    FROM (
        SELECT *, rank() OVER (
            PARTITION BY user_id, course_id, is_teacher ORDER BY greatest(begins_at, now())
        ) AS place
        FROM attendrix_impl.enrolment_rows(user_ids)
        WHERE (ends_at <= now()) IS NOT TRUE
    ) AS unended
    WHERE place = 1;
END;
COMMENT ON FUNCTION attendrix_impl.rows_in_force IS
    'Those of the rows that hold now or, in a course where none does yet, will be the first to.';

CREATE FUNCTION attendrix_impl.enrolment_changes(
    user_ids uuid[], OUT ended attendrix_impl.enrolment[], OUT begun attendrix_impl.enrolment[]
)
-- A plan that was kept from when the table was empty would read it all for each student.
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
    WITH student AS MATERIALIZED (
        SELECT listed.user_id, listed.batch_id, listed.lab_group,
               attendrix_impl.read_enrolment(listed.enrolled_courses) AS parsed
        FROM attendrix_app.students AS listed
        WHERE listed.user_id = ANY (user_ids)
    ), place AS (
        SELECT student.user_id, course.course_id, course.required, false AS is_teacher,
               attendrix_impl.group_key(coalesce(course.sub_batch, student.lab_group)) AS lab_group,
               student.batch_id, NULL::timestamptz AS begins_at
        FROM student,
             jsonb_to_recordset(student.parsed -> 'courses')
                 AS course (course_id text, sub_batch text, required smallint)
        UNION ALL
        SELECT student.user_id, listed.course_id, listed.required, listed.is_teacher,
               CASE WHEN listed.is_teacher
                    THEN coalesce(attendrix_impl.group_key(listed.lab_group), '')
                    ELSE attendrix_impl.group_key(coalesce(listed.lab_group, student.lab_group))
               END,
               student.batch_id, listed.begins_at
        FROM attendrix_impl.rows_in_force(user_ids) AS listed
        FULL JOIN student USING (user_id)
        WHERE concat(student.user_id) <> '' AND concat(listed.user_id) <> ''
    ), grouped AS (
        -- Whoever both takes and teaches a course is a student of it.
        SELECT DISTINCT ON (user_id, course_id)
               user_id, course_id, is_teacher, max(required) AS required,
               -- A batch's summaries count the enrolments that name it.
               min(batch_id) FILTER (WHERE NOT is_teacher) AS batch_id,
               min(begins_at) FILTER (WHERE begins_at < now()) AS begins_at,
               array_remove(array_agg(DISTINCT lab_group), NULL) AS groups
        FROM place
        GROUP BY user_id, course_id, is_teacher
        ORDER BY user_id, course_id, is_teacher
    ), wanted AS (
        SELECT user_id, course_id, groups[1] AS lab_group, required, batch_id,
               CASE WHEN begins_at IS NOT NULL AND NOT EXISTS (
                   SELECT FROM attendrix_impl.enrolment AS earlier
                   WHERE (earlier.user_id, earlier.course_id) = (grouped.user_id, grouped.course_id)
               ) THEN begins_at END AS valid_from,
               'infinity'::timestamptz AS valid_to,
               nullif(groups[2:], '{}') AS further_groups, is_teacher
        FROM grouped
    ), held AS (
        SELECT entry, (entry).*, student.parsed ->> 'fault' IS NOT NULL AS in_doubt
        FROM student, LATERAL (
            SELECT entry FROM attendrix_impl.enrolment AS entry
            WHERE user_id = student.user_id AND (valid_to = 'infinity') IS TRUE OFFSET 0
        ) AS own
    )
    SELECT array_agg(held.entry) FILTER (WHERE held.user_id IS NOT NULL),
           array_agg(ROW(wanted.*)::attendrix_impl.enrolment)
               FILTER (WHERE wanted.user_id IS NOT NULL)
    INTO ended, begun
    FROM wanted
    FULL JOIN held ON (held.user_id, held.course_id) = (wanted.user_id, wanted.course_id)
    WHERE CASE
        -- A list that cannot be read in full is no proof that a course was dropped.
        WHEN wanted.user_id IS NULL THEN NOT held.in_doubt
        WHEN held.user_id IS NULL THEN true
        ELSE (wanted.lab_group, wanted.further_groups, wanted.is_teacher, wanted.required,
              wanted.batch_id)
             IS DISTINCT FROM
             (held.lab_group, held.further_groups, held.is_teacher, held.required, held.batch_id)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_changes IS
    'The enrolments of these students that must end, and those that must begin, to match the app. '
    'One with no valid_from begins when it was first seen.';
