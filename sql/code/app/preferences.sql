-- Our copy of what students have chosen. A push goes by the app's row, and by the copy only while
-- that row is missing, as in a reload: a missing row must not undo an opt-out.

CREATE FUNCTION attendrix_impl.routine_of(
    time_zone text, brief_time time, mess text, mess_minutes integer
) RETURNS jsonb
STABLE RETURN jsonb_build_array(
    left(time_zone, 200), brief_time,
    CASE WHEN attendrix_impl.name_key(mess) <> '' THEN least(greatest(mess_minutes, 1), 180) END);
COMMENT ON FUNCTION attendrix_impl.routine_of IS
    'All that times a student''s daily pushes: their zone, their brief, and the lead of any meals.';

CREATE FUNCTION attendrix_impl.routines() RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    -- One look-up for each routine, however many students share it.
    WITH RECURSIVE known (routine) AS (
        (SELECT routine FROM attendrix_impl.preference ORDER BY routine LIMIT 1)
        UNION ALL
        SELECT (SELECT next.routine FROM attendrix_impl.preference AS next
                WHERE next.routine > known.routine ORDER BY next.routine LIMIT 1)
        FROM known
        WHERE known.routine IS NOT NULL
    )
    SELECT routine FROM known WHERE routine IS NOT NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.routines IS 'Each routine that some student has.';

CREATE FUNCTION attendrix_impl.choices(
    switches jsonb, is_enabled boolean, time_zone text, quiet_start time, quiet_end time
) RETURNS jsonb
STABLE RETURN CASE WHEN jsonb_typeof(switches) = 'object' THEN jsonb_build_object(
    'off', jsonb_path_query_array(switches, '$.keyvalue() ? (@.value == false).key'),
    'notifications_enabled', is_enabled, 'time_zone', left(time_zone, 200),
    'quiet_start', quiet_start, 'quiet_end', quiet_end)
END;
COMMENT ON FUNCTION attendrix_impl.choices IS
    'All by which a student keeps pushes away; NULL if they have no switches.';

CREATE FUNCTION attendrix_impl.preference_changes(students uuid[], written uuid[])
RETURNS SETOF attendrix_impl.preference
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (student.user_id) (wanted.preference).*
    FROM attendrix_app.students AS student
    LEFT JOIN LATERAL (
        SELECT attendrix_impl.choices(switches, student.notifications_enabled, student.time_zone,
                                      student.quiet_start, student.quiet_end)
        FROM attendrix_app.switches WHERE user_id = student.user_id LIMIT 1
    ) AS present (choices) ON true
    LEFT JOIN LATERAL (
        SELECT * FROM attendrix_impl.preference WHERE user_id = student.user_id LIMIT 1
    ) AS kept ON true
    CROSS JOIN LATERAL (
        SELECT ROW(
            student.user_id,
            attendrix_impl.routine_of(
                student.time_zone, student.brief_time, student.mess, student.mess_minutes),
            CASE WHEN present.choices IS NULL AND kept.choices IS NOT NULL
                 THEN kept.attendance_target ELSE student.attendance_target
            END,
            coalesce(present.choices, kept.choices),
            CASE WHEN present.choices IS NOT NULL THEN NULL
                 WHEN student.user_id = ANY (written) THEN now()
                 ELSE kept.unread_at
            END)::attendrix_impl.preference
        OFFSET 0
    ) AS wanted (preference)
    WHERE student.user_id = ANY (students) AND wanted.preference IS DISTINCT FROM kept;
EXCEPTION WHEN data_exception THEN
    -- A row that cannot be read fails that student's pushes, and nobody else's.
    IF cardinality(students) > 1 THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.preference_changes(
            students[:cardinality(students) / 2], written)
        UNION ALL
        SELECT * FROM attendrix_impl.preference_changes(
            students[cardinality(students) / 2 + 1:], written);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.preference_changes IS
    'What the copy should hold of these students, where it does not. The app has written the '
    'switches of some.';

CREATE FUNCTION attendrix_impl.copy_preferences(students uuid[], written uuid[] DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    retargeted uuid[];
BEGIN
    WITH fresh AS MATERIALIZED (
        SELECT * FROM attendrix_impl.preference_changes(students, written)
    ), copied AS (
        INSERT INTO attendrix_impl.preference TABLE fresh
        ON CONFLICT (user_id) DO UPDATE
        SET routine = excluded.routine, attendance_target = excluded.attendance_target,
            choices = excluded.choices, unread_at = excluded.unread_at
    )
    SELECT coalesce(array_agg(user_id), '{}') INTO retargeted
    FROM fresh
    WHERE attendance_target IS DISTINCT FROM (
        SELECT kept.attendance_target FROM attendrix_impl.preference AS kept
        WHERE kept.user_id = fresh.user_id);
    PERFORM attendrix_impl.request_scan('attendance', retargeted);
END $$;
COMMENT ON FUNCTION attendrix_impl.copy_preferences IS
    'Brings the copy up to date for these students. A new target has their attendance judged anew.';

CREATE FUNCTION attendrix_impl.refresh_preferences() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written uuid[] := ARRAY(
        SELECT DISTINCT id FROM attendrix_impl.touches('{preference}')
        WHERE xact IS NOT NULL AND id IS NOT NULL);
    students uuid[] := (attendrix_impl.take_touched_students('preference')).students;
BEGIN
    FOR place IN 1..cardinality(students) BY 2000 LOOP
        PERFORM attendrix_impl.copy_preferences(part, ARRAY(
            SELECT unnest(part) INTERSECT SELECT unnest(written)))
        FROM (SELECT students[place:place + 1999]) AS batch (part);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_preferences IS 'Acts on the touches of preferences.';

CREATE FUNCTION attendrix_impl.switches_of(student uuid) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT switches FROM attendrix_app.switches WHERE user_id = student LIMIT 1),
        (SELECT jsonb_object_agg(name, false)
         FROM attendrix_impl.preference, jsonb_array_elements_text(choices -> 'off') AS name
         WHERE user_id = student));
END $$;
COMMENT ON FUNCTION attendrix_impl.switches_of IS
    'A student''s switches or, while the app has none for them, those that they last had off.';

CREATE FUNCTION attendrix_impl.goals(students uuid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(student.user_id, CASE
            WHEN kept.choices IS NULL OR kept.attendance_target = student.attendance_target
                 OR EXISTS (SELECT FROM attendrix_app.switches WHERE user_id = kept.user_id LIMIT 1)
            THEN student.attendance_target ELSE kept.attendance_target END)
        FROM attendrix_app.students AS student
        LEFT JOIN LATERAL (
            SELECT * FROM attendrix_impl.preference WHERE user_id = student.user_id LIMIT 1
        ) AS kept ON true
        WHERE student.user_id = ANY (students));
END $$;
COMMENT ON FUNCTION attendrix_impl.goals IS
    'By user id, the attendance that each of these students whom the app knows has chosen, if any.';
