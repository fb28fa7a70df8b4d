-- Which kinds of event go into a student's calendar and feed.

CREATE FUNCTION attendrix_impl.switch_owner(student uuid) RETURNS uuid
IMMUTABLE RETURN coalesce(student, '00000000-0000-0000-0000-000000000000');
COMMENT ON FUNCTION attendrix_impl.switch_owner IS
    'The user_id of a student''s calendar switches or, for NULL, of everyone''s.';

CREATE FUNCTION attendrix.set_calendar_kind(kind text, enabled boolean, user_id uuid DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require('enabled', enabled IS NOT NULL);
    PERFORM attendrix_impl.require_student(user_id) WHERE user_id IS NOT NULL;
    kind := attendrix_impl.name_key(kind);
    IF (kind IN ('class', 'exam', 'task', 'academic_event')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown kind of event "%s"', kind),
            HINT = 'The kinds are class, exam, task and academic_event.';
    END IF;
    INSERT INTO attendrix_impl.calendar_switch (user_id, kind, enabled)
    VALUES (attendrix_impl.switch_owner(user_id), kind, enabled)
    ON CONFLICT ON CONSTRAINT calendar_switch_pkey DO UPDATE SET enabled = excluded.enabled;
    PERFORM attendrix_impl.queue_audience(CASE
        WHEN user_id IS NULL THEN '{"everyone": true}'
        ELSE jsonb_build_object('user_ids', ARRAY[user_id])
    END);
END $$;
COMMENT ON FUNCTION attendrix.set_calendar_kind IS
    'Switches a kind of event on or off, for one student or for everyone. Either off wins.';

CREATE FUNCTION attendrix_impl.calendar_items(student uuid, since timestamptz)
RETURNS SETOF attendrix_impl.item
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.timetable(student, since) AS item
    WHERE item.kind <> ALL (ARRAY(
        SELECT switch.kind FROM attendrix_impl.calendar_switch AS switch
        WHERE switch.user_id IN (student, attendrix_impl.switch_owner(NULL)) AND NOT switch.enabled
    ));
END;
COMMENT ON FUNCTION attendrix_impl.calendar_items IS
    'The timetable without the kinds that are switched off: what Google and the feed both get.';
