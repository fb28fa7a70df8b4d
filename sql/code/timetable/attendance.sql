-- The one count of attendance, behind every push, report and mail. A published class that was not
-- cancelled counts for whoever had a seat in it when it ended. The app stores only the absences.

CREATE TYPE attendrix_impl.attendance AS (
    user_id uuid,
    -- The course as its last class names it, and every id that it has had for this student.
    course_id text,
    course_name text,
    known_as text[],
    attended integer,
    held integer,
    -- The college's rule, in percent.
    required integer,
    last_at timestamptz,
    -- NULL while the student takes the course.
    left_at timestamptz,
    -- Their classes still to come, and when the first ends. Only in a count of the semester.
    classes_left integer,
    next_at timestamptz
);
COMMENT ON TYPE attendrix_impl.attendance IS 'One student''s attendance in one course.';

CREATE TYPE attendrix_impl.held_seat AS (
    course_id text, lab_group text, required smallint, begins_at timestamptz, ends_at timestamptz
);
COMMENT ON TYPE attendrix_impl.held_seat IS 'A place in one group of a course, and when it held.';

CREATE VIEW attendrix_impl.labelled_class AS
SELECT course_id AS seat_course, attendrix_impl.group_key(lab_group) AS seat_group,
       false AS is_former, item_id, app_id, course_id, course_name, starts_at, ends_at, is_on
FROM attendrix_impl.published
WHERE NOT is_gone
UNION ALL
SELECT label.course_id, label.lab_group, true, class.item_id, class.app_id, class.course_id,
       class.course_name, class.starts_at, class.ends_at, class.is_on
FROM attendrix_impl.former_label AS label, LATERAL (
    SELECT * FROM attendrix_impl.published WHERE item_id = label.item_id AND NOT is_gone OFFSET 0
) AS class;
COMMENT ON VIEW attendrix_impl.labelled_class IS
    'Each class under the course and group whose seats it counts for. A renamed one has two rows.';

CREATE FUNCTION attendrix_impl.absences_of(students uuid[])
RETURNS TABLE (user_id uuid, class_ids uuid[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on AS $$
BEGIN
    RETURN QUERY
    SELECT listed.user_id, array_remove(array_agg(DISTINCT listed.class_id), NULL)
    FROM (SELECT absence.user_id, absence.class_id FROM attendrix_app.absences AS absence
          WHERE absence.user_id = ANY (students)
          UNION ALL
          SELECT unnest(students), NULL) AS listed
    GROUP BY listed.user_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.absences_of IS 'The classes that each of these students missed.';

CREATE FUNCTION attendrix_impl.dated_seats(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.lock_source('student');
    RETURN (
        SELECT jsonb_object_agg(user_id, seats) FROM (
            SELECT user_id, jsonb_agg(ROW(
                course_id,
                attendrix_impl.group_key(coalesce(lab_group, (
                    SELECT student.lab_group FROM attendrix_app.students AS student
                    WHERE student.user_id = listed.user_id LIMIT 1))),
                required, begins_at, ends_at)::attendrix_impl.held_seat) AS seats
            FROM attendrix_impl.enrolment_rows(students) AS listed
            WHERE num_nonnulls(begins_at, ends_at) > 0
            GROUP BY user_id
        ) AS dated);
END $$;
COMMENT ON FUNCTION attendrix_impl.dated_seats IS
    'By user id, the seats whose beginning or end the app states.';

CREATE FUNCTION attendrix_impl.regrouped_at(
    seat attendrix_impl.enrolment, new_group text, missed uuid[]
) RETURNS timestamptz
STABLE BEGIN ATOMIC
    WITH absence AS (
        SELECT ends_at, attendrix_impl.in_group(seat, course_id, lab_group) AS is_of_seat,
               attendrix_impl.group_key(lab_group) = new_group AS is_of_new_group
        FROM attendrix_impl.published AS class
        WHERE app_id = ANY (missed) AND NOT is_gone AND lab_group IS NOT NULL
          AND (course_id = (seat).course_id) IS TRUE
          AND (ends_at > (seat).valid_from AND ends_at <= (seat).valid_to) IS TRUE
          AND NOT EXISTS (SELECT FROM attendrix_impl.former_label WHERE item_id = class.item_id)
    )
    SELECT min(ends_at) - interval '1 microsecond' FROM absence
    WHERE is_of_new_group AND ends_at > ALL (SELECT ends_at FROM absence WHERE is_of_seat);
END;
COMMENT ON FUNCTION attendrix_impl.regrouped_at IS
    'When a student''s absences show that they had left a seat for their next group, if that was '
    'before we saw it.';

CREATE FUNCTION attendrix_impl.held_seats(student uuid, missed uuid[], stated jsonb)
RETURNS SETOF attendrix_impl.held_seat
STABLE BEGIN ATOMIC
    WITH dated AS (
        SELECT * FROM jsonb_populate_recordset(NULL::attendrix_impl.held_seat, stated)
    ), noted AS (
        SELECT (seat).*, CASE WHEN (earlier).valid_to = (seat).valid_from
                               AND (earlier).lab_group IS DISTINCT FROM (seat).lab_group
                              THEN attendrix_impl.regrouped_at(earlier, (seat).lab_group, missed)
                         END AS moved_at
        FROM (
            SELECT seat, lag(seat) OVER (PARTITION BY course_id ORDER BY valid_to) AS earlier
            FROM attendrix_impl.enrolment AS seat
            WHERE user_id = student AND NOT is_teacher
        ) AS pair
    ), seen AS (
        SELECT course_id, own.lab_group, required, valid_from, valid_to,
               -- An absence shows that they were there before we saw the seat.
               least(valid_from, (
                   SELECT min(class.ends_at) - interval '1 microsecond'
                   FROM attendrix_impl.labelled_class AS class
                   WHERE vacant_from < valid_from AND class.seat_course = entry.course_id
                     AND class.is_on AND class.ends_at > vacant_from AND class.app_id = ANY (missed)
                     AND (class.is_former OR NOT EXISTS (
                         SELECT FROM attendrix_impl.former_label WHERE item_id = class.item_id))
               )) AS begins_at,
               EXISTS (
                   SELECT FROM dated WHERE dated.course_id = entry.course_id
                     AND dated.lab_group IS NOT DISTINCT FROM own.lab_group
               ) AS is_dated
        FROM (
            SELECT course_id, lab_group, further_groups, required,
                   coalesce(moved_at, valid_from) AS valid_from,
                   coalesce(lead(moved_at) OVER course, valid_to) AS valid_to,
                   coalesce(moved_at, lag(valid_to, 1, '-infinity') OVER course) AS vacant_from
            FROM noted
            WINDOW course AS (PARTITION BY course_id ORDER BY valid_to)
        ) AS entry, unnest(entry.lab_group || further_groups) AS own (lab_group)
    )
    SELECT course_id, lab_group, required, begins_at, valid_to FROM seen WHERE NOT is_dated
    UNION ALL
    SELECT course_id, lab_group, required,
           greatest(
               coalesce(dated.begins_at, same.begins_at, '-infinity'),
               -- A row whose group was changed in place keeps the date of the old group.
               (SELECT max(valid_to) FROM seen
                WHERE seen.course_id = dated.course_id AND NOT is_dated
                  AND valid_to <= same.valid_from)),
           coalesce(ends_at, 'infinity')
    FROM dated, LATERAL (
        SELECT min(seen.begins_at) AS begins_at, min(valid_from) AS valid_from FROM seen
        WHERE seen.course_id = dated.course_id
          AND seen.lab_group IS NOT DISTINCT FROM dated.lab_group
    ) AS same;
END;
COMMENT ON FUNCTION attendrix_impl.held_seats IS
    'Every seat that a student has had: by the dates that the app states, or else as we saw it.';

CREATE FUNCTION attendrix_impl.earlier_classes(courses text[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(class_id, true) FROM attendrix_app.earlier_classes
            WHERE course_id = ANY (courses) AND class_id IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.earlier_classes IS
    'The classes of these courses in semesters that are over, as keys.';

CREATE FUNCTION attendrix_impl.count_courses(
    student uuid, missed uuid[], stated jsonb, earlier jsonb, since timestamptz, until timestamptz
) RETURNS SETOF attendrix_impl.attendance
STABLE BEGIN ATOMIC
    WITH seat AS MATERIALIZED (
        SELECT * FROM attendrix_impl.held_seats(student, missed, stated)
    ), class AS MATERIALIZED (
        -- Someone in two groups has the classes of no group once.
        SELECT DISTINCT ON (class.item_id) class.*, seat.begins_at,
               seat.ends_at AS seat_ends_at,
               CASE WHEN since IS NULL THEN class.ends_at <= until ELSE true END AS is_held
        FROM seat, LATERAL (
            SELECT * FROM attendrix_impl.labelled_class AS class
            WHERE class.seat_course = seat.course_id AND class.is_on
              AND class.starts_at >= coalesce(since, '-infinity')
              AND class.starts_at < CASE WHEN since IS NULL THEN 'infinity' ELSE until END
              AND class.ends_at > seat.begins_at AND class.ends_at <= seat.ends_at
              AND (class.seat_group IS NULL OR class.seat_group = seat.lab_group)
              AND (earlier IS NULL OR NOT earlier ? class.app_id::text)
            OFFSET 0
        ) AS class
    ), course AS (
        SELECT course_id, max(course_name) AS name, array_agg(DISTINCT seat_course) AS seat_courses,
               count(*) FILTER (WHERE is_held AND app_id <> ALL (missed)) AS attended,
               count(*) FILTER (WHERE is_held) AS held,
               count(*) FILTER (WHERE NOT is_held) AS classes_left,
               max(ends_at) FILTER (WHERE is_held) AS last_at,
               min(ends_at) FILTER (WHERE NOT is_held) AS next_at,
               min(begins_at) AS begins_at, max(seat_ends_at) AS ends_at
        FROM class
        GROUP BY course_id
    ), joined AS (
        -- Ids of one name that follow each other are one course: a new id, or another section.
        SELECT *, CASE WHEN bool_and(follows) OVER (PARTITION BY folded) THEN '' ELSE course_id END
                      AS apart
        FROM (
            SELECT *, (begins_at < lag(ends_at) OVER (PARTITION BY folded ORDER BY begins_at))
                          IS NOT TRUE AS follows
            FROM course, attendrix_impl.folded(name) AS folded
        ) AS ordered
    ), line AS (
        SELECT (array_agg(course_id ORDER BY last_at DESC NULLS LAST))[1] AS course_id,
               max(name) AS name,
               string_to_array(
                   string_agg(array_to_string(course_id || seat_courses, E'\x1f'), E'\x1f'),
                   E'\x1f') AS known_as,
               sum(attended) AS attended, sum(held) AS held,
               max(last_at) AS last_at, max(ends_at) AS ends_at,
               sum(classes_left) AS classes_left, min(next_at) AS next_at
        FROM joined
        GROUP BY folded, apart
        HAVING sum(held) > 0
    )
    SELECT student, line.course_id, name, known_as, attended, held,
           coalesce(latest.required, current_setting('attendrix.attendance_target')::integer),
           last_at, CASE WHEN latest.ends_at <= now() THEN latest.ends_at END, classes_left, next_at
    FROM line, LATERAL (
        SELECT required, seat.ends_at FROM seat
        WHERE seat.course_id = ANY (known_as) OR seat.begins_at >= line.ends_at AND name = (
            SELECT course_name FROM attendrix_impl.published
            WHERE published.course_id = seat.course_id LIMIT 1)
        ORDER BY seat.ends_at DESC LIMIT 1
    ) AS latest;
END;
COMMENT ON FUNCTION attendrix_impl.count_courses IS 'attendance() for one student.';

CREATE FUNCTION attendrix_impl.attendance(students uuid[], since timestamptz, until timestamptz)
RETURNS SETOF attendrix_impl.attendance
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    part uuid[];
    stated jsonb;
    earlier jsonb;
    student record;
BEGIN
    -- A part at a time, which bounds the memory.
    FOR place IN 1..cardinality(students) BY 500 LOOP
        part := students[place:place + 499];
        stated := attendrix_impl.dated_seats(part);
        IF since IS NULL THEN
            earlier := attendrix_impl.earlier_classes(ARRAY(
                SELECT course_id FROM attendrix_impl.enrolment WHERE user_id = ANY (part)
                UNION
                SELECT jsonb_path_query(stated, '$.*[*].course_id') #>> '{}'));
        END IF;
        FOR student IN SELECT * FROM attendrix_impl.absences_of(part) LOOP
            RETURN QUERY SELECT * FROM attendrix_impl.count_courses(
                student.user_id, student.class_ids, stated -> student.user_id::text, earlier,
                since, until);
        END LOOP;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance IS
    'These students'' attendance in each course that has had a class for them. It counts the '
    'classes that start in a span or, with no beginning, this semester''s that have ended.';

CREATE FUNCTION attendrix_impl.own_target(preference integer, required integer) RETURNS integer
IMMUTABLE RETURN CASE WHEN preference BETWEEN 1 AND 100 THEN preference ELSE required END;
COMMENT ON FUNCTION attendrix_impl.own_target IS
    'The target of a student''s own pushes and page: their goal, or else the college''s rule.';

CREATE FUNCTION attendrix_impl.is_below(attended bigint, held bigint, target integer)
RETURNS boolean
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'is_below_wrapper';
COMMENT ON FUNCTION attendrix_impl.is_below IS 'Whether attendance is under a percentage.';

CREATE FUNCTION attendrix_impl.figures(
    attended integer, held integer, classes_left integer, target integer
) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'figures_wrapper';
COMMENT ON FUNCTION attendrix_impl.figures IS 'The Figures of crates/rules/src/attendance.rs.';
