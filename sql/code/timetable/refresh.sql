-- Keeping up with the app: a scan of what it has written, and then the door. Every worker that is
-- not paused does this, and so does a tick that must see its caller's own writes.

CREATE FUNCTION attendrix_impl.sources() RETURNS text[]
IMMUTABLE RETURN '{preference,course,student}' || attendrix_impl.item_kinds();
COMMENT ON FUNCTION attendrix_impl.sources IS
    'The sources whose touches the timetable reads, in the order in which they are read.';

CREATE FUNCTION attendrix_impl.refresh_courses() RETURNS void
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
COMMENT ON FUNCTION attendrix_impl.refresh_courses IS
    'Acts on the touches of courses and offerings.';

CREATE FUNCTION attendrix_impl.keeps_cancelled() RETURNS boolean
STABLE RETURN current_setting('attendrix.keep_cancelled', true)::boolean IS TRUE;
COMMENT ON FUNCTION attendrix_impl.keeps_cancelled IS 'The setting attendrix.keep_cancelled.';

CREATE FUNCTION attendrix_impl.due_sources() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    door attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
BEGIN
    RETURN CASE
        WHEN door.has_begun IS NOT TRUE THEN '{}'
        WHEN door.due_at <= clock_timestamp()
          OR door.settings IS DISTINCT FROM attendrix_impl.door_settings()
          OR door.keeps_cancelled <> attendrix_impl.keeps_cancelled()
            THEN attendrix_impl.touched(attendrix_impl.sources()) || '{door}'
        ELSE attendrix_impl.touched(attendrix_impl.sources())
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_sources IS
    'The sources that there is reason to scan now, and "door" if something may leave.';

CREATE FUNCTION attendrix_impl.scan(
    sources text[], everywhere boolean, OUT door attendrix_impl.publishing, OUT unread text[]
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := clock_timestamp();
    due text[] := attendrix_impl.touched(sources);
    kind text;
    seen record;
    changed bigint := 0;
    is_of_accident boolean := false;
    xacts bigint[];
BEGIN
    SELECT * INTO door FROM attendrix_impl.publishing;
    IF 'preference' = ANY (due) THEN
        PERFORM attendrix_impl.refresh_preferences();
    END IF;
    IF 'course' = ANY (due) THEN
        PERFORM attendrix_impl.refresh_courses();
        due := attendrix_impl.touched(sources);
    END IF;
    IF 'student' = ANY (due) THEN
        seen := attendrix_impl.scan_seats(at);
        IF seen.changed THEN
            door.changed_at := at;
            door.seats_changed_at := at;
        END IF;
        IF seen.returned THEN
            door.seats_returned_at := at;
        END IF;
    END IF;
    FOREACH kind IN ARRAY attendrix_impl.item_kinds() LOOP
        CONTINUE WHEN NOT (everywhere OR kind = ANY (due));
        seen := attendrix_impl.scan_items(kind, everywhere, at, door.accident_at);
        changed := changed + seen.changed;
        is_of_accident := is_of_accident OR seen.is_of_accident;
        xacts := xacts || seen.xacts;
        door.changed_at := CASE WHEN seen.is_real THEN at ELSE door.changed_at END;
    END LOOP;

    IF changed > 0 THEN
        PERFORM attendrix_impl.keep_classes_of_faulty_rows(at);
    END IF;
    IF changed > 0 OR door.changed_at = at
       OR door.settings IS DISTINCT FROM attendrix_impl.door_settings()
    THEN
        door := attendrix_impl.detect_accident(door, at, changed, is_of_accident);
        door.settings := attendrix_impl.door_settings();
    END IF;
    -- A transaction may have committed between the scans of two of its tables.
    unread := ARRAY(
        SELECT DISTINCT source FROM attendrix_impl.touch
        WHERE source = ANY (attendrix_impl.sources())
          AND (source <> ALL (due) OR xact = ANY (xacts)));
END $$;
COMMENT ON FUNCTION attendrix_impl.scan IS
    'Notes what has changed in these sources or, with everywhere, in any item. Returns the door as '
    'it then stands, for the caller to save, and the sources that are still to be read.';

CREATE FUNCTION attendrix_impl.refresh(sources text[], skips_settling boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scanned record := attendrix_impl.scan(sources, everywhere => false);
    door attendrix_impl.publishing := scanned.door;
BEGIN
    door.due_at := NULL;
    IF door.held_at IS NULL THEN
        door := attendrix_impl.open_door(
            door,
            clock_timestamp() + attendrix_impl.setting('settle_delay') * skips_settling::integer,
            scanned.unread);
    END IF;
    IF door.keeps_cancelled <> attendrix_impl.keeps_cancelled() THEN
        door.keeps_cancelled := NOT door.keeps_cancelled;
        PERFORM attendrix_impl.resync('{"everyone": true}');
    END IF;
    PERFORM attendrix_impl.save_door(door);
    IF door.change > (scanned.door).change THEN
        PERFORM attendrix_impl.wake('notification_queue');
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh IS
    'Scans these sources, and publishes what is due. The caller has locked '
    'attendrix_impl.publishing.';

CREATE FUNCTION attendrix_impl.try_to_refresh(sources text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM attendrix_impl.publishing FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM attendrix_impl.refresh(sources);
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.try_to_refresh IS
    'refresh() for a worker. False at once if someone else is publishing.';

CREATE FUNCTION attendrix_impl.may_look() RETURNS boolean
VOLATILE RETURN attendrix_impl.is_attached()
    AND NOT current_setting('transaction_read_only')::boolean
    -- An old snapshot may lack the touches of rows that the adapter shows.
    AND (current_setting('transaction_isolation') = 'read committed'
         OR pg_current_xact_id_if_assigned() IS NOT NULL);
COMMENT ON FUNCTION attendrix_impl.may_look IS
    'Whether this transaction can note what the app has written.';

CREATE FUNCTION attendrix_impl.catch_up(is_preview boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
BEGIN
    IF NOT attendrix_impl.may_look() OR attendrix_impl.due_sources() = '{}' AND NOT (
        is_preview AND EXISTS (SELECT FROM attendrix_impl.publishing WHERE due_at IS NOT NULL))
    THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM FROM attendrix_impl.publishing FOR UPDATE;
        PERFORM attendrix_impl.refresh(attendrix_impl.sources(), skips_settling => is_preview);
    EXCEPTION WHEN OTHERS THEN
        -- The workers will publish it, and report what stops them.
        RAISE LOG 'attendrix goes by the timetable as last published: %', SQLERRM;
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.catch_up IS
    'Does what the workers have yet to, for the caller''s own writes too. A preview, which will be '
    'undone, does not wait for attendrix.settle_delay.';

CREATE FUNCTION attendrix_impl.undo() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE triggered_action_exception;
END $$;
COMMENT ON FUNCTION attendrix_impl.undo IS
    'Ends a block that catches triggered_action_exception, and with it its writes and locks. This '
    'is how a preview can publish.';

CREATE FUNCTION attendrix_impl.begin_publishing() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    kinds constant text[] := attendrix_impl.item_kinds();
    faulty uuid[];
BEGIN
    INSERT INTO attendrix_impl.publishing DEFAULT VALUES ON CONFLICT DO NOTHING;
    PERFORM FROM attendrix_impl.publishing WHERE NOT has_begun FOR UPDATE;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    PERFORM attendrix_impl.refresh_courses();
    PERFORM attendrix_impl.request_scan('student');
    PERFORM attendrix_impl.scan_seats(clock_timestamp());
    PERFORM attendrix_impl.publish_seats(
        ARRAY(SELECT user_id FROM attendrix_impl.waiting_seat), NULL, may_announce => false);
    FOR place IN 1..cardinality(kinds) LOOP
        PERFORM attendrix_impl.lock_source(kinds[place]);
        WITH seen AS (
            SELECT * FROM attendrix_impl.cleaned(kinds[place], NULL)
        ), stored AS (
            INSERT INTO attendrix_impl.published
            SELECT first.*
            FROM seen, jsonb_populate_record(item, jsonb_build_object('item_id', CASE
                     -- Its id may be that of an item of another kind.
                     WHEN place > 1 AND EXISTS (
                         SELECT FROM attendrix_impl.published WHERE item_id = (item).app_id
                         OFFSET 0)
                     THEN gen_random_uuid()
                     ELSE (item).app_id
                 END)) AS first
            WHERE NOT is_faulty
        )
        SELECT ARRAY(SELECT (item).app_id FROM seen WHERE is_faulty) INTO faulty;
        PERFORM attendrix_impl.request_scan(kinds[place], faulty);
    END LOOP;
    UPDATE attendrix_impl.publishing
    SET has_begun = true, keeps_cancelled = attendrix_impl.keeps_cancelled(),
        settings = attendrix_impl.door_settings();
    RETURN '{course,student}' || kinds;
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_publishing IS
    'Publishes all that the app has, at once and in silence, unless that has been done. Returns '
    'the sources that it has read.';
