-- Attendance figures, counted as the app counts them: over this semester's past, uncancelled
-- classes of a student's current courses, of which only the absences are stored.

CREATE FUNCTION attendrix_impl.figures(attended bigint, held bigint, target integer) RETURNS jsonb
IMMUTABLE RETURN jsonb_build_object(
    'attended', attended, 'held', held, 'target', target,
    -- Rounded down, so that a student just under 80 never reads "80%".
    'percent', 100 * attended / nullif(held, 0),
    'below', 100 * attended < target * held,
    'can_skip', greatest(100 * attended / target - held, 0),
    -- A target of 100 cannot be regained.
    'must_attend', CASE WHEN 100 * attended >= target * held THEN 0
                        ELSE ceil((target * held - 100 * attended)::numeric / nullif(100 - target,
                            0)) END);
COMMENT ON FUNCTION attendrix_impl.figures IS
    'A percentage, and how many classes may be skipped or must be attended in a row.';

CREATE FUNCTION attendrix_impl.target(preference integer, required smallint) RETURNS integer
IMMUTABLE RETURN CASE WHEN preference BETWEEN 1 AND 100 THEN preference ELSE coalesce(required,
    80) END;
COMMENT ON FUNCTION attendrix_impl.target IS
    'The attendance target in percent: the student''s own, else the course''s, else 80.';

CREATE FUNCTION attendrix_impl.earlier_classes(course text) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- After an update from 0.1.0, the ticks run before setup() has made the view.
    IF to_regclass('attendrix_app.earlier_classes') IS NULL THEN
        RETURN;
    ELSIF course IS NULL THEN
        RETURN QUERY SELECT class_id FROM attendrix_app.earlier_classes;
    ELSE
        RETURN QUERY SELECT class_id FROM attendrix_app.earlier_classes
        WHERE course_id = course AND class_id IS NOT NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.earlier_classes IS
    'The classes of semesters that are over, of one course or, for NULL, of all.';

CREATE FUNCTION attendrix_impl.attendance(student uuid, at timestamptz)
RETURNS TABLE (course_id text, attended bigint, held bigint, target integer)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT e.course_id, n.held - n.missed, n.held, attendrix_impl.target(s.attendance_target,
        e.required)
    FROM attendrix_app.students s
    JOIN attendrix_impl.enrolment e ON e.user_id = s.user_id AND e.valid_to = 'infinity',
    LATERAL (
        SELECT count(*) AS held,
               count((SELECT true FROM attendrix_app.absences a WHERE (a.user_id,
                   a.class_id) = (student, c.class_id) LIMIT 1)) AS missed
        FROM attendrix_app.classes c
        WHERE attendrix_impl.in_group(e, c.course_id, c.lab_group) AND NOT c.is_cancelled
            AND c.starts_at < at AND c.ends_at <= at
            AND c.class_id NOT IN (SELECT * FROM attendrix_impl.earlier_classes(e.course_id))
    ) n
    WHERE s.user_id = student AND n.held > 0 AND NOT e.is_teacher;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance IS
    'A student''s attendance in each course that has had a class.';

CREATE FUNCTION attendrix_impl.record_falls(at timestamptz)
RETURNS SETOF attendrix_impl.attendance_fall
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    WITH past AS MATERIALIZED (
        SELECT c.class_id, c.course_id, attendrix_impl.group_key(c.lab_group) AS lab_group
            FROM attendrix_app.classes c
        WHERE NOT c.is_cancelled AND c.starts_at < at AND c.ends_at <= at
          AND NOT EXISTS (
              SELECT FROM attendrix_impl.earlier_classes(NULL) AS earlier (class_id)
              WHERE earlier.class_id = c.class_id)
    ), held AS (
        SELECT course_id, lab_group, count(*) AS classes FROM past GROUP BY 1, 2
    ), missed AS (
        -- Nobody can be below a target without an absence.
        SELECT e.user_id, e.course_id, e.lab_group, e.further_groups, e.required,
               count(*) AS classes
        FROM (SELECT DISTINCT user_id, class_id FROM attendrix_app.absences) a JOIN past p
            USING (class_id)
        JOIN attendrix_impl.enrolment e ON e.user_id = a.user_id AND e.valid_to = 'infinity'
            AND attendrix_impl.in_group(e, p.course_id, p.lab_group) AND NOT e.is_teacher
        GROUP BY 1, 2, 3, 4, 5
    ), below AS (
        SELECT m.user_id, m.course_id
        FROM missed m JOIN attendrix_app.students s USING (user_id)
        JOIN held ON held.course_id = m.course_id
            AND attendrix_impl.has_group(m.lab_group, m.further_groups, false, held.lab_group)
        GROUP BY m.user_id, m.course_id, m.classes, m.required, s.attendance_target
        HAVING 100 * (sum(held.classes) - m.classes)
            < attendrix_impl.target(s.attendance_target, m.required) * sum(held.classes)
    ), difference AS (
        SELECT user_id, course_id, f.user_id IS NULL AS fell
        FROM below b FULL JOIN attendrix_impl.attendance_fall f USING (user_id, course_id)
        WHERE b.user_id IS NULL OR f.user_id IS NULL
    ), recovered AS (
        DELETE FROM attendrix_impl.attendance_fall f USING difference d
        WHERE (f.user_id, f.course_id) = (d.user_id, d.course_id) AND NOT d.fell
    )
    INSERT INTO attendrix_impl.attendance_fall SELECT user_id, course_id FROM difference WHERE fell
    ON CONFLICT DO NOTHING RETURNING *;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_falls IS
    'Notes who is below their target now. Returns those who were not before.';
