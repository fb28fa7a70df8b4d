-- How our enrolments differ from the app's, which it keeps as JSON on each user or as rows.

CREATE FUNCTION attendrix_impl.enrolment_rows(user_ids uuid[])
RETURNS TABLE (user_id uuid, course_id text, lab_group text, required smallint, is_teacher boolean)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.awaits_setup('enrolments') THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT listed.user_id, listed.course_id, left(listed.lab_group, 200),
           CASE WHEN listed.target BETWEEN 1 AND 100 THEN listed.target::smallint END,
           listed.is_teacher
    FROM (
        SELECT taking.user_id, taking.course_id::text, taking.lab_group::text,
               taking.attendance_target, false
        FROM attendrix_app.enrolments AS taking
        UNION ALL
        SELECT teaching.user_id, teaching.course_id, teaching.lab_group, NULL, true
        FROM attendrix_app.teachers AS teaching
    ) AS listed (user_id, course_id, lab_group, target, is_teacher)
    WHERE listed.user_id = ANY (user_ids)
      AND listed.course_id <> '' AND attendrix_impl.is_usable_id(listed.course_id);
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_rows IS
    'The courses that these people take or teach, as far as the app keeps them as rows.';

CREATE FUNCTION attendrix_impl.enrolment_changes(
    user_ids uuid[], OUT ended attendrix_impl.enrolment[], OUT begun attendrix_impl.enrolment[]
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH student AS MATERIALIZED (
        SELECT listed.user_id, listed.batch_id, listed.lab_group,
               attendrix_impl.read_enrolment(listed.enrolled_courses) AS parsed,
               (SELECT true FROM attendrix_impl.enrolment
                WHERE enrolment.user_id = listed.user_id LIMIT 1) AS has_history
        FROM attendrix_app.students AS listed
        WHERE listed.user_id = ANY (user_ids)
    ), place AS (
        SELECT student.user_id, course.course_id, course.required, false AS is_teacher,
               attendrix_impl.group_key(coalesce(course.sub_batch, student.lab_group)) AS lab_group,
               student.batch_id, student.has_history
        FROM student,
             jsonb_to_recordset(student.parsed -> 'courses')
                 AS course (course_id text, sub_batch text, required smallint)
        UNION ALL
        SELECT student.user_id, listed.course_id, listed.required, listed.is_teacher,
               CASE WHEN listed.is_teacher
                    THEN coalesce(attendrix_impl.group_key(listed.lab_group), '')
                    ELSE attendrix_impl.group_key(coalesce(listed.lab_group, student.lab_group))
               END,
               student.batch_id, student.has_history
        FROM attendrix_impl.enrolment_rows(user_ids) AS listed
        FULL JOIN student USING (user_id)
        WHERE concat(student.user_id) <> '' AND concat(listed.user_id) <> ''
    ), grouped AS (
        -- Whoever both takes and teaches a course is a student of it.
        SELECT DISTINCT ON (user_id, course_id)
               user_id, course_id, is_teacher, max(required) AS required,
               -- A batch's summaries count the enrolments that name it.
               min(batch_id) FILTER (WHERE NOT is_teacher) AS batch_id,
               bool_or(has_history) AS has_history,
               array_remove(array_agg(DISTINCT lab_group), NULL) AS groups
        FROM place
        GROUP BY user_id, course_id, is_teacher
        ORDER BY user_id, course_id, is_teacher
    ), wanted AS (
        SELECT user_id, course_id, groups[1] AS lab_group, required, batch_id,
               CASE WHEN has_history IS NULL THEN '-infinity'::timestamptz END AS valid_from,
               'infinity'::timestamptz AS valid_to,
               nullif(groups[2:], '{}') AS further_groups, is_teacher
        FROM grouped
    ), held AS (
        SELECT entry, entry.*, student.parsed ->> 'fault' IS NOT NULL AS in_doubt
        FROM student
        JOIN attendrix_impl.enrolment AS entry USING (user_id)
        WHERE entry.valid_to = 'infinity'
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
    'One with no valid_from begins when it is published.';
