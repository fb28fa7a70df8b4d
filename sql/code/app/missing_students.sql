-- Students whom the adapter no longer shows, and which of them the app has really deleted.

CREATE FUNCTION attendrix_impl.absent_among(students uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT unnest(students)
        EXCEPT
        SELECT user_id FROM attendrix_app.students AS known WHERE known.user_id = ANY (students)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.absent_among IS 'Those of these whom the app does not know.';

CREATE FUNCTION attendrix_impl.deleted_among(absent uuid[]) RETURNS uuid[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    people record;
BEGIN
    IF absent = '{}' THEN
        RETURN absent;
    END IF;
    FOR people IN
        SELECT relation, attendrix_impl.id_expression(quote_ident(key.name), key.type) AS id
        FROM attendrix_impl.followed_table
        JOIN attendrix_impl.columns_of(relation) AS key ON key.name = arguments[3]
        WHERE arguments[1] = 'presence'
          AND (relation IN (SELECT relation FROM attendrix_impl.watch)
               OR relation IN (SELECT relation FROM attendrix_impl.read_by('students')))
    LOOP
        EXECUTE format(
            'SELECT ARRAY(SELECT unnest($1) EXCEPT SELECT %1$s FROM %2$s WHERE %1$s = ANY ($1))',
            people.id, people.relation)
        INTO absent USING absent;
    END LOOP;
    RETURN CASE WHEN FOUND THEN absent ELSE '{}' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.deleted_among IS
    'Those of these who have no row in the tables behind attendrix_app.students. Nobody, unless it '
    'is known which column holds their ids.';

CREATE FUNCTION attendrix_impl.too_many_are_missing(only_deleted boolean DEFAULT true)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing bigint := (
        SELECT count(*) FROM attendrix_impl.missing_student WHERE is_deleted OR NOT only_deleted);
BEGIN
    IF missing <= 20 THEN
        RETURN false;
    END IF;
    -- Over a tenth of all, the missing included.
    RETURN 9 * missing > (
        SELECT count(*) FROM (SELECT FROM attendrix_app.students LIMIT 9 * missing) AS present);
END $$;
COMMENT ON FUNCTION attendrix_impl.too_many_are_missing IS
    'Whether so many students are missing that only a person may have them erased.';

CREATE FUNCTION attendrix_impl.note_missing(absent uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deleted uuid[] := attendrix_impl.deleted_among(absent);
    noted uuid[];
BEGIN
    WITH changed AS (
        INSERT INTO attendrix_impl.missing_student AS known (user_id, is_deleted)
        SELECT unnest(deleted), true
        UNION ALL
        (SELECT unnest(absent), false EXCEPT SELECT unnest(deleted), false)
        ON CONFLICT (user_id) DO UPDATE SET is_deleted = excluded.is_deleted, since = DEFAULT
        WHERE known.is_deleted <> excluded.is_deleted
        RETURNING user_id
    )
    SELECT coalesce(array_agg(user_id), '{}') INTO noted FROM changed;
    -- Whoever sees them come back before this commits does not know that they were missing.
    PERFORM attendrix_impl.request_scan('presence', noted);
END $$;
COMMENT ON FUNCTION attendrix_impl.note_missing IS
    'Notes since when these students are hidden, or deleted.';
