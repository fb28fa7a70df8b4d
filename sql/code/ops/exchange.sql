-- The source worker's turns. It carries statements to the source and brings back the reply, with no
-- transaction open here meanwhile. These run as a superuser, which a subscription needs.

CREATE FUNCTION attendrix_impl.begin_exchange() RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    at timestamptz := clock_timestamp();
    -- A little less, since the worker sleeps for the whole of it.
    poll interval := 0.9 * attendrix_impl.setting('poll_interval');
    surveys boolean;
    makes_slot boolean;
    writes jsonb;
    calls uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.subscription WHERE tables > 0) THEN
        RETURN NULL;
    END IF;
    writes := attendrix_impl.due_writes();
    makes_slot := followed.needs_slot AND followed.slot_state -> 'is_ours' = 'true'
        AND attendrix_impl.may_copy(followed.survey);
    IF followed.slot_state IS NOT NULL AND followed.heard_at BETWEEN at - poll AND at
       AND writes IS NULL AND makes_slot IS NOT TRUE
    THEN
        RETURN NULL;
    END IF;
    -- A copy begins and ends on a survey of that moment.
    surveys := (followed.surveyed_at BETWEEN at - 10 * poll AND at) IS NOT TRUE
        OR attendrix_impl.is_copying() OR attendrix_impl.reason_to_copy() IS NOT NULL;
    -- The lock is a write, so the commit flushes the relays before it.
    calls := ARRAY(
        SELECT id FROM attendrix_impl.source_call WHERE NOT is_deleted LIMIT 10000 FOR UPDATE);
    IF makes_slot THEN
        -- A transaction that has written can make no slot.
        writes := NULL;
        calls := '{}';
    END IF;
    RETURN jsonb_build_object(
        'conninfo', followed.conninfo,
        'statements', attendrix_impl.at_source(VARIADIC
            CASE WHEN makes_slot THEN attendrix_impl.slot_statements(followed.slot) END || ARRAY[
                CASE WHEN calls <> '{}'
                     THEN format('DELETE FROM attendrix_source.outbox WHERE id = ANY (%L)', calls)
                END,
                format('SELECT jsonb_build_object(%L, (%s), %L, (%s), %L, %s)',
                       'slot', attendrix_impl.slot_query(followed.slot),
                       'survey', CASE WHEN surveys THEN attendrix_impl.survey_query(followed.wanted)
                                      ELSE 'NULL' END,
                       'failures', CASE WHEN writes IS NULL THEN 'NULL'
                                        ELSE format('attendrix_source.write(%L)', writes) END)
            ]),
        'context', jsonb_build_object(
            'copy_id', followed.copy_id, 'asked_at', at, 'makes_slot', makes_slot, 'calls', calls,
            'writes', jsonb_path_query_array(writes, '$[*].id')));
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_exchange IS
    'What to say to the source now: the writes, the calls to delete, and our questions.';

CREATE FUNCTION attendrix_impl.end_exchange(context jsonb, reply jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked record;
BEGIN
    SELECT * INTO asked FROM jsonb_to_record(context) AS fields (
        copy_id uuid, asked_at timestamptz, makes_slot boolean, calls uuid[], writes bigint[]);
    IF asked.writes IS NOT NULL THEN
        PERFORM attendrix_impl.settle_writes(asked.writes, reply -> 'failures');
    END IF;
    UPDATE attendrix_impl.source_call SET is_deleted = true WHERE id = ANY (asked.calls);

    PERFORM FROM attendrix_impl.source WHERE copy_id = asked.copy_id FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.note_slot(reply -> 'slot', asked.asked_at);
    PERFORM attendrix_impl.forget_calls();
    IF reply -> 'survey' <> 'null' THEN
        UPDATE attendrix_impl.source
        SET surveyed_at = asked.asked_at,
            -- The stored value is kept if it is the same, so that its chunks are not written again.
            survey = CASE WHEN survey = reply -> 'survey' THEN survey ELSE reply -> 'survey' END;
    END IF;
    IF asked.makes_slot THEN
        ALTER SUBSCRIPTION attendrix ENABLE;
        UPDATE attendrix_impl.source SET needs_slot = false;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.end_exchange IS 'Stores the source''s reply.';

CREATE FUNCTION attendrix_impl.finish_copy() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.set_copying(false);
    EXECUTE 'ANALYZE ' || attendrix_impl.all_mirrors();
    -- If the app is detached, setup() does this.
    IF to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.begin_publishing();
        PERFORM attendrix_impl.catch_up_with_app();
    END IF;
    RAISE LOG 'attendrix has copied the source';
END $$;
COMMENT ON FUNCTION attendrix_impl.finish_copy IS
    'Lets work go on. The first copy is published in silence, and of a later one what differs.';

CREATE FUNCTION attendrix_impl.tend_copy() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
    is_disowned boolean := followed.slot_state -> 'is_ours' = 'false' AND NOT followed.is_disowned;
    reason text := attendrix_impl.reason_to_copy();
    is_copied boolean := attendrix_impl.is_copying() AND EXISTS (
        SELECT FROM attendrix_impl.subscription WHERE tables > 0 AND tables_copied = tables);
BEGIN
    IF (is_disowned OR is_copied OR reason IS NOT NULL) IS NOT TRUE THEN
        RETURN;
    END IF;
    PERFORM FROM attendrix_impl.source WHERE source IS NOT DISTINCT FROM followed FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF is_disowned THEN
        RAISE WARNING 'attendrix stops: its publication at the source is gone, or is another''s';
        PERFORM attendrix_impl.drop_subscription(), attendrix_impl.set_copying(true);
        UPDATE attendrix_impl.source SET is_disowned = true;
    ELSIF followed.survey IS NULL OR NOT attendrix_impl.may_copy(followed.survey) THEN
        -- doctor() says what a person has to mend.
        RETURN;
    ELSIF reason IS NOT NULL THEN
        RAISE WARNING 'attendrix copies the source afresh, because %', reason;
        PERFORM attendrix_impl.drop_subscription();
        PERFORM attendrix_impl.add_mirror_columns(widened)
        FROM attendrix_impl.widened_mirrors() AS widened;
        PERFORM attendrix_impl.subscribe();
    ELSE
        PERFORM attendrix_impl.finish_copy();
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.tend_copy IS
    'Begins a fresh copy where the stream cannot go on, and ends one that is whole.';
