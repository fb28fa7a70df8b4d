-- The subscription. A first copy, a lost slot and a changed shape all take one way: empty the
-- mirrors and subscribe anew, then the worker makes a slot and starts the subscription.

CREATE FUNCTION attendrix_impl.drop_subscription() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    IF EXISTS (SELECT FROM attendrix_impl.subscription) THEN
        -- Only without its slot can it be dropped inside a transaction.
        ALTER SUBSCRIPTION attendrix DISABLE;
        ALTER SUBSCRIPTION attendrix SET (slot_name = NONE);
        DROP SUBSCRIPTION attendrix;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_subscription IS
    'Stops the subscription''s workers and drops it. Its slot stays at the source.';

CREATE FUNCTION attendrix_impl.subscribe() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    followed attendrix_impl.source;
BEGIN
    UPDATE attendrix_impl.source
    SET copy_id = DEFAULT, needs_slot = true, is_disowned = false, errors_before = 0, mark = NULL,
        slot_state = NULL, heard_at = clock_timestamp()
    RETURNING * INTO STRICT followed;
    PERFORM attendrix_impl.set_copying(true);
    EXECUTE format(
        'CREATE SUBSCRIPTION attendrix CONNECTION %L PUBLICATION attendrix '
        'WITH (create_slot = false, enabled = false, slot_name = %L)',
        followed.conninfo, followed.slot);
    EXECUTE 'TRUNCATE ' || attendrix_impl.all_mirrors();
    PERFORM attendrix_impl.wake('source');
END $$;
COMMENT ON FUNCTION attendrix_impl.subscribe IS
    'Empties the mirrors, and makes a subscription that waits for its slot.';

CREATE FUNCTION attendrix_impl.slot_statements(slot text) RETURNS text[]
STABLE RETURN ARRAY[
    format($sql$DO $$ BEGIN
        IF NOT EXISTS (SELECT FROM pg_publication
                       WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') = %L)
        THEN
            RAISE 'the publication is not this companion''s';
        END IF;
    END $$$sql$, slot),
    attendrix_impl.drop_slots_statement(slot, with_others => true),
    -- It waits for the transactions that are open at the source, and holds up none.
    format('SELECT pg_create_logical_replication_slot(%L, ''pgoutput'')', slot)
];
COMMENT ON FUNCTION attendrix_impl.slot_statements IS 'Makes our slot at the source anew.';

CREATE FUNCTION attendrix_impl.slot_query(slot text) RETURNS text
STABLE RETURN format($query$
    SELECT jsonb_build_object(
        'is_ours', EXISTS (
            SELECT FROM pg_publication
            WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') = %1$L),
        'is_lost', slot.slot_name IS NULL OR slot.wal_status = 'lost',
        'is_active', slot.active,
        'wal_end', wal_end,
        'confirmed', slot.confirmed_flush_lsn,
        'lag_bytes', greatest(wal_end - slot.confirmed_flush_lsn, 0),
        'retained_bytes', wal_end - slot.restart_lsn,
        'limit_bytes', nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1))
    FROM pg_current_wal_flush_lsn() AS wal_end
    LEFT JOIN pg_replication_slots AS slot ON slot.slot_name = %1$L
$query$, slot);
COMMENT ON FUNCTION attendrix_impl.slot_query IS 'The query that asks the source about our slot.';

CREATE FUNCTION attendrix_impl.note_slot(state jsonb, asked_at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    confirmed pg_lsn := state ->> 'confirmed';
    wal_end pg_lsn := state ->> 'wal_end';
BEGIN
    UPDATE attendrix_impl.source
    SET heard_at = clock_timestamp(),
        slot_state = state,
        errors_before = CASE
            WHEN state -> 'confirmed' = slot_state -> 'confirmed' THEN errors_before
            ELSE coalesce((SELECT apply_errors FROM attendrix_impl.subscription), 0)
        END,
        current_at = CASE
            WHEN attendrix_impl.is_copying() THEN current_at
            WHEN confirmed >= wal_end THEN asked_at
            WHEN confirmed >= mark THEN greatest(mark_at, current_at)
            ELSE current_at
        END,
        mark = CASE WHEN confirmed < mark THEN mark ELSE wal_end END,
        mark_at = CASE WHEN confirmed < mark THEN mark_at ELSE asked_at END;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_slot IS
    'Keeps what the source said of our slot. Lag is measured on this server''s clock alone.';

CREATE FUNCTION attendrix_impl.widened_mirrors() RETURNS SETOF attendrix_impl.mirror
STABLE BEGIN ATOMIC
    SELECT planned.*
    FROM attendrix_impl.source
    CROSS JOIN unnest(attendrix_impl.planned_mirrors(survey)) AS planned
    JOIN attendrix_impl.mirror USING (schema_name, table_name)
    WHERE mirror.is_whole AND planned.columns <> mirror.columns;
END;
COMMENT ON FUNCTION attendrix_impl.widened_mirrors IS
    'The tables that are published whole, and have gained a column that would stop the stream.';

CREATE FUNCTION attendrix_impl.reason_to_copy() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    ours record;
BEGIN
    SELECT * INTO ours FROM attendrix_impl.subscription;
    IF ours.is_enabled IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN CASE
        WHEN followed.slot_state -> 'is_lost' = 'true' THEN 'its slot at the source is lost'
        WHEN EXISTS (SELECT FROM attendrix_impl.widened_mirrors()) THEN 'a table has a new column'
        -- As after a column was renamed and renamed back: what is in the WAL stays there.
        WHEN ours.apply_errors >= followed.errors_before + 5 THEN 'a change cannot be applied'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.reason_to_copy IS 'Why the stream cannot go on, or NULL.';

CREATE FUNCTION attendrix_impl.may_copy(survey jsonb) RETURNS boolean
STABLE RETURN NOT EXISTS (SELECT FROM attendrix_impl.drift(survey))
          AND NOT EXISTS (SELECT FROM attendrix_impl.table_refusals(survey));
COMMENT ON FUNCTION attendrix_impl.may_copy IS
    'Whether a copy of the source as surveyed would fit the mirrors, and lack no row.';
