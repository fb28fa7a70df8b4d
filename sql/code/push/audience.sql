-- Who is meant by a course, a lab group and a batch.

CREATE FUNCTION attendrix_impl.audience_part(argument text, typed text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_usable_id(typed) THEN
        RAISE invalid_parameter_value
        USING MESSAGE = format('%s is too long: the limit is 200 bytes', argument);
    -- Taken as "not given", a form's empty field would widen the audience.
    ELSIF attendrix_impl.trimmed(typed) = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must not be blank', argument),
            HINT = 'Pass NULL to leave it out.';
    END IF;
    RETURN attendrix_impl.trimmed(typed);
END $$;
COMMENT ON FUNCTION attendrix_impl.audience_part IS
    'A course, group or batch without spaces around it, or an error.';

CREATE FUNCTION attendrix_impl.own_groups() RETURNS TABLE (user_id uuid, groups text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT person.user_id, keys
    FROM attendrix_impl.no_further_columns, LATERAL (
        SELECT student.user_id, student.lab_group, left(own_groups::text, 2000) AS listed
        FROM attendrix_app.students AS student
    ) AS person, LATERAL (
        SELECT array_agg(key)
        FROM unnest(string_to_array(listed, ',') || person.lab_group) AS typed,
             attendrix_impl.group_key(typed) AS key
        WHERE key IS NOT NULL
    ) AS found (keys)
    WHERE num_nonnulls(listed, person.lab_group) > 0 AND keys IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.own_groups IS
    'Everyone who has groups outside any course, with the keys of those.';

CREATE FUNCTION attendrix_impl.addressees(course text, lab text, batch text) RETURNS SETOF uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    wanted_group text := attendrix_impl.group_key(lab);
    -- Outside a course, a student's own groups outrank those that they have in courses.
    is_in_own jsonb;
BEGIN
    IF course IS NULL AND lab IS NOT NULL THEN
        SELECT jsonb_object_agg(own.user_id, wanted_group = ANY (own.groups)) INTO is_in_own
        FROM attendrix_impl.own_groups() AS own;
    END IF;
    RETURN QUERY
    SELECT seat.user_id
    FROM attendrix_impl.present_enrolment AS seat
    WHERE NOT seat.is_teacher
      AND (course IS NULL OR seat.course_id = course)
      AND (batch IS NULL OR seat.batch_id = batch)
      AND (lab IS NULL OR coalesce(
          is_in_own -> seat.user_id::text = 'true',
          attendrix_impl.has_group(seat.lab_group, seat.further_groups, false, wanted_group)))
    UNION
    -- A student with no course is still in their batch.
    SELECT student.user_id
    FROM attendrix_app.students AS student
    WHERE course IS NULL
      AND student.role = 'student'
      -- A view without roles calls everyone a student.
      AND student.user_id NOT IN (
          SELECT duty.user_id FROM attendrix_impl.present_enrolment AS duty WHERE duty.is_teacher)
      AND (batch IS NULL OR student.batch_id = batch)
      AND (lab IS NULL OR is_in_own -> student.user_id::text = 'true');
END $$;
COMMENT ON FUNCTION attendrix_impl.addressees IS
    'The students who match all that is given, with those who are missing but not yet erased. It '
    'goes by the app''s seats, even those that wait to be published.';

CREATE FUNCTION attendrix.audience(
    course_id text DEFAULT NULL, lab_group text DEFAULT NULL, batch_id text DEFAULT NULL
) RETURNS SETOF uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    course text := attendrix_impl.audience_part('course_id', course_id);
    lab text := attendrix_impl.audience_part('lab_group', lab_group);
    batch text := attendrix_impl.audience_part('batch_id', batch_id);
BEGIN
    PERFORM attendrix_impl.require_attached();
    PERFORM attendrix_impl.catch_up();
    RETURN QUERY
    SELECT addressee FROM attendrix_impl.addressees(course, lab, batch) AS addressee
    WHERE EXISTS (SELECT FROM attendrix_app.students WHERE user_id = addressee)
    ORDER BY addressee;
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN;
END $$;
COMMENT ON FUNCTION attendrix.audience IS
    'The students who match all that is given. With nothing given, every student.';
