-- The students whom the app knows.

CREATE FUNCTION attendrix_impl.require_attached() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('attendrix_app.students') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the app''s tables are not attached',
            HINT = 'Run SELECT attendrix.setup().';
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_attached IS
    'Raises an error unless the adapter is there.';

CREATE FUNCTION attendrix_impl.require_student(student uuid) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached();
    IF NOT EXISTS (SELECT FROM attendrix_app.students AS known WHERE known.user_id = student) THEN
        RAISE no_data_found
        USING MESSAGE = format('there is no student with id %s', coalesce(student::text, 'NULL'));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.require_student IS
    'Raises an error unless the app knows this student.';
