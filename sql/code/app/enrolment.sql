-- Who attends what. The app keeps this as JSON on each user; here it is normalised and dated.

CREATE FUNCTION attendrix_impl.read_enrolment(enrolled_courses text) RETURNS jsonb
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'read_enrolment_wrapper';
COMMENT ON FUNCTION attendrix_impl.read_enrolment IS
    'The readable courses of users.enrolled_courses, and its first fault.';

CREATE FUNCTION attendrix_impl.group_key(lab_group text) RETURNS text
IMMUTABLE RETURN nullif(upper(attendrix_impl.trimmed(lab_group)), '');
COMMENT ON FUNCTION attendrix_impl.group_key IS
    'A lab group as it is compared: trimmed and in one case. Blank is none.';

CREATE FUNCTION attendrix_impl.in_group(
    entry attendrix_impl.enrolment, course_id text, lab_group text
) RETURNS boolean
IMMUTABLE RETURN (entry).course_id = course_id AND (
    attendrix_impl.group_key(lab_group) IS NULL
    OR attendrix_impl.group_key(lab_group) = (entry).lab_group
);
COMMENT ON FUNCTION attendrix_impl.in_group IS
    'Whether an enrolment covers the classes of this course and lab group.';

CREATE FUNCTION attendrix_impl.attends(
    entry attendrix_impl.enrolment, course_id text, lab_group text, ends_at timestamptz
) RETURNS boolean
IMMUTABLE RETURN attendrix_impl.in_group(entry, course_id, lab_group)
    AND ends_at > (entry).valid_from
    AND ends_at <= (entry).valid_to;
COMMENT ON FUNCTION attendrix_impl.attends IS
    'Whether an enrolment covers a class: it must hold when the class ends.';

CREATE FUNCTION attendrix_impl.cut(typed text, most integer) RETURNS text
IMMUTABLE RETURN nullif(btrim(left(typed, most)), '');
COMMENT ON FUNCTION attendrix_impl.cut IS
    'The beginning of a text, of which no more is read, without spaces around it. Blank is NULL.';

CREATE FUNCTION attendrix_impl.course_name(code text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT attendrix_impl.cut(course.course_name, 1000) FROM attendrix_app.courses AS course
         WHERE course.course_code = code LIMIT 1),
        code);
END $$;
COMMENT ON FUNCTION attendrix_impl.course_name IS 'A course''s name or, without one, its code.';

CREATE FUNCTION attendrix_impl.course(course_id text, OUT code text, OUT name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offered text := course_id;
BEGIN
    code := coalesce(
        (SELECT course_code FROM attendrix_impl.offering WHERE offering.course_id = offered),
        split_part(offered, '_', 1));
    name := attendrix_impl.course_name(code);
END $$;
COMMENT ON FUNCTION attendrix_impl.course IS
    'An offering''s code and name. Without a row, the code is its id up to the first _.';

CREATE VIEW attendrix_impl.seat AS
SELECT enrolment.user_id, enrolment.course_id, enrolment.lab_group, enrolment.batch_id,
       coalesce(offering.course_code, split_part(enrolment.course_id, '_', 1)) AS course_code
FROM attendrix_impl.enrolment
LEFT JOIN attendrix_impl.offering USING (course_id)
WHERE enrolment.valid_to = 'infinity';
COMMENT ON VIEW attendrix_impl.seat IS
    'Current enrolments with their course codes, by which tasks and exams name a course.';

CREATE FUNCTION attendrix_impl.seats_of_course(code text) RETURNS SETOF attendrix_impl.seat
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offered text[] := ARRAY(SELECT course_id FROM attendrix_impl.offering WHERE course_code = code);
BEGIN
    RETURN QUERY
    SELECT * FROM attendrix_impl.seat WHERE course_id = ANY (offered)
    UNION
    SELECT * FROM attendrix_impl.seat
    WHERE split_part(course_id, '_', 1) = code AND course_code = code;
END $$;
COMMENT ON FUNCTION attendrix_impl.seats_of_course IS
    'The seats in every offering of a course, found by index.';

CREATE FUNCTION attendrix_impl.enrolment_changes(
    user_ids uuid[], at timestamptz,
    OUT ended attendrix_impl.enrolment[], OUT begun attendrix_impl.enrolment[]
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
    ), wanted AS (
        SELECT student.user_id, course.course_id,
               attendrix_impl.group_key(coalesce(course.sub_batch, student.lab_group)) AS lab_group,
               course.required, student.batch_id,
               CASE WHEN student.has_history THEN at ELSE '-infinity' END AS valid_from,
               'infinity'::timestamptz AS valid_to
        FROM student,
             jsonb_to_recordset(student.parsed -> 'courses')
                 AS course (course_id text, sub_batch text, required smallint)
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
        ELSE (wanted.lab_group, wanted.required, wanted.batch_id)
             IS DISTINCT FROM (held.lab_group, held.required, held.batch_id)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.enrolment_changes IS
    'The enrolments of these students that must end, and those that must begin, to match the app.';

CREATE FUNCTION attendrix_impl.refresh_enrolments(user_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    ended attendrix_impl.enrolment[];
    begun attendrix_impl.enrolment[];
BEGIN
    SELECT changes.ended, changes.begun INTO ended, begun
    FROM attendrix_impl.enrolment_changes(user_ids, at) AS changes;
    IF ended IS NULL AND begun IS NULL THEN
        RETURN '{}';
    END IF;
    UPDATE attendrix_impl.enrolment
    SET valid_to = at
    FROM unnest(ended) AS ending
    WHERE enrolment.user_id = ANY (ARRAY[ending.user_id])
      AND enrolment.course_id = ending.course_id
      AND enrolment.valid_to = 'infinity';
    INSERT INTO attendrix_impl.enrolment (
        user_id, course_id, lab_group, required, batch_id, valid_from, valid_to
    )
    SELECT * FROM unnest(begun)
    ON CONFLICT DO NOTHING;
    RETURN ARRAY(SELECT DISTINCT user_id FROM unnest(ended || begun));
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_enrolments IS
    'Brings these students'' enrolments in line with the app. Returns those that changed.';

CREATE FUNCTION attendrix_impl.offering_changes() RETURNS SETOF attendrix_impl.offering
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH wanted AS (
        SELECT course_id, min(course_code) AS course_code FROM attendrix_app.offerings
        WHERE attendrix_impl.is_usable_id(course_id) AND attendrix_impl.is_usable_id(course_code)
        GROUP BY course_id
    )
    SELECT course_id, wanted.course_code
    FROM wanted
    FULL JOIN attendrix_impl.offering AS held USING (course_id)
    WHERE wanted.course_code IS DISTINCT FROM held.course_code;
END $$;
COMMENT ON FUNCTION attendrix_impl.offering_changes IS
    'The offerings that differ from our copy, each with its code now, or NULL if it is gone.';

CREATE FUNCTION attendrix_impl.refresh_offerings() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes attendrix_impl.offering[] := ARRAY(SELECT attendrix_impl.offering_changes());
    changed text[] := ARRAY(SELECT course_id FROM unnest(changes));
BEGIN
    DELETE FROM attendrix_impl.offering WHERE course_id = ANY (changed);
    INSERT INTO attendrix_impl.offering (course_id, course_code)
    SELECT course_id, course_code FROM unnest(changes) WHERE course_code IS NOT NULL;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_offerings IS
    'Copies the offerings from the app. Returns those that changed.';
