-- How the program and the office's pages read and write the tables of tables.sql, which may have
-- further columns of the user's own. crates/import/src/stored.rs is the other half.

CREATE FUNCTION attendrix_timetable.lock() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK attendrix_timetable.people, attendrix_timetable.courses, attendrix_timetable.classes,
         attendrix_timetable.seats, attendrix_timetable.holidays IN SHARE ROW EXCLUSIVE MODE;
END $$;
COMMENT ON FUNCTION attendrix_timetable.lock IS
    'Readers go on. An edit by hand waits, or it would be written over.';

CREATE FUNCTION attendrix_timetable.version() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT md5(string_agg(concat(writer, ' ', count), ' ' ORDER BY writer)) FROM (
            SELECT xmin::text, count(*) FROM (
                SELECT xmin FROM attendrix_timetable.college
                UNION ALL SELECT xmin FROM attendrix_timetable.people
                UNION ALL SELECT xmin FROM attendrix_timetable.courses
                UNION ALL SELECT xmin FROM attendrix_timetable.classes
                UNION ALL SELECT xmin FROM attendrix_timetable.seats
                UNION ALL SELECT xmin FROM attendrix_timetable.holidays
            ) AS stored
            GROUP BY xmin
        ) AS counted (writer, count));
END $$;
COMMENT ON FUNCTION attendrix_timetable.version IS 'It changes with any write that load() shows.';

CREATE FUNCTION attendrix_timetable.load(part text, at text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '32MB'
SET timezone = 'UTC' AS $$
BEGIN
    RETURN coalesce(CASE part
        -- The many rows are arrays, in the order of the fields in crates/import/src/college.rs.
        WHEN 'classes' THEN (
            SELECT json_agg(json_build_array(
                id, course_id, lab_group, starts_at, ends_at, room, title, teacher_id, teacher_name,
                link, note, is_cancelled, reason, is_imported, as_imported::text))
            FROM attendrix_timetable.classes
            WHERE starts_at > at::timestamptz OR as_imported IS NOT NULL)
        WHEN 'seats' THEN (
            SELECT json_agg(
                json_build_array(person_id, course_id, lab_group, is_teacher, is_listed))
            FROM attendrix_timetable.seats)
        ELSE (
            SELECT json_build_object(
                'format', format, 'memory', memory,
                'people', ARRAY(SELECT person FROM attendrix_timetable.people AS person),
                'courses', ARRAY(SELECT course FROM attendrix_timetable.courses AS course),
                'holidays', ARRAY(SELECT holiday FROM attendrix_timetable.holidays AS holiday))
            FROM attendrix_timetable.college)
    END, '[]');
END $$;
COMMENT ON FUNCTION attendrix_timetable.load IS
    'As JSON: the classes that an import may change after an instant, the seats, or the rest.';

CREATE FUNCTION attendrix_timetable.save(changes text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '32MB'
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    given record;
    added bigint;
BEGIN
    -- A list that would be empty is left out, so that no trigger fires for it.
    SELECT * INTO given FROM json_to_record(changes::json) AS parts (
        memory json, people json, courses json, classes json, seats json, holidays json,
        gone_classes uuid[], gone_seats json, gone_holidays uuid[]);
    SET LOCAL attendrix_timetable.importing = on;
    UPDATE attendrix_timetable.college SET memory = given.memory WHERE given.memory IS NOT NULL;
    IF given.people IS NOT NULL THEN
        INSERT INTO attendrix_timetable.people (id, number, name, email, role, groups, has_left)
        SELECT * FROM json_to_recordset(given.people) AS person (
            id uuid, number text, name text, email text, role text, groups text, has_left boolean)
        ON CONFLICT (id) DO UPDATE
        SET number = excluded.number, name = excluded.name, email = excluded.email,
            role = excluded.role, groups = excluded.groups, has_left = excluded.has_left;
    END IF;
    IF given.courses IS NOT NULL THEN
        INSERT INTO attendrix_timetable.courses (id, code, name)
        SELECT * FROM json_to_recordset(given.courses) AS course (id text, code text, name text)
        ON CONFLICT (id) DO UPDATE SET code = excluded.code, name = excluded.name;
    END IF;
    IF given.gone_classes IS NOT NULL THEN
        DELETE FROM attendrix_timetable.classes WHERE id IN (SELECT unnest(given.gone_classes));
    END IF;
    IF given.classes IS NOT NULL THEN
        INSERT INTO attendrix_timetable.classes (
            id, course_id, lab_group, starts_at, ends_at, room, title, teacher_id, teacher_name,
            link, note, is_cancelled, reason, is_imported, as_imported)
        SELECT id, course_id, lab_group, starts_at, ends_at, room, title, teacher_id, teacher_name,
               link, note, is_cancelled, reason, is_imported, (as_imported #>> '{}')::jsonb
        FROM json_populate_recordset(NULL::attendrix_timetable.classes, given.classes)
        ON CONFLICT (id) DO UPDATE
        SET course_id = excluded.course_id, lab_group = excluded.lab_group,
            starts_at = excluded.starts_at, ends_at = excluded.ends_at, room = excluded.room,
            title = excluded.title, teacher_id = excluded.teacher_id,
            teacher_name = excluded.teacher_name, link = excluded.link, note = excluded.note,
            is_cancelled = excluded.is_cancelled, reason = excluded.reason,
            is_imported = excluded.is_imported, as_imported = excluded.as_imported;
    END IF;
    IF given.gone_seats IS NOT NULL THEN
        DELETE FROM attendrix_timetable.seats AS seat
        USING json_populate_recordset(NULL::attendrix_timetable.seats, given.gone_seats) AS gone
        WHERE (seat.person_id, seat.course_id, seat.lab_group)
            = (gone.person_id, gone.course_id, gone.lab_group);
    END IF;
    IF given.seats IS NOT NULL THEN
        INSERT INTO attendrix_timetable.seats (person_id, course_id, lab_group, is_teacher,
            is_listed)
        SELECT person_id, course_id, lab_group, is_teacher, is_listed
        FROM json_populate_recordset(NULL::attendrix_timetable.seats, given.seats)
        ON CONFLICT (person_id, course_id, lab_group) DO UPDATE
        SET is_teacher = excluded.is_teacher, is_listed = excluded.is_listed;
        GET DIAGNOSTICS added = ROW_COUNT;
    END IF;
    IF given.gone_holidays IS NOT NULL THEN
        DELETE FROM attendrix_timetable.holidays WHERE id = ANY (given.gone_holidays);
    END IF;
    IF given.holidays IS NOT NULL THEN
        INSERT INTO attendrix_timetable.holidays (id, name, first_day, last_day)
        SELECT id, name, first_day, last_day
        FROM json_populate_recordset(NULL::attendrix_timetable.holidays, given.holidays)
        ON CONFLICT (id) DO UPDATE
        SET name = excluded.name, first_day = excluded.first_day, last_day = excluded.last_day;
    END IF;
    SET LOCAL attendrix_timetable.importing = off;
    -- Or the workers' plans are made for empty tables.
    IF added > 5000 THEN
        ANALYZE attendrix_timetable.people, attendrix_timetable.seats, attendrix_timetable.classes;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_timetable.save IS 'Writes the rows that an import changes.';

CREATE FUNCTION attendrix_timetable.set_preferences(chosen text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_timetable.preferences
    SELECT * FROM json_populate_record(NULL::attendrix_timetable.preferences, chosen::json)
    ON CONFLICT (person_id) DO UPDATE
    SET notifications_enabled = excluded.notifications_enabled, tone = excluded.tone,
        time_format = excluded.time_format, quiet_start = excluded.quiet_start,
        quiet_end = excluded.quiet_end, brief_time = excluded.brief_time,
        reminder_minutes = excluded.reminder_minutes, switches = excluded.switches;
END $$;
COMMENT ON FUNCTION attendrix_timetable.set_preferences IS 'Stores one person''s choices.';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA attendrix_timetable FROM PUBLIC;
