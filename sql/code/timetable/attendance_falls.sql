-- Who is below their target. A student is counted again only when something of theirs has changed,
-- or when a class ends that can take them over the line.

CREATE FUNCTION attendrix_impl.absence_changes(students uuid[])
RETURNS TABLE (user_id uuid, absences numeric)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(present.user_id, known.user_id), present.hash
    FROM (
        SELECT absence.user_id, sum(uuid_hash_extended(class_id, 0)) AS hash
        FROM attendrix_app.absences AS absence
        WHERE absence.user_id = ANY (students) OR students IS NULL AND absence.user_id IS NOT NULL
        GROUP BY absence.user_id
    ) AS present
    FULL JOIN (
        SELECT * FROM attendrix_impl.attendance_check AS noted
        WHERE noted.user_id = ANY (students) OR students IS NULL
    ) AS known ON known.user_id = present.user_id
    WHERE present.hash IS DISTINCT FROM known.absences;
END $$;
COMMENT ON FUNCTION attendrix_impl.absence_changes IS
    'Those of these students, or of all, whose absences are not as last noted, with their hash.';

CREATE FUNCTION attendrix_impl.refresh_attendance() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched uuid[];
BEGIN
    WITH taken AS (DELETE FROM attendrix_impl.touch WHERE source = 'attendance')
    SELECT array_agg(DISTINCT id) INTO touched FROM attendrix_impl.touches('{attendance}');
    IF touched IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO attendrix_impl.attendance_check (user_id, absences, due_at)
    SELECT *, now() + CASE
        -- Many who lose all their absences at once are probably in the middle of a reload.
        WHEN absences IS NULL AND count(*) FILTER (WHERE absences IS NULL) OVER ()
                                  > current_setting('attendrix.bulk_threshold')::integer
        THEN attendrix_impl.setting('erasure_delay') ELSE '0' END
    FROM attendrix_impl.absence_changes(
        CASE WHEN array_position(touched, NULL) IS NULL THEN touched END)
    ON CONFLICT (user_id) DO UPDATE SET absences = excluded.absences, due_at = excluded.due_at;
    UPDATE attendrix_impl.attendance_check SET due_at = now()
    WHERE user_id = ANY (touched) AND (due_at <= now()) IS NOT TRUE AND absences IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_attendance IS
    'Makes a count due for each student with a touch, unless they have no absence.';

CREATE FUNCTION attendrix_impl.absences_may_return(students uuid[]) RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.attendance_check
    WHERE user_id = ANY (students) AND (absences IS NULL AND due_at > now()) IS TRUE
);
COMMENT ON FUNCTION attendrix_impl.absences_may_return IS
    'Whether one of these students has just lost all their absences, together with many others.';

CREATE FUNCTION attendrix_impl.record_falls(most integer) RETURNS SETOF attendrix_impl.attendance
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    students uuid[];
    targets jsonb;
    below attendrix_impl.attendance[];
BEGIN
    PERFORM attendrix_impl.refresh_attendance();
    students := ARRAY(
        SELECT user_id FROM attendrix_impl.attendance_check
        WHERE due_at <= now() ORDER BY due_at LIMIT most);
    IF students = '{}' OR attendrix_impl.may_be_half_loaded() OR attendrix_impl.has_swapped_table()
    THEN
        RETURN;
    END IF;
    targets := attendrix_impl.goals(students);
    below := ARRAY(
        SELECT line FROM attendrix_impl.attendance(students, NULL, now()) AS line
        WHERE left_at IS NULL AND targets ? user_id::text AND attendrix_impl.is_below(
            attended, held,
            attendrix_impl.own_target((targets ->> user_id::text)::integer, required)));

    -- A class that is moved or added says nothing here, so the wait is a day at most.
    UPDATE attendrix_impl.attendance_check AS noted
    SET due_at = CASE WHEN next.at IS NOT NULL THEN least(next.at, now() + interval '1 day') END
    FROM (
        SELECT user_id, min(at) AS at FROM (
            SELECT user_id, coalesce(next_at, 'infinity') FROM unnest(below)
            UNION ALL
            -- An absence that was marked before its class had ended.
            SELECT user_id, (SELECT min(ends_at) FROM attendrix_impl.published
                             WHERE app_id = ANY (class_ids) AND (ends_at > now()) IS TRUE)
            FROM attendrix_impl.absences_of(students)
        ) AS reason (user_id, at)
        GROUP BY user_id
    ) AS next
    WHERE noted.user_id = ANY (ARRAY[next.user_id]);
    DELETE FROM attendrix_impl.attendance_check WHERE user_id = ANY (students) AND absences IS NULL;

    RETURN QUERY
    WITH recovered AS (
        DELETE FROM attendrix_impl.attendance_fall AS fall
        WHERE user_id = ANY (students) AND targets ? user_id::text
          AND (user_id, course_id) NOT IN (SELECT user_id, unnest(known_as) FROM unnest(below))
    ), fallen AS MATERIALIZED (
        SELECT * FROM unnest(below) AS line
        WHERE NOT EXISTS (
            SELECT FROM attendrix_impl.attendance_fall AS fall
            WHERE fall.user_id = line.user_id AND fall.course_id = ANY (line.known_as) OFFSET 0)
    ), noted AS (
        -- Under every id, since a rename may take the present one away.
        INSERT INTO attendrix_impl.attendance_fall
        SELECT DISTINCT user_id, unnest(known_as) FROM unnest(below)
        ON CONFLICT DO NOTHING
    )
    TABLE fallen;
END $$;
COMMENT ON FUNCTION attendrix_impl.record_falls IS
    'Counts so many of the students who are due, or all, and notes who is below their target. '
    'Returns the courses in which they were not before.';

CREATE FUNCTION attendrix_impl.attendance_rules() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat_ws(' ', current_setting('attendrix.attendance_target', true),
                     (SELECT count(*) FROM attendrix_app.earlier_classes));
END $$;
COMMENT ON FUNCTION attendrix_impl.attendance_rules IS
    'A text that changes when the college''s target does, or a semester ends.';
