-- The switches by which students turn pushes off. One that the app never had is on. One that it had
-- and has lost, as to a rename, is unknown, and pushes under it wait.

CREATE FUNCTION attendrix_impl.present_switches() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A team's own view may leave out a switch for some students, so only stock columns count.
    RETURN ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = attendrix_impl.app_relation('user_preferences')
          AND attnum > 0
          AND NOT attisdropped
          AND NOT (SELECT attendrix_impl.is_own(part) FROM attendrix_impl.adapter_part AS part
                   WHERE part.name = 'switches')
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.present_switches IS 'The switches that students have now.';

CREATE FUNCTION attendrix_impl.learn_switches() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present text[] := attendrix_impl.present_switches();
BEGIN
    DELETE FROM attendrix_impl.known_switch WHERE name <> ALL (present);
    INSERT INTO attendrix_impl.known_switch (name) SELECT unnest(present) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix_impl.learn_switches IS
    'Takes the switches that students have now for all there are.';

CREATE FUNCTION attendrix_impl.is_lost_switch(switch text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present text[];
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.known_switch WHERE name = switch) THEN
        RETURN false;
    END IF;
    present := attendrix_impl.present_switches();
    RETURN present <> '{}' AND switch <> ALL (present);
END $$;
COMMENT ON FUNCTION attendrix_impl.is_lost_switch IS
    'Whether the app had this switch at the last setup(), and has it no longer.';

CREATE FUNCTION attendrix_impl.switch_outcome(switches jsonb, switch text) RETURNS jsonb
STABLE RETURN CASE
    WHEN switches -> switch = 'false'
        THEN jsonb_build_object('switched_off', 'the student has switched off ' || switch)
    WHEN switches ? switch IS NOT FALSE THEN NULL
    WHEN attendrix_impl.is_lost_switch(switch)
        THEN jsonb_build_object('unknown', format('the switch %s has gone from the app', switch))
END;
COMMENT ON FUNCTION attendrix_impl.switch_outcome IS
    'Why a student''s switch stops a push, as an outcome of Facts; NULL if it does not.';
