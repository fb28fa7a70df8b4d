-- Which differences are published now, and which wait. Each transaction of the app's is judged by
-- itself, so a lone edit leaves while an accident waits.

CREATE TYPE attendrix_impl.verdict AS (
    was attendrix_impl.published,
    becomes attendrix_impl.published,
    -- What is published now: all of it, a part, or NULL.
    applied attendrix_impl.published,
    waits boolean,
    announce boolean,
    -- It has changed since it was last looked at.
    is_fresh boolean,
    -- It keeps all that waits waiting for another attendrix.bulk_delay.
    unsettles boolean
);
COMMENT ON TYPE attendrix_impl.verdict IS 'What is to become of a difference.';

CREATE FUNCTION attendrix_impl.settles_at(unsettled_at timestamptz) RETURNS timestamptz
STABLE RETURN CASE
    WHEN attendrix_impl.setting('bulk_delay') >= '0' THEN
        unsettled_at + attendrix_impl.setting('bulk_delay')
END;
COMMENT ON FUNCTION attendrix_impl.settles_at IS
    'When what waits is published by itself; NULL if it waits for a person.';

CREATE FUNCTION attendrix_impl.with_edit(
    was attendrix_impl.published, seen attendrix_impl.published, becomes attendrix_impl.published
) RETURNS attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier jsonb := to_jsonb(seen);
    result attendrix_impl.published := jsonb_populate_record(was, (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(becomes))
        WHERE value <> earlier -> key OR key = 'app_id'
    ));
BEGIN
    -- One end of each would make a class that never was.
    IF (seen.starts_at, seen.ends_at) IS DISTINCT FROM (becomes.starts_at, becomes.ends_at) THEN
        result.starts_at := becomes.starts_at;
        result.ends_at := becomes.ends_at;
        result.is_faulty := becomes.is_faulty;
    END IF;
    RETURN result;
END $$;
COMMENT ON FUNCTION attendrix_impl.with_edit IS
    'A published item with only those columns changed that differ between two sights of it.';

CREATE FUNCTION attendrix_impl.is_alike(
    one attendrix_impl.published, other attendrix_impl.published
)
RETURNS boolean
STABLE RETURN attendrix_impl.verb(one, other) = 'edited' AND
    attendrix_impl.folded(concat((one).title, (one).description))
    = attendrix_impl.folded(concat((other).title, (other).description));
COMMENT ON FUNCTION attendrix_impl.is_alike IS
    'Whether two items read the same, up to letter case, spaces and their course''s name.';

CREATE FUNCTION attendrix_impl.touched_ids(of_kind text) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := 2000;
    ids uuid[];
BEGIN
    IF (SELECT sum(cardinality(keys)) FROM attendrix_impl.touch WHERE source = of_kind) > most THEN
        RETURN NULL;
    END IF;
    ids := ARRAY(
        SELECT id FROM attendrix_impl.touches(ARRAY[of_kind])
        UNION
        -- Which row replaces which is worked out afresh for all that waits.
        SELECT app_id FROM attendrix_impl.waiting WHERE kind = of_kind);
    RETURN CASE WHEN cardinality(ids) <= most AND array_position(ids, NULL) IS NULL THEN ids END;
END $$;
COMMENT ON FUNCTION attendrix_impl.touched_ids IS
    'The ids of a kind that have a touch or are waiting; NULL if it is better to look at all.';

CREATE FUNCTION attendrix_impl.touched_differences(kinds text[], everywhere boolean)
RETURNS TABLE (
    was attendrix_impl.published, becomes attendrix_impl.published, xact bigint, announce boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    of_kind text;
    -- The last transaction that touched each id, and under '' that touched all.
    causes jsonb;
    cause jsonb;
    differing attendrix_impl.difference;
BEGIN
    FOREACH of_kind IN ARRAY kinds LOOP
        causes := NULL;
        FOR differing IN
            SELECT * FROM attendrix_impl.differences(
                of_kind, CASE WHEN NOT everywhere THEN attendrix_impl.touched_ids(of_kind) END)
        LOOP
            was := differing.was;
            becomes := differing.becomes;
            -- Only now, since a reload touches every row and may change none.
            IF causes IS NULL THEN
                SELECT coalesce(jsonb_object_agg(concat(id), last), '{}') INTO causes
                FROM (
                    SELECT id, max(touch.xact) AS xact, bool_or(touch.announce) AS announce
                    FROM attendrix_impl.touches(ARRAY[of_kind]) AS touch
                    GROUP BY id
                ) AS last;
            END IF;
            cause := coalesce(causes -> becomes.app_id::text, causes -> was.app_id::text);
            -- A TRUNCATE names no row, and also took those that were edited just before it.
            IF cause IS NULL OR becomes.is_gone AND causes -> '' -> 'xact' > cause -> 'xact' THEN
                cause := causes -> '';
            END IF;
            announce := cause ->> 'announce';
            xact := coalesce(
                -- A row under a new id is judged with the write that took the old one.
                CASE WHEN was.app_id <> becomes.app_id
                     THEN coalesce(causes -> was.app_id::text, causes -> '') ->> 'xact'
                END,
                cause ->> 'xact');
            RETURN NEXT;
        END LOOP;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.touched_differences IS
    'The differences that have a touch or are waiting, or all, each with the write that caused it.';

CREATE FUNCTION attendrix_impl.verdicts(kinds text[], everywhere boolean, release boolean)
RETURNS SETOF attendrix_impl.verdict
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    threshold integer := current_setting('attendrix.bulk_threshold');
    is_due boolean := (
        SELECT attendrix_impl.settles_at(unsettled_at) <= clock_timestamp()
        FROM attendrix_impl.publishing
    ) IS TRUE;
BEGIN
    RETURN QUERY
    WITH traced AS MATERIALIZED (
        SELECT found.was, found.becomes, found.xact, found.announce,
               earlier.seen IS NOT NULL AS was_waiting,
               earlier.announce AS waited_to_announce,
               CASE WHEN earlier.seen IS NULL THEN found.was
                    ELSE jsonb_populate_record(NULL::attendrix_impl.published, earlier.seen)
               END AS seen
        FROM attendrix_impl.touched_differences(kinds, everywhere) AS found
        LEFT JOIN LATERAL (
            SELECT waiting.seen, waiting.announce FROM attendrix_impl.waiting
            WHERE waiting.app_id = ANY (ARRAY[(found.becomes).app_id, (found.was).app_id])
              AND (waiting.kind = (found.becomes).kind) IS TRUE
            ORDER BY waiting.app_id = (found.becomes).app_id DESC
            LIMIT 1
        ) AS earlier ON true
    ), weighed AS MATERIALIZED (
        SELECT *,
               attendrix_impl.is_same(was, becomes) AS is_renamed,
               NOT attendrix_impl.is_same(seen, becomes) AS is_fresh,
               CASE WHEN attendrix_impl.is_same(seen, becomes) THEN false
                    WHEN (seen).is_gone OR NOT attendrix_impl.is_upcoming(seen) THEN false
                    ELSE NOT attendrix_impl.is_alike(seen, becomes)
               END AS counts
        FROM traced
    ), accident AS MATERIALIZED (
        SELECT coalesce(array_agg(xact), '{}') AS xacts FROM (
            SELECT coalesce(xact, 0) AS xact FROM weighed
            WHERE counts
            GROUP BY xact
            HAVING CASE
                WHEN count(*) <= threshold THEN false
                WHEN count(*) FILTER (WHERE (becomes).is_gone) > threshold THEN true
                ELSE 4 * count(*) > (
                    SELECT count(*) FROM attendrix_impl.published AS item
                    WHERE attendrix_impl.is_upcoming(item) AND item.is_gone IS NOT TRUE)
            END
        ) AS bulk
    ), judged AS MATERIALIZED (
        SELECT weighed.*,
               is_fresh AND NOT is_renamed AND (
                   coalesce(xact, 0) = ANY (accident.xacts)
                   -- A row that comes back while its going waits is part of a load.
                   OR (was_waiting AND (seen).is_gone)
               ) AS unsettles
        FROM weighed, accident
    ), ruled AS MATERIALIZED (
        SELECT judged.*, CASE
            WHEN release OR is_renamed THEN becomes
            WHEN unsettles THEN NULL
            WHEN NOT was_waiting THEN becomes
            WHEN is_due AND NOT EXISTS (SELECT FROM judged WHERE judged.unsettles) THEN becomes
            WHEN NOT is_fresh THEN NULL
            WHEN (was).kind IS NULL OR (becomes).is_gone THEN becomes
            ELSE attendrix_impl.with_edit(was, seen, becomes)
        END AS applied
        FROM judged
    )
    SELECT was, becomes, applied, NOT attendrix_impl.is_same(applied, becomes),
           coalesce(CASE WHEN is_fresh THEN announce END, waited_to_announce, true),
           is_fresh, unsettles
    FROM ruled;
END $$;
COMMENT ON FUNCTION attendrix_impl.verdicts IS
    'A verdict on each difference of these kinds that has a touch or is waiting, or on all. With '
    'release, none waits.';
