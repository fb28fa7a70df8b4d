-- The students whom the app knows.

CREATE FUNCTION attendrix_impl.require_student(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    IF NOT EXISTS (SELECT FROM attendrix_app.students AS known WHERE known.user_id = student) THEN
        RAISE no_data_found
        USING MESSAGE = format('there is no student with id %s', coalesce(student::text, 'NULL'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_student IS
    'Raises an error unless the app knows this student.';

CREATE FUNCTION attendrix_impl.external_ids(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(user_id, external_id) FROM attendrix_app.push_ids
        WHERE user_id = ANY (students)
          AND external_id <> '' AND attendrix_impl.is_usable_id(external_id)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.external_ids IS
    'By user id, what OneSignal knows these students by, where that is not their uuid.';

CREATE FUNCTION attendrix_impl.names_of(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(person.user_id, person.names)
        FROM attendrix_impl.no_further_columns, LATERAL (
            SELECT user_id, jsonb_build_array(
                       left(full_name, 200), attendrix_impl.cut(student_number::text, 200)) AS names
            FROM attendrix_app.students AS student
            WHERE user_id = ANY (students)
        ) AS person);
END $$;
COMMENT ON FUNCTION attendrix_impl.names_of IS
    'By user id, the name and the number of each of these students whom the app knows.';

CREATE FUNCTION attendrix_impl.keeps_attendance() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((
        SELECT known.source <> attendrix_impl.part_shape(part) OR attendrix_impl.is_own(part)
        FROM attendrix_impl.adapter_part AS part
        JOIN attendrix_impl.attached_part AS known USING (name)
        WHERE name = 'absences'), true);
END $$;
COMMENT ON FUNCTION attendrix_impl.keeps_attendance IS
    'False if the app has no table of absences, so that everyone would seem to have attended all.';
