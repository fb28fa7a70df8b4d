-- unfollow(): ceasing to be a companion.

CREATE FUNCTION attendrix_impl.flush_writes(conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    writes jsonb;
BEGIN
    LOOP
        writes := attendrix_impl.due_writes();
        EXIT WHEN writes IS NULL;
        PERFORM attendrix_impl.settle_writes(
            ARRAY(SELECT id FROM jsonb_to_recordset(writes) AS sent (id bigint)),
            attendrix_impl.ask_source(conninfo, attendrix_impl.at_source(
                format('SELECT attendrix_source.write(%L)', writes)))::jsonb);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.flush_writes IS 'Makes the writes that are due, and waits.';

CREATE FUNCTION attendrix.unfollow(force boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source;
    slots text;
    removal text;
    unwritten bigint;
BEGIN
    PERFORM attendrix_impl.require_superuser('unfollow');
    LOCK attendrix_impl.source IN EXCLUSIVE MODE;
    SELECT * INTO followed FROM attendrix_impl.source;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    slots := attendrix_impl.drop_slots_statement(followed.slot, with_others => false);
    removal := attendrix_impl.removal_statement(followed.slot);
    -- Detached, the workers wait: nobody is missed, and no calendar is emptied.
    PERFORM attendrix.detach();
    BEGIN
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(slots));
        PERFORM attendrix_impl.flush_writes(followed.conninfo) WHERE NOT followed.is_disowned;
        -- The worker may have been making a slot, which it cannot once the publication is gone.
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(removal));
        PERFORM attendrix_impl.ask_source(followed.conninfo, attendrix_impl.at_source(slots));
    EXCEPTION WHEN connection_failure OR external_routine_exception THEN
        IF force IS NOT TRUE THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT =
                'Mend that and try again. unfollow(force => true) leaves the source as it is.';
        END IF;
        RAISE WARNING 'the source may still keep its WAL for us: %', SQLERRM
        USING HINT = format(E'Run there:\n%s;\n%s;', slots, removal);
    END;
    PERFORM attendrix_impl.drop_subscription();
    PERFORM attendrix_impl.shape_mirrors('{}', NULL), attendrix_impl.set_copying(false);
    DROP SCHEMA IF EXISTS attendrix_source;
    DELETE FROM attendrix_impl.source_write;
    GET DIAGNOSTICS unwritten = ROW_COUNT;
    IF unwritten > 0 THEN
        RAISE WARNING '% writes to the app were not made', unwritten;
    END IF;
    DELETE FROM attendrix_impl.source;
    PERFORM attendrix_impl.forget_source_password();
END $$;
COMMENT ON FUNCTION attendrix.unfollow IS
    'Removes the slot, the publication and our schemas from the source, and the subscription and '
    'the mirrors from here. Connections, calendars and the log stay. With force, a source that '
    'cannot be reached is left as it is.';
