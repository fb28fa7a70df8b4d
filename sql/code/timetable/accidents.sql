-- What looks like an accident. It is measured on all that waits, after striking out what is on both
-- sides. Its rows are those that have been waiting since publishing.accident_at or before.

CREATE FUNCTION attendrix_impl.has_empty_group(audiences text[]) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    arriving jsonb := (
        SELECT jsonb_object_agg(course_id || E'\x1f' || coalesce(own.lab_group, ''), true)
        FROM attendrix_impl.waiting_seat,
             jsonb_populate_recordset(NULL::attendrix_impl.enrolment, begun) AS entry,
             unnest(ARRAY[NULL, entry.lab_group] || further_groups) AS own (lab_group)
        WHERE NOT is_teacher);
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(audiences) AS audience
        WHERE (arriving ? audience) IS NOT TRUE AND NOT EXISTS (
            SELECT FROM attendrix_impl.enrolment
            WHERE valid_to = 'infinity' AND NOT is_teacher AND attendrix_impl.in_group(
                enrolment, split_part(audience, E'\x1f', 1),
                nullif(split_part(audience, E'\x1f', 2), ''))
            OFFSET 0));
END $$;
COMMENT ON FUNCTION attendrix_impl.has_empty_group IS
    'Whether among these courses and groups is one that no student is in, or about to be.';

CREATE FUNCTION attendrix_impl.measure(
    after timestamptz, until timestamptz, OUT is_alarming boolean, OUT fingerprint text
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    regrouped text[];
BEGIN
    WITH differing AS MATERIALIZED (
        SELECT entry, was_entry, audience, was_audience, is_lost, is_astray, content, was_content
        FROM attendrix_impl.waiting
        WHERE since > after AND since <= until AND state IN ('changed', 'vanished')
    ), side AS (
        SELECT was_entry AS entry, true AS is_old, was_audience AS audience, is_astray,
               nullif(audience, was_audience) AS moved_to
        FROM differing
        WHERE is_lost
        UNION ALL
        SELECT entry, false, audience, false, NULL FROM differing
        WHERE entry IS NOT NULL AND EXISTS (SELECT FROM differing WHERE is_lost)
    ), struck AS MATERIALIZED (
        SELECT bool_and(is_old) AS is_lost, count(*) AS items, bool_or(is_astray) AS is_astray,
               CASE WHEN bool_and(is_old) THEN array_agg(moved_to)
                    -- The same class for another group, under its own id or a new one.
                    WHEN NOT array_agg(audience) FILTER (WHERE is_old)
                          <@ array_agg(audience) FILTER (WHERE NOT is_old)
                    THEN array_agg(audience) FILTER (WHERE NOT is_old)
               END AS moved_to
        FROM side
        GROUP BY entry
        HAVING bool_or(is_old)
    )
    SELECT coalesce(sum(items) FILTER (WHERE is_lost), 0)
               > current_setting('attendrix.bulk_threshold')::integer
           OR bool_or(is_lost AND is_astray) IS TRUE,
           (SELECT array_agg(DISTINCT audience) FROM struck, unnest(moved_to) AS audience
            WHERE audience IS NOT NULL),
           (SELECT coalesce(sum(content), 0) - coalesce(sum(was_content), 0) FROM differing)
    INTO is_alarming, regrouped, fingerprint
    FROM struck;
    is_alarming := is_alarming OR attendrix_impl.has_empty_group(regrouped) IS TRUE;
END $$;
COMMENT ON FUNCTION attendrix_impl.measure IS
    'Whether the rows that began to wait in this span look like an accident, and a number that '
    'stands for their difference, whatever their ids.';

CREATE FUNCTION attendrix_impl.refills_accident(accident_at timestamptz, at timestamptz)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entries bigint[] := ARRAY(
        SELECT entry FROM attendrix_impl.waiting
        WHERE since > accident_at AND changed_at = at AND state = 'changed');
BEGIN
    RETURN EXISTS (
        SELECT FROM attendrix_impl.waiting
        WHERE since <= accident_at AND (was_entry IN (SELECT unnest(entries))) IS TRUE);
END $$;
COMMENT ON FUNCTION attendrix_impl.refills_accident IS
    'Whether a row of the latest scan is one that the accident took, under another id.';

CREATE FUNCTION attendrix_impl.detect_accident(
    INOUT door attendrix_impl.publishing, at timestamptz, changed bigint, is_of_accident boolean
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    threshold integer := current_setting('attendrix.bulk_threshold');
    joins boolean := false;
    measured record;
BEGIN
    IF changed > 0 THEN
        IF (at - door.edited_at <= attendrix_impl.setting('settle_delay')) IS NOT TRUE THEN
            door.edit_size := 0;
        END IF;
        door.edit_size := door.edit_size + changed;
        door.edited_at := at;
        IF door.accident_at IS NOT NULL THEN
            -- An edit that is large, or that touches the accident, belongs to it to its end.
            joins := door.edit_size > threshold OR is_of_accident
                OR attendrix_impl.refills_accident(door.accident_at, at);
        END IF;
    END IF;
    IF NOT joins THEN
        measured := attendrix_impl.measure(coalesce(door.accident_at, '-infinity'), 'infinity');
        joins := measured.is_alarming;
        -- Seats may have filled an empty group. A lone edit leaves the accident as it was.
        IF NOT joins AND (door.accident_at IS NULL OR changed > 0 AND door.seats_changed_at < at)
        THEN
            RETURN;
        END IF;
    END IF;

    IF door.accident_at IS NOT NULL THEN
        measured := attendrix_impl.measure(
            '-infinity', CASE WHEN joins THEN at ELSE door.accident_at END);
    END IF;
    IF joins THEN
        door.accident_at := at;
        door.edit_size := greatest(door.edit_size, threshold + 1);
    END IF;
    door.is_alarming := measured.is_alarming;
    IF measured.fingerprint IS DISTINCT FROM door.fingerprint THEN
        -- A job that reloads again and again passes through the same few states.
        door.stood := (
            SELECT coalesce(jsonb_object_agg(state, seconds), '{}') FROM (
                SELECT state, sum(seconds::numeric) AS seconds
                FROM (SELECT * FROM jsonb_each_text(door.stood)
                      UNION ALL
                      SELECT door.fingerprint, extract(epoch FROM at - door.stands_since)::text
                      WHERE door.fingerprint IS NOT NULL) AS spell (state, seconds)
                GROUP BY state
                ORDER BY 2 DESC
                LIMIT 8
            ) AS longest);
        door.fingerprint := measured.fingerprint;
        door.stands_since := at;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.detect_accident IS
    'The door after a scan that found this many rows changed, or seats or settings.';

CREATE FUNCTION attendrix_impl.after_bulk_delay(at timestamptz) RETURNS timestamptz
STABLE RETURN CASE
    WHEN attendrix_impl.setting('bulk_delay') >= '0' THEN at + attendrix_impl.setting('bulk_delay')
END;
COMMENT ON FUNCTION attendrix_impl.after_bulk_delay IS
    'When an accident that has stood since this instant leaves; NULL if it waits for a person.';

CREATE FUNCTION attendrix_impl.accident_ends_at(door attendrix_impl.publishing) RETURNS timestamptz
STABLE RETURN CASE
    WHEN (door).is_alarming THEN attendrix_impl.after_bulk_delay((door).stands_since)
        - coalesce(((door).stood ->> (door).fingerprint)::float8, 0) * interval '1 second'
    ELSE (door).stands_since + attendrix_impl.setting('settle_delay')
END;
COMMENT ON FUNCTION attendrix_impl.accident_ends_at IS
    'When the accident leaves or, if it has shrunk, becomes an ordinary edit.';

CREATE FUNCTION attendrix_impl.end_accident(INOUT door attendrix_impl.publishing)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    door.accident_at := NULL;
    door.is_alarming := false;
    door.fingerprint := NULL;
    door.stands_since := NULL;
    door.stood := '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.end_accident IS 'The door with no accident before it.';

CREATE FUNCTION attendrix_impl.may_be_half_loaded() RETURNS boolean
STABLE RETURN EXISTS (
    SELECT FROM attendrix_impl.waiting, attendrix_impl.publishing AS door
    WHERE state = 'vanished' AND kind = 'class' AND (door.held_at IS NULL OR door.is_alarming));
COMMENT ON FUNCTION attendrix_impl.may_be_half_loaded IS
    'Whether classes have gone from the app, with their absences, that may be about to return.';
