-- The students whom the app knows.

CREATE FUNCTION attendrix_impl.is_attached() RETURNS boolean
STABLE RETURN to_regclass('attendrix_app.students') IS NOT NULL;
COMMENT ON FUNCTION attendrix_impl.is_attached IS 'Whether the adapter is there.';

CREATE FUNCTION attendrix_impl.require_attached() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT attendrix_impl.is_attached() THEN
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

CREATE FUNCTION attendrix_impl.awaits_setup(part_name text) RETURNS boolean
STABLE RETURN to_regclass('attendrix_app.' || part_name) IS NULL
    AND NOT EXISTS (SELECT FROM attendrix_impl.attached_part WHERE name = part_name);
COMMENT ON FUNCTION attendrix_impl.awaits_setup IS
    'Whether a view came with an update, and setup() has yet to make it. It counts as empty.';

CREATE FUNCTION attendrix_impl.external_ids(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.awaits_setup('push_ids') THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT jsonb_object_agg(user_id, external_id) FROM attendrix_app.push_ids
        WHERE user_id = ANY (students)
          AND external_id <> '' AND attendrix_impl.is_usable_id(external_id)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.external_ids IS
    'By user id, what OneSignal knows these students by, where that is not their uuid.';
