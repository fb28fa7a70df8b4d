-- A hold and a silent release that are called at the source. A look brings their edits together
-- with any others, and only theirs may be silent. In doubt, students are told.

CREATE FUNCTION attendrix_impl.door_calls(lane text) RETURNS attendrix_impl.call[]
STABLE RETURN ARRAY(
    SELECT made FROM unnest(attendrix_impl.staged_calls(lane)) AS made
    WHERE made.call IN ('hold_changes', 'release_changes')
);
COMMENT ON FUNCTION attendrix_impl.door_calls IS 'The holds and releases that a pass has brought.';

CREATE FUNCTION attendrix_impl.timetable_shapes() RETURNS SETOF attendrix_impl.shape
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.shapes()
    WHERE to_regclass(name) IN (
        SELECT relation FROM attendrix_impl.followed_table
        WHERE arguments[1] = ANY (attendrix_impl.sources()));
END;
COMMENT ON FUNCTION attendrix_impl.timetable_shapes IS 'The mirrors whose edits wait at the door.';

CREATE FUNCTION attendrix_impl.begin_hold(lane text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.call[] := attendrix_impl.door_calls(lane);
    begins boolean := (calls[1]).call = 'hold_changes'
        AND EXISTS (SELECT FROM attendrix_impl.publishing WHERE held_at IS NULL);
BEGIN
    IF begins THEN
        PERFORM FROM attendrix_impl.publishing FOR UPDATE;
        -- So that what has arrived already has waited since before the hold.
        PERFORM attendrix_impl.save_door(
            (attendrix_impl.scan(attendrix_impl.sources(), everywhere => false)).door)
        WHERE attendrix_impl.may_relay();
        UPDATE attendrix_impl.publishing SET held_at = clock_timestamp(), due_at = NULL;
    END IF;
    -- A hold should find the tables as the mirrors are, or as the release before it left them.
    UPDATE attendrix_impl.source SET mixed_hold_at = clock_timestamp()
    WHERE calls <> '{}' AND EXISTS (
        SELECT FROM generate_subscripts(calls, 1) AS at, attendrix_impl.timetable_shapes() AS shape
        WHERE (calls[at]).call = 'hold_changes' AND NOT is_stopped AND NOT needs_copy
          AND (calls[at]).arguments -> 'tallies' -> name <> CASE
              WHEN at = 1 AND begins THEN attendrix_impl.summary_of(shape, with_digest => true)
              WHEN (calls[at - 1]).call = 'release_changes'
                  THEN (calls[at - 1]).arguments -> 'tallies' -> name
          END);
END $$;
COMMENT ON FUNCTION attendrix_impl.begin_hold IS
    'Before a pass is applied, begins any hold that it has brought, and notes if an edit that is '
    'no part of it came along.';

CREATE FUNCTION attendrix_impl.doubt_of_silence(
    made attendrix_impl.call, calls attendrix_impl.call[], is_exact boolean
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tallies jsonb := (calls[cardinality(calls)]).arguments -> 'tallies';
    held_at timestamptz := (SELECT held_at FROM attendrix_impl.publishing);
    followed attendrix_impl.source := (SELECT source FROM attendrix_impl.source);
BEGIN
    RETURN CASE
        WHEN followed.mixed_hold_at >= held_at
          OR EXISTS (SELECT FROM unnest(calls) WHERE arguments -> 'announce' = 'true')
            THEN 'other edits arrived together with its hold'
        WHEN held_at IS NULL AND (
            now() - made.age * interval '1 second' < followed.news_at + interval '1 minute'
        ) IS NOT TRUE
            THEN 'it had no hold, and the companion had been away'
        WHEN NOT is_exact OR EXISTS (
            SELECT FROM attendrix_impl.timetable_shapes() AS shape
            WHERE NOT is_stopped AND EXISTS (
                SELECT FROM attendrix_impl.summary_of(shape, with_digest => NOT has_xmin) AS ours
                WHERE ours -> 'rows' < tallies -> name -> 'rows'
                   OR NOT has_xmin AND ours <> tallies -> name))
            THEN 'rows were deleted, or a view or very many rows changed, before it arrived'
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.doubt_of_silence IS
    'Why a silent release, among these calls, would swallow more than its own edits; or NULL.';

-- The rows that were written after the release have been held back, and are news as usual.
CREATE FUNCTION attendrix_impl.relay_silence(lane text, is_exact boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    calls attendrix_impl.call[] := attendrix_impl.door_calls(lane);
    last integer := (
        SELECT max(ordinality) FROM unnest(calls) WITH ORDINALITY
        WHERE arguments -> 'announce' = 'false');
    made attendrix_impl.call;
    note text;
BEGIN
    IF last IS NULL OR NOT attendrix_impl.may_relay() THEN
        RETURN;
    END IF;
    FOREACH made IN ARRAY calls[:last] LOOP
        note := NULL;
        IF made.arguments -> 'announce' = 'false' THEN
            note := 'it was made with pushes, because '
                || attendrix_impl.doubt_of_silence(made, calls[:last], is_exact);
            made.arguments := jsonb_build_object('announce', note IS NOT NULL);
            note := coalesce(note, (
                SELECT min(name) || ' had stopped, so its edits will be told when they arrive'
                FROM attendrix.mirrors JOIN attendrix_impl.timetable_shapes() USING (name)
                WHERE mirrors.fault IS NOT NULL));
        END IF;
        PERFORM attendrix_impl.relay_all(ARRAY[made]);
        UPDATE attendrix_impl.source_call SET refusal = 'release_changes(): ' || note
        WHERE id = made.id AND note IS NOT NULL;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.relay_silence IS
    'Makes the holds and releases up to the last silent one.';
