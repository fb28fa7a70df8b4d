-- Keeping up with the app: enrolments first, then the timetable. Every worker that is not paused
-- does this, and so does a tick that must see its caller's own writes.

CREATE FUNCTION attendrix_impl.follow_courses() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Classes and tasks carry their course's code and name.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = 'course' RETURNING xact, announce
    )
    INSERT INTO attendrix_impl.touch (source, xact, announce)
    SELECT DISTINCT kind, xact, announce FROM taken, unnest(ARRAY['class', 'task']) AS kind;

    PERFORM attendrix_impl.resync(
        jsonb_build_object('groups', jsonb_agg(jsonb_build_array(course_id, NULL))))
    FROM unnest(attendrix_impl.refresh_offerings()) AS course_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_courses IS
    'Acts on the touches of courses and offerings.';

CREATE FUNCTION attendrix_impl.refresh_readable(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.refresh_enrolments(students);
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    IF cardinality(students) = 1 THEN
        RAISE WARNING 'attendrix could not read the enrolment of %: %', students[1], SQLERRM;
    ELSE
        PERFORM attendrix_impl.refresh_readable(students[:cardinality(students) / 2]);
        PERFORM attendrix_impl.refresh_readable(students[cardinality(students) / 2 + 1:]);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_readable IS
    'refresh_enrolments() for all of these students but those for whom it fails.';

CREATE FUNCTION attendrix_impl.follow_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[] := attendrix_impl.take_touched_students('student');
    part uuid[];
BEGIN
    -- A part at a time, which bounds the memory.
    FOR place IN 1..cardinality(students) BY 2000 LOOP
        part := students[place:place + 1999];
        PERFORM attendrix_impl.refresh_readable(part);
        -- A new batch brings other academic events, also to a student who has no courses.
        PERFORM attendrix_impl.resync(jsonb_build_object('user_ids', part));
        PERFORM attendrix_impl.look_at('presence', ARRAY(
            SELECT user_id FROM attendrix_impl.missing_student WHERE user_id = ANY (part)));
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.follow_students IS 'Acts on the touches of students.';

CREATE FUNCTION attendrix_impl.due_sources() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
BEGIN
    RETURN CASE
        WHEN state.has_begun IS NOT TRUE THEN '{}'
        WHEN state.held_at IS NOT NULL THEN attendrix_impl.touched('{course,student}')
        WHEN state.unsettled_at IS NOT NULL
         AND attendrix_impl.settles_at(state.unsettled_at) <= clock_timestamp()
            THEN attendrix_impl.touched('{course,student}') || attendrix_impl.item_kinds()
        ELSE attendrix_impl.touched('{course,student}' || attendrix_impl.item_kinds())
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_sources IS
    'The sources that there is reason to look at now.';

CREATE FUNCTION attendrix_impl.follow(sources text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kinds text[];
BEGIN
    PERFORM attendrix_impl.follow_courses() WHERE 'course' = ANY (sources);
    PERFORM attendrix_impl.follow_students() WHERE 'student' = ANY (sources);
    kinds := ARRAY(
        SELECT kind FROM unnest(attendrix_impl.due_sources()) AS kind
        WHERE kind = ANY (attendrix_impl.item_kinds()) AND kind = ANY (sources)
    );
    PERFORM attendrix_impl.publish(kinds) WHERE kinds <> '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.follow IS
    'Acts on what is due of these sources. The caller has locked attendrix_impl.publishing.';

CREATE FUNCTION attendrix_impl.try_to_follow(sources text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix_impl.publishing FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.follow(sources);
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.try_to_follow IS
    'follow() for a worker. False at once if someone else is publishing.';

CREATE FUNCTION attendrix_impl.catch_up() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
BEGIN
    IF attendrix_impl.due_sources() = '{}'
       OR to_regclass('attendrix_app.students') IS NULL
       OR current_setting('transaction_read_only')::boolean
       -- An old snapshot may lack the touches of rows that the adapter shows.
       OR current_setting('transaction_isolation') <> 'read committed'
          AND pg_current_xact_id_if_assigned() IS NULL
    THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM FROM attendrix_impl.publishing FOR UPDATE;
        PERFORM attendrix_impl.follow('{course,student}' || attendrix_impl.item_kinds());
    EXCEPTION WHEN OTHERS THEN
        -- The workers will publish it, and report what stops them.
        RAISE LOG 'attendrix goes by the timetable as last published: %', SQLERRM;
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.catch_up IS
    'Publishes what the workers have yet to, the caller''s own writes too.';

CREATE FUNCTION attendrix_impl.undo() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE triggered_action_exception;
END $$;
COMMENT ON FUNCTION attendrix_impl.undo IS
    'Ends a block that catches triggered_action_exception, and with it its writes and locks. This '
    'is how a preview can publish.';

CREATE FUNCTION attendrix_impl.begin_publishing() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO attendrix_impl.publishing DEFAULT VALUES ON CONFLICT DO NOTHING;
    PERFORM FROM attendrix_impl.publishing WHERE NOT has_begun FOR UPDATE;
    IF FOUND THEN
        PERFORM attendrix_impl.look_at('student');
        PERFORM attendrix_impl.follow('{course,student}');
        PERFORM attendrix_impl.publish(
            attendrix_impl.item_kinds(), release => true, may_announce => false);
        UPDATE attendrix_impl.publishing SET has_begun = true;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_publishing IS
    'Publishes in silence all that the app has, unless that has been done.';
