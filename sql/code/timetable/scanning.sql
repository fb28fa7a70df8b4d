-- Scanning the app's rows. Each that differs from its published item gets a row in "waiting".
-- Sets meet in a FULL JOIN, which Postgres can only hash or merge: a plan that was made for one row
-- then stays linear for a whole semester.

CREATE FUNCTION attendrix_impl.is_marker(waiting attendrix_impl.waiting) RETURNS boolean
IMMUTABLE RETURN (waiting).state = 'undone' AND (waiting).announce;
COMMENT ON FUNCTION attendrix_impl.is_marker IS
    'Whether a waiting row is none of the app''s, but was left by mark_courses().';

CREATE FUNCTION attendrix_impl.published_rows(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.published
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.published WHERE (kind = of_kind AND NOT is_gone) IS TRUE;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.published
        WHERE app_id = ANY (ids) AND (kind = of_kind AND NOT is_gone) IS TRUE;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.published_rows IS
    'The published items of a kind that have these ids in the app, or with NULL all.';

CREATE FUNCTION attendrix_impl.waiting_rows(of_kind text, ids uuid[])
RETURNS SETOF attendrix_impl.waiting
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY
        SELECT * FROM attendrix_impl.waiting
        WHERE (kind = of_kind AND NOT attendrix_impl.is_marker(waiting)) IS TRUE;
    ELSE
        RETURN QUERY
        SELECT * FROM attendrix_impl.waiting
        WHERE app_id = ANY (ids)
          AND (kind = of_kind AND NOT attendrix_impl.is_marker(waiting)) IS TRUE;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.waiting_rows IS 'The same for the rows that wait.';

CREATE FUNCTION attendrix_impl.bulk_size() RETURNS integer IMMUTABLE RETURN 5000;
COMMENT ON FUNCTION attendrix_impl.bulk_size IS 'The most changes that are read one by one.';

CREATE FUNCTION attendrix_impl.touched_ids(of_kind text) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most constant integer := attendrix_impl.bulk_size();
    ids uuid[];
BEGIN
    IF (SELECT sum(cardinality(keys)) FROM attendrix_impl.touch WHERE source = of_kind) > most THEN
        RETURN NULL;
    END IF;
    ids := ARRAY(SELECT DISTINCT id FROM attendrix_impl.touches(ARRAY[of_kind]));
    RETURN CASE WHEN array_position(ids, NULL) IS NULL THEN ids END;
END $$;
COMMENT ON FUNCTION attendrix_impl.touched_ids IS
    'The ids of a kind that have a touch; NULL if it is better to scan all.';

CREATE FUNCTION attendrix_impl.audience_key(class attendrix_impl.published) RETURNS text
IMMUTABLE RETURN CASE WHEN attendrix_impl.is_served(class) THEN
    (class).course_id || E'\x1f' || coalesce(attendrix_impl.group_key((class).lab_group), '')
END;
COMMENT ON FUNCTION attendrix_impl.audience_key IS
    'The course id and the group of a class that is on, as one text.';

CREATE FUNCTION attendrix_impl.fresh_differences(of_kind text, ids uuid[])
RETURNS TABLE (
    app_id uuid, was attendrix_impl.published, becomes attendrix_impl.published, state text,
    content bigint, was_content bigint, held attendrix_impl.waiting
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_hashjoin = on AS $$
BEGIN
    IF ids IS NULL AND of_kind = 'class' THEN
        ids := attendrix_impl.suspect_classes();
    END IF;
    RETURN QUERY
    WITH compared AS MATERIALIZED (
        SELECT coalesce(served.app_id, (seen.item).app_id) AS id, served AS published,
               seen.is_faulty AND (seen.item).is_on AS is_faulty,
               CASE WHEN NOT seen.is_faulty OR (seen.item).is_on THEN seen.item
                    -- A row that cannot be right can still be cancelled.
                    WHEN seen.is_faulty AND served.app_id IS NOT NULL THEN jsonb_populate_record(
                        served,
                        jsonb_build_object('is_on', false, 'description', (seen.item).description))
               END AS latest
        FROM attendrix_impl.published_rows(of_kind, ids) AS served
        FULL JOIN attendrix_impl.cleaned(of_kind, ids) AS seen ON (seen.item).app_id = served.app_id
    ), hashed AS MATERIALIZED (
        SELECT coalesce(compared.id, waiting.app_id) AS id, published, latest, is_faulty, waiting,
               attendrix_impl.content_hash(published) AS earlier,
               attendrix_impl.content_hash(latest) AS later
        FROM compared
        FULL JOIN attendrix_impl.waiting_rows(of_kind, ids) AS waiting
          ON waiting.app_id = compared.id
    )
    SELECT id, published, latest, judged.state, CASE WHEN is_faulty THEN earlier ELSE later END,
           earlier, waiting
    FROM hashed, LATERAL (
        SELECT CASE WHEN is_faulty THEN 'faulty'
                    WHEN later = earlier THEN 'undone'
                    WHEN later IS NOT NULL THEN 'changed'
                    WHEN earlier IS NOT NULL THEN 'vanished'
               END
    ) AS judged (state)
    WHERE CASE
        WHEN (waiting).state IS NULL THEN judged.state <> 'undone'
        WHEN judged.state = 'faulty' THEN (waiting).state <> 'faulty'
            OR ((waiting).seen ->> 'starts_at')::timestamptz IS DISTINCT FROM (latest).starts_at
        WHEN judged.state = 'vanished' THEN (waiting).state NOT IN ('vanished', 'kept')
        ELSE (judged.state, later) IS DISTINCT FROM ((waiting).state, (waiting).content)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.fresh_differences IS
    'The rows of a kind, among those with these ids or all, that have changed since they were last '
    'scanned. The state is NULL for one that has come and gone.';

CREATE FUNCTION attendrix_impl.mark_courses(
    of_kind text, marked text[], causes jsonb, silent jsonb, at timestamptz
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A row that came and went between two scans may have been of any course.
    IF EXISTS (
        SELECT FROM jsonb_each_text(causes - '') AS cause (id, announce)
        WHERE announce::boolean AND silent ?| ARRAY[id, '']
          AND NOT EXISTS (SELECT FROM attendrix_impl.published_rows(of_kind, ARRAY[id::uuid]))
          AND NOT EXISTS (SELECT FROM attendrix_impl.waiting_rows(of_kind, ARRAY[id::uuid]))
    ) THEN
        marked := '{*}';
    END IF;
    INSERT INTO attendrix_impl.waiting (
        app_id, kind, state, announce, since, changed_at, courses, is_lost, is_astray)
    SELECT md5('marker ' || course)::uuid, of_kind, 'undone', true, at, at, ARRAY[course], false,
           false
    FROM unnest(marked) AS course
    ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION attendrix_impl.mark_courses IS
    'Notes the courses, or "*" for all, in which a silent edit has overwritten an ordinary one. It '
    'may have given that row another id, so the new rows that leave with the marker are announced.';

CREATE FUNCTION attendrix_impl.scan_items(
    of_kind text, everywhere boolean, at timestamptz, accident_at timestamptz,
    OUT changed bigint, OUT is_real boolean, OUT is_of_accident boolean, OUT xacts bigint[]
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    touches jsonb;
    silent jsonb;
    overwritten text[];
BEGIN
    PERFORM attendrix_impl.lock_source(of_kind);

    -- One statement, so that the touches that it deletes are those of the rows that it sees.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = of_kind RETURNING xact
    ), causes AS MATERIALIZED (
        SELECT by_id, CASE WHEN by_id IS NOT NULL THEN attendrix_impl.silent_touches(of_kind) END
                   AS silent_ids
        FROM attendrix_impl.announced_touches(of_kind) AS by_id
    ), fresh AS MATERIALIZED (
        SELECT *, attendrix_impl.plan_hash(was) AS was_plan,
               attendrix_impl.plan_hash(becomes) AS plan,
               (held).state IN ('changed', 'vanished', 'undone') AS was_waiting
        FROM attendrix_impl.fresh_differences(
            of_kind, CASE WHEN NOT everywhere THEN attendrix_impl.touched_ids(of_kind) END)
    ), dropped AS (
        DELETE FROM attendrix_impl.waiting USING fresh
        WHERE waiting.app_id = ANY (ARRAY[fresh.app_id]) AND (waiting.kind = of_kind) IS TRUE
          AND fresh.state IS NULL
    ), noted AS (
        INSERT INTO attendrix_impl.waiting (
            app_id, kind, state, seen, announce, since, changed_at, courses, content, was_content,
            plan, entry, was_entry, audience, was_audience, is_lost, is_astray)
        SELECT app_id, of_kind, state,
               CASE WHEN state IN ('changed', 'faulty')
                    THEN jsonb_strip_nulls(to_jsonb(becomes) - '{item_id,revised_at}'::text[])
               END,
               -- A silent edit hides no other, and an edit that is no news reveals none.
               state <> 'undone' AND ((held).announce IS TRUE OR (
                   plan IS DISTINCT FROM CASE WHEN was_waiting THEN (held).plan ELSE was_plan END
                   AND attendrix_impl.is_announced(
                       (SELECT by_id FROM causes), app_id, has_gone => state = 'vanished'))),
               CASE WHEN was_waiting THEN (held).since ELSE at END, at,
               array_remove(ARRAY[
                   CASE WHEN was_content IS NOT NULL THEN attendrix_impl.course_of(was) END,
                   CASE WHEN state = 'changed' THEN attendrix_impl.course_of(becomes) END,
                   (was).course_name, (becomes).course_name], NULL),
               content, was_content, plan, attendrix_impl.entry_hash(becomes),
               -- Another teacher makes it another entry, but a first one does not.
               attendrix_impl.entry_hash(was) # coalesce(
                   (was).teacher_id <> (becomes).teacher_id,
                   lower((was).details ->> 'teacher_name')
                       <> lower((becomes).details ->> 'teacher_name'),
                   false)::integer,
               attendrix_impl.audience_key(becomes), attendrix_impl.audience_key(was),
               was_plan IS NOT NULL AND was_plan IS DISTINCT FROM plan
                   AND attendrix_impl.is_upcoming(was),
               plan IS NOT NULL AND (
                   of_kind = 'class' AND (becomes).ends_at <= at
                   OR (becomes).starts_at NOT BETWEEN (was).starts_at - interval '359 days'
                                                  AND (was).starts_at + interval '359 days'
                   OR (becomes).ends_at > (was).ends_at + interval '359 days') IS TRUE
        FROM fresh
        WHERE state IS NOT NULL
        ON CONFLICT (app_id, kind) DO UPDATE
        SET state = excluded.state, seen = excluded.seen, announce = excluded.announce,
            since = excluded.since, changed_at = excluded.changed_at, courses = excluded.courses,
            content = excluded.content, was_content = excluded.was_content, plan = excluded.plan,
            entry = excluded.entry, was_entry = excluded.was_entry, audience = excluded.audience,
            was_audience = excluded.was_audience, is_lost = excluded.is_lost,
            is_astray = excluded.is_astray
    )
    SELECT count(*),
           -- Rows that only have new ids are no edit, however often they are loaded.
           coalesce(sum(content), 0) <> coalesce(
               sum(CASE WHEN (held).state IS NULL THEN was_content ELSE (held).content END), 0),
           bool_or(was_waiting AND (held).since <= accident_at) IS TRUE,
           ARRAY(SELECT DISTINCT xact FROM taken),
           (SELECT by_id FROM causes), (SELECT silent_ids FROM causes),
           ARRAY(SELECT DISTINCT unnest((held).courses || attendrix_impl.course_of(
                     CASE WHEN was_content IS NULL THEN becomes ELSE was END))
                 FROM fresh
                 WHERE (SELECT silent_ids FROM causes) ?| ARRAY[app_id::text, '']
                   AND ((held).announce OR (SELECT by_id FROM causes) -> app_id::text = 'true'))
    INTO changed, is_real, is_of_accident, xacts, touches, silent, overwritten
    FROM fresh;
    IF silent IS NOT NULL THEN
        PERFORM attendrix_impl.mark_courses(of_kind, overwritten, touches, silent, at);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.scan_items IS
    'Brings "waiting" up to date with the touched rows of a kind, or with all. Returns how many '
    'had changed, whether any of those is part of the accident, and whose touches it took.';

CREATE FUNCTION attendrix_impl.keep_classes_of_faulty_rows(at timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    days text[];
    entries bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM attendrix_impl.waiting WHERE state IN ('faulty', 'kept')) THEN
        RETURN;
    END IF;
    days := ARRAY(
        SELECT format('%s %s', attendrix_impl.local_date(instant::timestamptz, NULL),
                      seen ->> 'course_id')
        FROM attendrix_impl.waiting,
             unnest(ARRAY[seen ->> 'starts_at', seen ->> 'ends_at']) AS instant
        WHERE state = 'faulty' AND kind = 'class' AND was_content IS NULL AND instant IS NOT NULL);
    entries := ARRAY(SELECT entry FROM attendrix_impl.waiting WHERE state = 'changed');

    UPDATE attendrix_impl.waiting
    SET state = CASE state WHEN 'kept' THEN 'vanished' ELSE 'kept' END, since = at, changed_at = at
    WHERE (kind = 'class' AND state IN ('vanished', 'kept')) IS TRUE
      AND (state = 'kept') <> CASE
          -- One that is back under another id needs no keeping.
          WHEN was_entry IN (SELECT unnest(entries)) THEN false
          WHEN courses[1] IN (SELECT substr(unnest(days), 12)) THEN (
              SELECT format('%s %s', attendrix_impl.local_date(starts_at, NULL), course_id)
              FROM attendrix_impl.published_rows('class', ARRAY[waiting.app_id])
          ) IN (SELECT unnest(days))
          ELSE false
      END;
END $$;
COMMENT ON FUNCTION attendrix_impl.keep_classes_of_faulty_rows IS
    'Keeps a vanished class published while a new row of its course and day cannot be right.';
