-- When what waits is published. Any edit may be the first half of another, so classes, seats, tasks
-- and events all wait here. docs/timetable-office.md states the rules.

CREATE FUNCTION attendrix_impl.door_settings() RETURNS text
STABLE RETURN concat_ws(' ',
    current_setting('attendrix.settle_delay', true), current_setting('attendrix.bulk_delay', true),
    current_setting('attendrix.bulk_threshold', true));
COMMENT ON FUNCTION attendrix_impl.door_settings IS
    'The settings that the door goes by. When one changes, all that waits is judged again.';

CREATE FUNCTION attendrix_impl.save_door(door attendrix_impl.publishing) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.publishing
    SET (only_row, change, has_begun, held_at, changed_at, edited_at, edit_size, seats_changed_at,
         seats_returned_at, accident_at, is_alarming, fingerprint, stands_since, stood, due_at,
         settings, keeps_cancelled) = ROW(door.*)
    WHERE publishing IS DISTINCT FROM door;
END $$;
COMMENT ON FUNCTION attendrix_impl.save_door IS 'Stores the row of attendrix_impl.publishing.';

CREATE FUNCTION attendrix_impl.busy_courses(accident_at timestamptz, still_since timestamptz)
RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ties jsonb;
    busy jsonb;
    wider jsonb;
BEGIN
    WITH tie AS MATERIALIZED (
        SELECT courses, max(changed_at) > still_since AS is_busy
        FROM (SELECT courses, changed_at FROM attendrix_impl.waiting
              WHERE since > coalesce(accident_at, '-infinity')
              UNION ALL
              SELECT courses, changed_at FROM attendrix_impl.waiting_seat) AS waiting
        GROUP BY courses
    )
    SELECT (SELECT jsonb_agg(courses) FROM tie WHERE NOT is_busy),
           coalesce(jsonb_object_agg(course, true), '{}')
    INTO ties, wider
    FROM tie, unnest(courses) AS course
    WHERE is_busy;

    WHILE wider IS DISTINCT FROM busy LOOP
        busy := wider;
        SELECT busy || coalesce(jsonb_object_agg(course, true), '{}') INTO wider
        FROM jsonb_array_elements(ties) AS tie, jsonb_array_elements_text(tie) AS course
        WHERE busy ?| ARRAY(SELECT jsonb_array_elements_text(tie));
    END LOOP;
    RETURN busy;
END $$;
COMMENT ON FUNCTION attendrix_impl.busy_courses IS
    'The courses that have changed lately, and those that a waiting row or seat ties to them.';

CREATE FUNCTION attendrix_impl.overdue_at(door attendrix_impl.publishing) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN 6 * attendrix_impl.setting('settle_delay') + least(
        (SELECT since FROM attendrix_impl.waiting
         WHERE since > coalesce(door.accident_at, '-infinity')
           AND (state NOT IN ('faulty', 'kept')) IS TRUE
         ORDER BY since LIMIT 1),
        (SELECT min(since) FROM attendrix_impl.waiting_seat WHERE NOT is_incomplete));
END $$;
COMMENT ON FUNCTION attendrix_impl.overdue_at IS
    'From when each course may leave by itself, however busy the others are.';

CREATE FUNCTION attendrix_impl.count_students() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT count(*) FROM attendrix_app.students);
EXCEPTION WHEN undefined_table THEN
    RETURN 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.count_students IS
    'The size of the college, or 0 while the adapter is detached.';

CREATE FUNCTION attendrix_impl.loses_a_class(seats attendrix_impl.waiting_seat) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.classes_of(seats.user_id, now()) AS class
        WHERE class.is_on AND class.course_id = ANY (seats.ended)
          AND class.teacher_id IS DISTINCT FROM seats.user_id
          AND NOT EXISTS (
              SELECT FROM jsonb_populate_recordset(NULL::attendrix_impl.enrolment, seats.begun)
                  AS begun
              WHERE attendrix_impl.in_group(begun, class.course_id, class.lab_group)));
END $$;
COMMENT ON FUNCTION attendrix_impl.loses_a_class IS
    'Whether these waiting seats would take a coming class from their student.';

CREATE FUNCTION attendrix_impl.seat_waits(door attendrix_impl.publishing, passed jsonb)
RETURNS TABLE (user_id uuid, courses text[], why text, leaves_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    settle interval;
BEGIN
    -- metrics() and doctor() also ask where the library's settings are missing.
    IF NOT EXISTS (SELECT FROM attendrix_impl.waiting_seat) THEN
        RETURN;
    END IF;
    settle := attendrix_impl.setting('settle_delay');
    RETURN QUERY
    WITH edited AS MATERIALIZED (
        SELECT jsonb_object_agg(course, true) AS courses,
               jsonb_object_agg(course, true) FILTER (WHERE is_of_accident) AS of_accident
        FROM (SELECT DISTINCT unnest(courses), since <= door.accident_at FROM attendrix_impl.waiting
              WHERE state IN ('changed', 'vanished')) AS listed (course, is_of_accident)
    ), seat AS MATERIALIZED (
        SELECT user_id, courses, since, changed_at,
               CASE WHEN loses AND NOT is_incomplete THEN EXISTS (
                        SELECT FROM jsonb_populate_recordset(
                            NULL::attendrix_impl.enrolment, moves_to) AS gained
                        WHERE NOT EXISTS (
                            SELECT FROM attendrix_impl.published AS class
                            WHERE attendrix_impl.in_group(gained, class.course_id, class.lab_group)
                              AND attendrix_impl.is_served(class) AND class.ends_at > now()
                            OFFSET 0))
                        -- The classes may have just gone ahead, as when a group is renamed.
                        AND (NOT passed ?| courses OR attendrix_impl.loses_a_class(waiting_seat))
                    -- A second seat is needed now if classes have just gone to it.
                    ELSE is_incomplete AND (loses OR NOT EXISTS (
                        SELECT FROM unnest(courses) AS course WHERE passed -> course = 'true'))
               END AS is_stranded,
               (loses AND (SELECT of_accident FROM edited) ?| courses) IS TRUE AS is_tied,
               loses AND (passed ?| courses OR (SELECT courses FROM edited) ?| courses) IS NOT TRUE
                   AS moves_alone
        FROM attendrix_impl.waiting_seat
    ), many AS MATERIALIZED (
        SELECT max(changed_at) AS changed_at FROM seat
        WHERE is_stranded OR moves_alone
        HAVING CASE WHEN count(*) > current_setting('attendrix.bulk_threshold')::integer
                    THEN 10 * count(*) > attendrix_impl.count_students()
               END
    )
    SELECT user_id, courses, judged.why, CASE judged.why
        WHEN 'settling' THEN door.changed_at + settle
        WHEN 'seats' THEN greatest(
            -- A job that empties and refills all seats must not keep a real change waiting.
            least(seat.changed_at + 12 * settle, since + 24 * settle),
            greatest(seat.changed_at, door.seats_returned_at) + settle)
        ELSE CASE WHEN is_tied THEN attendrix_impl.accident_ends_at(door)
                  ELSE attendrix_impl.after_bulk_delay(
                      greatest(many.changed_at, door.seats_returned_at))
             END
    END
    FROM seat
    LEFT JOIN many ON true
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN is_tied OR many.changed_at IS NOT NULL AND (is_stranded OR moves_alone)
                THEN 'accident'
            WHEN is_stranded THEN 'seats'
            ELSE 'settling'
        END
    ) AS judged (why);
END $$;
COMMENT ON FUNCTION attendrix_impl.seat_waits IS
    'Why each student''s seats wait, and until when. "passed" has the courses whose classes have '
    'just been published.';

CREATE FUNCTION attendrix_impl.publish(
    INOUT door attendrix_impl.publishing, selection attendrix_impl.selection, may_announce boolean,
    OUT changed bigint, OUT passed jsonb
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    number bigint := door.change + 1;
    of_kind text;
    result record;
BEGIN
    changed := 0;
    passed := '{}';
    FOREACH of_kind IN ARRAY ARRAY(
        SELECT DISTINCT kind FROM attendrix_impl.waiting
        WHERE attendrix_impl.is_leaving(waiting, selection)
    ) LOOP
        result := attendrix_impl.publish_items(of_kind, selection, number, may_announce);
        changed := changed + result.changed;
        passed := passed || coalesce(result.courses, '{}');
        IF result.has_revisions THEN
            door.change := number;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.publish IS 'publish_items() for every kind.';

CREATE FUNCTION attendrix_impl.open_door(
    INOUT door attendrix_impl.publishing, at timestamptz, unread text[]
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settle interval := attendrix_impl.setting('settle_delay');
    is_still boolean := (door.changed_at + settle > at) IS NOT TRUE;
    number bigint := door.change + 1;
    -- What waits may be half of an edit whose other half has not been read.
    has_classes boolean := NOT unread && '{course,student,class}';
    selection attendrix_impl.selection;
    result record;
    students uuid[];
    seats_due_at timestamptz;
BEGIN
    selection.kinds := array_remove(ARRAY[
        CASE WHEN has_classes THEN 'class' END,
        CASE WHEN NOT unread && '{course,task}' THEN 'task' END,
        CASE WHEN NOT unread && '{academic_event}' THEN 'academic_event' END], NULL);
    selection.accident_at := door.accident_at;
    selection.with_accident := false;
    IF has_classes AND attendrix_impl.accident_ends_at(door) <= at THEN
        selection.with_accident := door.is_alarming OR is_still;
        IF NOT selection.with_accident THEN
            -- What is left of it counts as a new edit.
            UPDATE attendrix_impl.waiting SET since = door.changed_at
            WHERE since <= door.accident_at;
            selection.accident_at := NULL;
        END IF;
        door := attendrix_impl.end_accident(door);
    END IF;
    IF is_still THEN
        selection.busy := '{}';
    ELSIF attendrix_impl.overdue_at(door) <= at THEN
        selection.busy := attendrix_impl.busy_courses(selection.accident_at, at - settle);
    END IF;

    result := attendrix_impl.publish(door, selection, may_announce => true);
    door := result.door;
    IF has_classes AND EXISTS (SELECT FROM attendrix_impl.waiting_seat) THEN
        SELECT array_agg(user_id) FILTER (WHERE leaves), min(leaves_at) FILTER (WHERE NOT leaves)
        INTO students, seats_due_at
        FROM attendrix_impl.seat_waits(door, result.passed), LATERAL (
            SELECT CASE WHEN why <> 'settling' THEN leaves_at <= at
                        ELSE result.passed ?| courses OR NOT selection.busy ?| courses
                   END IS TRUE
        ) AS judged (leaves);
        IF students IS NOT NULL THEN
            PERFORM attendrix_impl.publish_seats(students, number, may_announce => true);
            door.change := number;
        END IF;
    END IF;

    door.due_at := least(
        attendrix_impl.accident_ends_at(door), seats_due_at,
        CASE WHEN NOT is_still THEN least(
            door.changed_at + settle, coalesce(attendrix_impl.overdue_at(door), 'infinity'))
        END,
        CASE WHEN unread <> '{}' THEN at END);
    IF door.due_at <= at THEN
        door.due_at := at + least(settle / 10 + interval '100 ms', interval '1 second');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.open_door IS
    'Publishes all that has waited long enough, and notes when to scan again. "unread" has the '
    'sources that the last scan left out.';
