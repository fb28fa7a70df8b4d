-- What goes when a user is deleted.

CREATE FUNCTION attendrix_impl.vanished_students() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = off
SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        -- One look-up for each student in the log, instead of a scan of it, whatever its
        -- statistics say.
        WITH RECURSIVE logged (user_id) AS (
            (SELECT l.user_id FROM attendrix.notification_log l ORDER BY 1 LIMIT 1)
            UNION ALL
            SELECT (SELECT l.user_id FROM attendrix.notification_log l
                WHERE l.user_id > logged.user_id ORDER BY 1 LIMIT 1) FROM logged
                WHERE logged.user_id IS NOT NULL
        ), strangers AS MATERIALIZED (
            SELECT user_id FROM logged WHERE NOT EXISTS (SELECT FROM attendrix_app.students s
                WHERE s.user_id = logged.user_id)
        )
        SELECT known.user_id
        FROM (SELECT user_id FROM attendrix_impl.connection UNION SELECT user_id
            FROM attendrix_impl.enrolment UNION SELECT user_id FROM attendrix_impl.feed
              UNION SELECT user_id FROM attendrix.summaries) known
        WHERE NOT EXISTS (SELECT FROM attendrix_app.students s WHERE s.user_id = known.user_id)
        UNION
        SELECT user_id FROM strangers WHERE EXISTS (
            SELECT FROM attendrix.notification_log l WHERE l.user_id = strangers.user_id
                AND l.due_at IS NULL AND (l.body IS NOT NULL OR l.vars IS NOT NULL) OFFSET 0));
END $$;
COMMENT ON FUNCTION attendrix_impl.vanished_students IS
    'Students we hold something about, whom the app no longer knows.';

CREATE FUNCTION attendrix_impl.forget_in_messages(queue text, students uuid[], archived boolean)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    erased jsonb := (SELECT jsonb_object_agg(student, true) FROM unnest(students) AS student);
    message attendrix_impl.message;
    others jsonb;
    deleted bigint[];
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.messages(queue, archived => archived)
        WHERE EXISTS (
            SELECT FROM regexp_matches(
                lower(body::text), '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}', 'g') AS found (id)
            WHERE erased ? found.id[1])
    LOOP
        IF jsonb_typeof(message.body -> 'user_ids') = 'array' THEN
            others := (
                SELECT jsonb_agg(id ORDER BY place)
                FROM jsonb_array_elements(message.body -> 'user_ids')
                    WITH ORDINALITY AS listed (id, place)
                WHERE (erased ? lower(id #>> '{}')) IS NOT TRUE);
            IF others IS NULL THEN
                deleted := deleted || message.msg_id;
            ELSE
                message.body := jsonb_set(message.body, '{user_ids}', others);
                PERFORM attendrix_impl.rewrite_message(queue, message, archived);
            END IF;
        -- An archived message may have any shape.
        ELSIF archived THEN
            deleted := deleted || message.msg_id;
        END IF;
    END LOOP;
    PERFORM attendrix_impl.delete_messages(queue, deleted, archived);
    RETURN deleted;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_in_messages IS
    'Takes students out of the messages of a queue or an archive. Returns the messages that '
    'were theirs alone, which it deletes.';

CREATE FUNCTION attendrix_impl.forget_pushes(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    PERFORM attendrix_impl.forget_in_messages('notification_queue', students, false);
    -- The rows stay, without their text, to say why nothing was sent. A provider's error may
    -- quote the text.
    UPDATE attendrix.notification_log
    SET title = NULL, body = NULL, vars = NULL, due_at = NULL, decided_at = coalesce(decided_at,
        now()),
        outcome = CASE WHEN outcome IN ('pending', 'held', 'sending', 'failed') THEN 'obsolete'
            ELSE outcome END,
        reason = CASE WHEN outcome IN ('pending', 'held', 'sending', 'failed')
            THEN 'the student was deleted' ELSE reason END
    WHERE user_id = ANY (students);
    -- A call that a remaining student shares holds no word that is these students' alone.
    WITH gone AS (
        DELETE FROM attendrix_impl.push_call c WHERE c.user_ids && students AND NOT EXISTS (
            SELECT FROM unnest(c.user_ids, c.dedup_keys) r (user_id, dedup_key)
                JOIN attendrix.notification_log l ON l.user_id = r.user_id
                AND l.dedup_key = r.dedup_key
            WHERE l.body IS NOT NULL)
        RETURNING c.idempotency_key
    )
    DELETE FROM attendrix_impl.dead_letter WHERE idempotency_key IN (SELECT idempotency_key
        FROM gone);
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_pushes IS
    'Erases the text of these students'' pushes, sent or not, and stops those that wait.';

CREATE FUNCTION attendrix_impl.forget_students(students uuid[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    archive record;
BEGIN
    IF students = '{}' THEN
        RETURN;
    END IF;
    PERFORM attendrix_impl.bid_farewell(c, false) FROM attendrix_impl.connection c
        WHERE c.user_id = ANY (students);
    DELETE FROM attendrix_impl.connection WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.consent WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.feed WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_event WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_switch WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.enrolment WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.attendance_fall WHERE user_id = ANY (students);
    DELETE FROM attendrix.summaries WHERE user_id = ANY (students);
    DELETE FROM attendrix.summary_courses WHERE user_id = ANY (students);
    PERFORM attendrix_impl.forget_pushes(students);
    PERFORM attendrix_impl.delete_dead_letters(ARRAY(SELECT id FROM attendrix_impl.dead_letter
        WHERE user_id = ANY (students)));
    FOR archive IN SELECT name, attendrix_impl.forget_in_messages(name, students, true) AS deleted
        FROM attendrix_impl.known_queue LOOP
        DELETE FROM attendrix_impl.dead_letter WHERE queue = archive.name
            AND msg_id = ANY (archive.deleted);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.forget_students IS
    'Erases these students'' tokens, events, enrolments, summaries, dead letters and '
    'rendered text, and revokes their grants.';
