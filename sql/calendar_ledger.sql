-- What each student's calendar should hold, what Google is known to hold, and the difference.

CREATE FUNCTION attendrix.gcal_event_id(user_id text, class_id text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'gcal_event_id_wrapper';
COMMENT ON FUNCTION attendrix.gcal_event_id(text, text) IS
    'The id of a student''s event for a class: "attendri" and 40 characters of base32hex of SHA-256 of user_id:class_id.';

CREATE FUNCTION attendrix.gcal_event_id(user_id uuid, class_id uuid) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'gcal_event_id_of_uuids_wrapper';
COMMENT ON FUNCTION attendrix.gcal_event_id(uuid, uuid) IS 'The same for two uuids.';

CREATE TABLE attendrix_impl.connection (
    user_id uuid PRIMARY KEY,
    grant_id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- 'error' means that only the student can mend it, by connecting again.
    status text NOT NULL CHECK (status IN ('active', 'error', 'disconnected')),
    google_email text NOT NULL,
    google_subject text,
    refresh_token text CHECK ((refresh_token IS NOT NULL) = (status = 'active')),
    calendar_id text,
    -- Google denied knowing the calendar. Its id and its ledger are kept until another is made.
    calendar_in_doubt boolean NOT NULL DEFAULT false,
    colour text,
    sync_token text,
    repair_wanted boolean NOT NULL DEFAULT false,
    next_repair_at timestamptz NOT NULL DEFAULT now() + interval '1 day' * (0.25 + random()),
    paused_until timestamptz,
    last_synced_at timestamptz,
    last_error text,
    -- Whether the app's row says the same.
    shown boolean NOT NULL DEFAULT false
) WITH (fillfactor = 70);
COMMENT ON TABLE attendrix_impl.connection IS
    'Each student''s link to Google, with the refresh token sealed. It outlasts a disconnect, since a calendar''s id cannot be looked up again.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.connection', '');

CREATE TABLE attendrix_impl.calendar_event (
    user_id uuid NOT NULL,
    item_id uuid NOT NULL,
    ends_at timestamptz NOT NULL,
    content_hash bigint,
    sequence integer NOT NULL DEFAULT 0,
    detours smallint NOT NULL DEFAULT 0,
    id_state text NOT NULL DEFAULT 'free',
    event_id text NOT NULL,
    etag text,
    refusal text,
    PRIMARY KEY (user_id, item_id)
);
COMMENT ON TABLE attendrix_impl.calendar_event IS 'The ledger: a row for each event that Google holds or may hold, written before the first call about it.';
COMMENT ON COLUMN attendrix_impl.calendar_event.content_hash IS 'Of what Google holds, or has refused; 0 once deleted; NULL while unsure.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.calendar_event', '');

CREATE TABLE attendrix_impl.calendar_switch (
    -- The nil uuid stands for everyone.
    user_id uuid NOT NULL,
    kind text NOT NULL,
    enabled boolean NOT NULL,
    PRIMARY KEY (user_id, kind)
);
COMMENT ON TABLE attendrix_impl.calendar_switch IS 'Which kinds of event go into calendars. Each is on unless a row says otherwise.';
SELECT pg_catalog.pg_extension_config_dump('attendrix_impl.calendar_switch', '');

CREATE TYPE attendrix_impl.item AS (
    item_id uuid, kind text, title text, location text, description text, starts_at timestamptz, ends_at timestamptz, all_day boolean);
COMMENT ON TYPE attendrix_impl.item IS 'Something in a student''s timetable. An all-day item runs between midnights UTC.';

CREATE FUNCTION attendrix_impl.is_time_range(starts_at timestamptz, ends_at timestamptz) RETURNS boolean
IMMUTABLE RETURN starts_at > '1970-01-01Z' AND ends_at < '9999-01-01Z' AND ends_at AT TIME ZONE 'UTC' >= starts_at AT TIME ZONE 'UTC' + interval '1 second';
COMMENT ON FUNCTION attendrix_impl.is_time_range IS 'Whether a calendar can hold an event with these times.';

CREATE FUNCTION attendrix_impl.timetable(student uuid, since timestamptz) RETURNS SETOF attendrix_impl.item
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch text := (SELECT s.batch_id FROM attendrix_app.students s WHERE s.user_id = student);
    codes text[] := ARRAY(SELECT s.course_code FROM attendrix_impl.seat s WHERE s.user_id = student);
BEGIN
    RETURN QUERY SELECT * FROM (
        SELECT c.class_id, 'class', mine.name, nullif(btrim(c.venue), ''),
               concat_ws(E'\n', mine.code, 'Group ' || nullif(btrim(c.lab_group), ''), CASE WHEN c.is_extra_class THEN 'Extra class' END),
               c.starts_at, c.ends_at, false
        FROM (SELECT e AS entry, course.* FROM attendrix_impl.enrolment e, attendrix_impl.course(e.course_id) course
              WHERE e.user_id = student AND e.valid_to > since OFFSET 0) mine,
        LATERAL (SELECT * FROM attendrix_app.classes k
                 WHERE attendrix_impl.attends(mine.entry, k.course_id, k.lab_group, k.ends_at) AND NOT k.is_cancelled
                   AND k.starts_at > since - interval '7 days' OFFSET 0) c
        UNION ALL
        SELECT t.task_id, CASE WHEN t.exam_starts_at IS NULL THEN 'task' ELSE 'exam' END,
               CASE WHEN t.exam_starts_at IS NULL THEN 'Due: ' ELSE 'Exam: ' END || coalesce(nullif(btrim(t.title), ''), t.course_code), nullif(btrim(t.venue), ''),
               concat_ws(E'\n', coalesce((SELECT n.course_name FROM attendrix_app.courses n WHERE n.course_code = t.course_code LIMIT 1), t.course_code), t.description),
               coalesce(t.exam_starts_at, t.due_at),
               -- Google refuses an event of no length.
               CASE WHEN t.exam_starts_at IS NULL THEN t.due_at + interval '15 minutes' ELSE coalesce(t.exam_ends_at, t.exam_starts_at + interval '1 hour') END, false
        FROM attendrix_app.tasks t WHERE t.course_code = ANY (codes) AND t.is_visible AND (t.batch_id IS NULL OR t.batch_id = batch)
        UNION ALL
        SELECT a.event_id, 'academic_event', coalesce(a.title, 'Academic event'), NULL, a.description,
               -- A date can be later than any timestamp.
               least(a.first_day, '9999-01-01')::timestamp AT TIME ZONE 'UTC', (least(a.last_day, '9999-01-01') + 1)::timestamp AT TIME ZONE 'UTC', true
        FROM attendrix_app.academic_events a WHERE a.batch_id = batch
    ) i (item_id, kind, title, location, description, starts_at, ends_at, all_day)
    WHERE i.ends_at > since AND attendrix_impl.is_time_range(i.starts_at, i.ends_at);
END $$;
COMMENT ON FUNCTION attendrix_impl.timetable IS 'A student''s classes, exams, deadlines and academic events that end after an instant.';

CREATE FUNCTION attendrix_impl.calendar_items(student uuid, since timestamptz) RETURNS SETOF attendrix_impl.item
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.timetable(student, since) i
    WHERE i.kind <> ALL (ARRAY(SELECT s.kind FROM attendrix_impl.calendar_switch s
                               WHERE s.user_id IN (student, '00000000-0000-0000-0000-000000000000') AND NOT s.enabled));
END;
COMMENT ON FUNCTION attendrix_impl.calendar_items IS 'The timetable without the kinds that are switched off: what Google and the feed both get.';

CREATE TYPE attendrix_impl.change AS (
    item_id uuid, event_id text, id_state text, sequence integer, detours smallint, content_hash bigint,
    happens_at timestamptz, ends_at timestamptz, event attendrix_impl.item);
COMMENT ON TYPE attendrix_impl.change IS 'A difference between timetable and ledger. With no event, it is a deletion; with no event_id, an addition.';

CREATE FUNCTION attendrix_impl.calendar_changes(student uuid) RETURNS SETOF attendrix_impl.change
STABLE BEGIN ATOMIC
    SELECT item_id, l.event_id, coalesce(l.id_state, 'free'), coalesce(l.sequence, 0),
           coalesce(CASE WHEN l.refusal IS NULL THEN l.detours END, 0::smallint), coalesce(i.hash, 0),
           least(i.starts_at, l.ends_at), coalesce(i.ends_at, l.ends_at), i.event
    FROM (SELECT k.item_id, k.starts_at, k.ends_at, k AS event,
                 hashtextextended(concat(k.title, E'\x1f', k.location, E'\x1f', k.description, E'\x1f', k.all_day),
                                  timestamp_hash_extended(k.starts_at AT TIME ZONE 'UTC', timestamp_hash_extended(k.ends_at AT TIME ZONE 'UTC', 0))) AS hash
          -- The past week too, for a class that was moved into it.
          FROM attendrix_impl.calendar_items(student, now() - interval '7 days') k) i
    FULL JOIN (SELECT * FROM attendrix_impl.calendar_event WHERE user_id = student) l USING (item_id)
    WHERE coalesce(i.hash, 0) IS DISTINCT FROM l.content_hash
      -- Past events stay as they are.
      AND (i.ends_at > now() OR l.ends_at > now() - CASE WHEN l.content_hash IS NULL THEN interval '7 days' ELSE '0' END);
END;
COMMENT ON FUNCTION attendrix_impl.calendar_changes IS 'What must be written to make a student''s calendar equal to the timetable.';

CREATE FUNCTION attendrix_impl.apply_listing(student uuid, listing jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Our own writes are listed too, with the etag that we noted. Ids that are not in the ledger are not ours.
    UPDATE attendrix_impl.calendar_event l
    SET content_hash = NULL, refusal = NULL, detours = 0, sequence = coalesce(d.sequence, l.sequence),
        id_state = CASE WHEN d.listed THEN 'taken' ELSE 'free' END
    FROM (
        SELECT e.item_id, g.id IS NOT NULL AS listed, g.sequence
        FROM (SELECT * FROM attendrix_impl.calendar_event WHERE user_id = student AND ends_at > now()) e
        FULL JOIN jsonb_to_recordset(listing -> 'events') g (id text, status text, etag text, sequence integer) ON g.id = e.event_id
        -- Content that Google called invalid is never sent again; an event that it only kept turning down is.
        WHERE CASE WHEN e.refusal IS NOT NULL THEN e.detours > 0
                   WHEN e.content_hash = 0 THEN g.status <> 'cancelled'
                   WHEN g.id IS NULL THEN listing -> 'whole' = 'true'
                   ELSE g.status = 'cancelled' OR g.etag IS DISTINCT FROM e.etag END
    ) d
    WHERE l.user_id = student AND l.item_id = d.item_id;
END $$;
COMMENT ON FUNCTION attendrix_impl.apply_listing IS 'Marks the events that were edited, deleted or restored by hand, to be written again.';
