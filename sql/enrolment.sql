-- Who attends what. The app keeps this as JSON on each user; here it is normalised, indexed and dated.

CREATE TABLE attendrix_impl.enrolment (
    user_id uuid NOT NULL,
    course_id text NOT NULL,
    lab_group text,
    required smallint,
    batch_id text,
    -- A student's first enrolment has no known start, and is taken to have always held.
    valid_from timestamptz NOT NULL,
    valid_to timestamptz NOT NULL,
    PRIMARY KEY (user_id, course_id, valid_to)
);
COMMENT ON TABLE attendrix_impl.enrolment IS 'Each student''s courses over time. Current rows are valid to infinity.';
CREATE INDEX ON attendrix_impl.enrolment (course_id, valid_to);
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.enrolment', '');

CREATE TABLE attendrix_impl.offering (
    course_id text PRIMARY KEY,
    course_code text NOT NULL
);
COMMENT ON TABLE attendrix_impl.offering IS 'A copy of attendrix_app.offerings, which the app does not index by course_id.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.offering', '');

CREATE FUNCTION attendrix_impl.read_enrolment(enrolled_courses text) RETURNS jsonb
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'read_enrolment_wrapper';
COMMENT ON FUNCTION attendrix_impl.read_enrolment IS 'The readable courses of users.enrolled_courses, and its first fault.';

CREATE FUNCTION attendrix_impl.group_key(lab_group text) RETURNS text
IMMUTABLE RETURN nullif(upper(btrim(lab_group, E' \t\r\n')), '');
COMMENT ON FUNCTION attendrix_impl.group_key IS 'A lab group as it is compared: trimmed and in one case. Blank is none.';

CREATE FUNCTION attendrix_impl.in_group(e attendrix_impl.enrolment, course_id text, lab_group text) RETURNS boolean
IMMUTABLE RETURN (e).course_id = course_id
    AND (attendrix_impl.group_key(lab_group) IS NULL OR attendrix_impl.group_key(lab_group) = (e).lab_group);
COMMENT ON FUNCTION attendrix_impl.in_group IS 'Whether an enrolment covers the classes of this course and lab group.';

CREATE FUNCTION attendrix_impl.attends(e attendrix_impl.enrolment, course_id text, lab_group text, ends_at timestamptz) RETURNS boolean
IMMUTABLE RETURN attendrix_impl.in_group(e, course_id, lab_group) AND ends_at > (e).valid_from AND ends_at <= (e).valid_to;
COMMENT ON FUNCTION attendrix_impl.attends IS 'Whether an enrolment covers a class: it must hold when the class ends.';

CREATE FUNCTION attendrix_impl.course(course_id text, OUT code text, OUT name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT o.code, (SELECT nullif(btrim(c.course_name), '') FROM attendrix_app.courses c WHERE c.course_code = o.code LIMIT 1)
    INTO code, name
    FROM coalesce((SELECT k.course_code FROM attendrix_impl.offering k WHERE k.course_id = $1), split_part($1, '_', 1)) o (code);
    name := coalesce(name, code);
END $$;
COMMENT ON FUNCTION attendrix_impl.course IS 'An offering''s code and name. Without a row, the code is its id up to the first _, and the name is the code.';

CREATE VIEW attendrix_impl.seat AS
SELECT e.user_id, e.course_id, e.lab_group, e.batch_id, coalesce(o.course_code, split_part(e.course_id, '_', 1)) AS course_code
FROM attendrix_impl.enrolment e LEFT JOIN attendrix_impl.offering o USING (course_id)
WHERE e.valid_to = 'infinity';
COMMENT ON VIEW attendrix_impl.seat IS 'Current enrolments with their course codes, by which tasks and exams name a course.';

CREATE FUNCTION attendrix_impl.refresh_enrolments(user_ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    ended attendrix_impl.enrolment[];
    begun attendrix_impl.enrolment[];
BEGIN
    WITH student AS MATERIALIZED (
        SELECT s.user_id, s.batch_id, s.lab_group, attendrix_impl.read_enrolment(s.enrolled_courses) AS parsed,
               (SELECT true FROM attendrix_impl.enrolment e WHERE e.user_id = s.user_id LIMIT 1) AS has_history
        FROM attendrix_app.students s WHERE s.user_id = ANY (user_ids)
    ), wanted AS (
        SELECT s.user_id, c.course_id, attendrix_impl.group_key(coalesce(c.sub_batch, s.lab_group)) AS lab_group, c.required, s.batch_id,
               CASE WHEN s.has_history THEN at ELSE '-infinity' END AS valid_from, 'infinity'::timestamptz AS valid_to
        FROM student s, jsonb_to_recordset(s.parsed -> 'courses') c (course_id text, sub_batch text, required smallint)
    ), held AS (
        SELECT e AS entry, e.user_id, e.course_id, s.parsed ->> 'fault' IS NOT NULL AS in_doubt
        FROM student s JOIN attendrix_impl.enrolment e USING (user_id) WHERE e.valid_to = 'infinity'
    )
    SELECT array_agg(h.entry) FILTER (WHERE h.user_id IS NOT NULL),
           array_agg(ROW(w.*)::attendrix_impl.enrolment) FILTER (WHERE w.user_id IS NOT NULL)
    INTO ended, begun
    FROM wanted w FULL JOIN held h ON (h.user_id, h.course_id) = (w.user_id, w.course_id)
    -- A list that cannot be read in full is no proof that a course was dropped.
    WHERE CASE WHEN w.user_id IS NULL THEN NOT h.in_doubt
               ELSE h.user_id IS NULL OR (w.lab_group, w.required, w.batch_id) IS DISTINCT FROM ((h.entry).lab_group, (h.entry).required, (h.entry).batch_id) END;
    IF ended IS NULL AND begun IS NULL THEN
        RETURN '{}';
    END IF;
    UPDATE attendrix_impl.enrolment e SET valid_to = at FROM unnest(ended) o
    WHERE (e.user_id, e.course_id, e.valid_to) = (o.user_id, o.course_id, 'infinity');
    INSERT INTO attendrix_impl.enrolment SELECT * FROM unnest(begun) ON CONFLICT DO NOTHING;
    RETURN ARRAY(SELECT DISTINCT user_id FROM unnest(ended || begun));
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_enrolments IS 'Brings these students'' enrolments in line with the app. Returns those that changed.';

CREATE FUNCTION attendrix_impl.refresh_offerings(course_ids text[] DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    changed text[];
BEGIN
    WITH difference AS (
        SELECT course_id, wanted.course_code
        FROM (SELECT course_id, min(course_code) AS course_code FROM attendrix_app.offerings
              WHERE course_id IS NOT NULL AND (course_ids IS NULL OR course_id = ANY (course_ids)) GROUP BY 1) wanted
        FULL JOIN (SELECT * FROM attendrix_impl.offering WHERE course_ids IS NULL OR course_id = ANY (course_ids)) held USING (course_id)
        WHERE wanted.course_code IS DISTINCT FROM held.course_code
    ), gone AS (
        DELETE FROM attendrix_impl.offering o USING difference d WHERE o.course_id = d.course_id AND d.course_code IS NULL
    ), kept AS (
        INSERT INTO attendrix_impl.offering SELECT * FROM difference WHERE course_code IS NOT NULL
        ON CONFLICT (course_id) DO UPDATE SET course_code = excluded.course_code
    )
    SELECT array_agg(course_id) INTO changed FROM difference;
    RETURN changed;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_offerings IS 'Copies these offerings, or all, from the app. Returns those that changed, or NULL.';
