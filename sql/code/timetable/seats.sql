-- Seats at the door. Each student whose enrolments differ from the published ones has a row in
-- "waiting_seat".

CREATE VIEW attendrix_impl.present_enrolment AS
SELECT * FROM attendrix_impl.enrolment
WHERE valid_to = 'infinity' AND NOT EXISTS (
    SELECT FROM attendrix_impl.waiting_seat AS waiting
    WHERE waiting.user_id = ANY (ARRAY[enrolment.user_id])
      AND enrolment.course_id = ANY (waiting.ended))
UNION ALL
SELECT entry.*
FROM attendrix_impl.waiting_seat,
     jsonb_populate_recordset(NULL::attendrix_impl.enrolment, begun) AS entry;
COMMENT ON VIEW attendrix_impl.present_enrolment IS
    'Enrolments as the app had them at the last scan, published or not.';

CREATE FUNCTION attendrix_impl.seat_version(seat attendrix_impl.seat) RETURNS jsonb
STABLE RETURN jsonb_build_object(
    'course_id', (seat).course_id,
    'course_code', (seat).course_code,
    'batch_id', (seat).batch_id,
    'groups', array_remove((seat).lab_group || (seat).further_groups, NULL),
    'is_teacher', (seat).is_teacher);
COMMENT ON FUNCTION attendrix_impl.seat_version IS
    'A seat as news sees it: Seat in crates/rules/src/news/input.rs.';

CREATE FUNCTION attendrix_impl.seat_differences(students uuid[])
RETURNS TABLE (
    user_id uuid, ended text[], begun jsonb, courses text[], loses boolean, is_incomplete boolean,
    moves_to jsonb
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    RETURN QUERY
    WITH changes AS MATERIALIZED (
        SELECT * FROM attendrix_impl.enrolment_changes(students)
    ), side AS MATERIALIZED (
        SELECT entry.*, false AS is_new FROM unnest((SELECT changes.ended FROM changes)) AS entry
        UNION ALL
        SELECT entry.*, true FROM unnest((SELECT changes.begun FROM changes)) AS entry
    ), seat AS (
        -- A seat is a course and one group in it.
        SELECT side.user_id, course_id, is_teacher, own.lab_group,
               bool_and(NOT is_new) AS is_lost, bool_and(is_new) AS is_gained,
               count(*) OVER course AS in_course,
               sum(bool_and(is_new)::integer) OVER course AS gained_in_course
        FROM side, unnest(side.lab_group || side.further_groups) AS own (lab_group)
        GROUP BY side.user_id, course_id, is_teacher, own.lab_group
        WINDOW course AS (PARTITION BY side.user_id, course_id)
    ), moved AS (
        SELECT seat.user_id, array_agg(DISTINCT course_id) AS courses, bool_or(is_lost) AS loses,
               CASE WHEN bool_or(is_lost) THEN NOT bool_or(is_gained)
                    ELSE bool_or(in_course > gained_in_course)
               END AS is_incomplete,
               jsonb_agg(jsonb_build_object(
                   'course_id', course_id, 'lab_group', lab_group, 'is_teacher', is_teacher
               )) FILTER (WHERE is_gained) AS gained
        FROM seat
        WHERE is_lost OR is_gained
        GROUP BY seat.user_id
    ), whole AS (
        SELECT side.user_id,
               array_agg(course_id ORDER BY course_id) FILTER (WHERE NOT is_new) AS ended,
               jsonb_agg(jsonb_strip_nulls(to_jsonb(side) - 'is_new') ORDER BY course_id)
                   FILTER (WHERE is_new) AS begun
        FROM side
        GROUP BY side.user_id
    )
    SELECT whole.user_id, coalesce(whole.ended, '{}'), coalesce(whole.begun, '[]'),
           coalesce(moved.courses, '{}'), moved.loses IS TRUE, moved.is_incomplete IS TRUE,
           CASE WHEN moved.loses THEN moved.gained END
    FROM whole
    FULL JOIN moved ON moved.user_id = whole.user_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.seat_differences IS
    'How the app''s enrolments of these students differ from the published ones.';

CREATE FUNCTION attendrix_impl.fresh_seat_differences(students uuid[])
RETURNS SETOF attendrix_impl.waiting_seat
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT user_id, found.ended, found.begun, held.announce, held.since, held.changed_at,
           found.courses, found.loses, found.is_incomplete, found.moves_to
    FROM attendrix_impl.seat_differences(students) AS found
    FULL JOIN (
        SELECT * FROM attendrix_impl.waiting_seat AS waiting WHERE waiting.user_id = ANY (students)
    ) AS held USING (user_id)
    WHERE (found.ended, found.begun) IS DISTINCT FROM (held.ended, held.begun);
END $$;
COMMENT ON FUNCTION attendrix_impl.fresh_seat_differences IS
    'Those of them that have changed since the last scan. "ended" is NULL for a student who is '
    'back at their published seats.';

CREATE FUNCTION attendrix_impl.scan_seats_of(
    students uuid[], causes jsonb, at timestamptz, OUT changed bigint, OUT returned bigint
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WITH fresh AS MATERIALIZED (
        SELECT * FROM attendrix_impl.fresh_seat_differences(students)
    ), undone AS (
        DELETE FROM attendrix_impl.waiting_seat
        WHERE user_id = ANY (ARRAY(SELECT user_id FROM fresh WHERE ended IS NULL))
    ), noted AS (
        INSERT INTO attendrix_impl.waiting_seat
        SELECT user_id, ended, begun,
               announce IS TRUE OR attendrix_impl.is_announced(causes, user_id, has_gone => loses),
               coalesce(since, at), at, courses, loses, is_incomplete, moves_to
        FROM fresh
        WHERE ended IS NOT NULL
        ON CONFLICT (user_id) DO UPDATE
        SET ended = excluded.ended, begun = excluded.begun, announce = excluded.announce,
            changed_at = excluded.changed_at, courses = excluded.courses, loses = excluded.loses,
            is_incomplete = excluded.is_incomplete, moves_to = excluded.moves_to
    )
    SELECT count(*), count(*) - count(ended) INTO changed, returned FROM fresh;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    IF cardinality(students) = 1 THEN
        RAISE WARNING 'attendrix could not read the enrolment of %: %', students[1], SQLERRM;
        changed := 0;
        returned := 0;
    ELSE
        SELECT first.changed + second.changed, first.returned + second.returned
        INTO changed, returned
        FROM attendrix_impl.scan_seats_of(students[:cardinality(students) / 2], causes, at)
                 AS first,
             attendrix_impl.scan_seats_of(students[cardinality(students) / 2 + 1:], causes, at)
                 AS second;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.scan_seats_of IS
    'Brings "waiting_seat" up to date for these students, but for those whose rows cannot be read.';

CREATE FUNCTION attendrix_impl.scan_seats(
    at timestamptz, OUT changed boolean, OUT returned boolean
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    taken record := attendrix_impl.take_touched_students('student');
    part uuid[];
BEGIN
    PERFORM attendrix_impl.lock_source('student');
    changed := false;
    returned := false;
    -- A part at a time, which bounds the memory.
    FOR place IN 1..cardinality(taken.students) BY 2000 LOOP
        part := taken.students[place:place + 1999];
        SELECT scan_seats.changed OR found.changed > 0,
               scan_seats.returned OR found.returned > 0
        INTO changed, returned
        FROM attendrix_impl.scan_seats_of(part, taken.causes, at) AS found;
        PERFORM attendrix_impl.copy_preferences(part);
        PERFORM attendrix_impl.request_scan('attendance', part);
        -- A new batch brings other academic events, also to a student who has no courses.
        PERFORM attendrix_impl.resync(jsonb_build_object('user_ids', ARRAY(
            SELECT unnest(part)
            EXCEPT
            SELECT user_id FROM attendrix_impl.waiting_seat WHERE user_id = ANY (part))));
        PERFORM attendrix_impl.request_scan('presence', ARRAY(
            SELECT user_id FROM attendrix_impl.missing_student WHERE user_id = ANY (part)));
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.scan_seats IS
    'Acts on the touches of students. Says whether any seats changed, and whether any came back.';
