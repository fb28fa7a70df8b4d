-- What goes when a student is erased. presence.sql says when.

CREATE FUNCTION attendrix_impl.erase_from_messages(queue text, students uuid[], archived boolean)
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
COMMENT ON FUNCTION attendrix_impl.erase_from_messages IS
    'Takes students out of the messages of a queue or an archive. Returns the messages that '
    'were theirs alone, which it deletes.';

CREATE FUNCTION attendrix_impl.erase_pushes(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    unfinished constant text[] := '{pending,held,sending,failed}';
BEGIN
    PERFORM attendrix_impl.erase_from_messages('notification_queue', students, false);
    -- The rows stay, without their text, to say why nothing was sent. A provider's error may
    -- quote the text.
    UPDATE attendrix.notification_log
    SET title = NULL, body = NULL, vars = NULL, change_lists = NULL, due_at = NULL,
        decided_at = coalesce(decided_at, now()),
        outcome = CASE WHEN outcome = ANY (unfinished) THEN 'obsolete' ELSE outcome END,
        reason = CASE WHEN outcome = ANY (unfinished) THEN 'the student was deleted' ELSE reason END
    WHERE user_id = ANY (students);
    -- A call that a remaining student shares holds no word that is these students' alone.
    WITH gone AS (
        DELETE FROM attendrix_impl.push_call
        WHERE push_call.user_ids && students AND NOT EXISTS (
            SELECT FROM unnest(push_call.user_ids, push_call.dedup_keys)
                AS recipient (user_id, dedup_key)
            JOIN attendrix.notification_log AS log USING (user_id, dedup_key)
            WHERE log.body IS NOT NULL OR log.outcome IN ('pending', 'held'))
        RETURNING idempotency_key
    )
    DELETE FROM attendrix_impl.dead_letter
    WHERE idempotency_key IN (SELECT idempotency_key FROM gone);
    UPDATE attendrix_impl.push_call
    SET external_ids = external_ids - students::text[]
    WHERE external_ids ?| students::text[];

    DELETE FROM attendrix_impl.told WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.notice WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.device WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.read_mark WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.news_email_choice WHERE user_id = ANY (students);
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_pushes IS
    'Erases the text of these students'' pushes, sent or not, stops those that wait, and forgets '
    'where to reach them.';

CREATE FUNCTION attendrix_impl.erase_students(students uuid[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    archive record;
BEGIN
    IF students = '{}' THEN
        RETURN;
    END IF;
    DELETE FROM attendrix_impl.missing_student WHERE user_id = ANY (students);
    PERFORM attendrix_impl.queue_revocation(link, remove_calendar => false)
    FROM attendrix_impl.connection AS link
    WHERE link.user_id = ANY (students);
    DELETE FROM attendrix_impl.connection WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.consent WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.feed WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.session WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.sign_in_link WHERE user_id = ANY (students);
    PERFORM attendrix_impl.cancel_jobs(
        ARRAY(SELECT id FROM attendrix_impl.job WHERE subject = ANY (students::text[])));
    DELETE FROM attendrix_impl.calendar_event WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.calendar_switch WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.waiting_seat WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.seat_revision WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.enrolment WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.attendance_fall WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.attendance_check WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.preference WHERE user_id = ANY (students);
    UPDATE attendrix_impl.touch SET keys = ARRAY(SELECT unnest(keys) EXCEPT SELECT unnest(ids))
    FROM (SELECT students::text[]) AS erased (ids)
    WHERE source IN ('attendance', 'presence') AND keys && ids;
    DELETE FROM attendrix_impl.touch WHERE source IN ('attendance', 'presence') AND keys = '{}';
    DELETE FROM attendrix.summaries WHERE user_id = ANY (students);
    DELETE FROM attendrix.summary_courses WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.report WHERE user_id = ANY (students);
    DELETE FROM attendrix_impl.email_choice WHERE user_id = ANY (students);
    DELETE FROM attendrix.email_log WHERE user_id = ANY (students);
    PERFORM attendrix_impl.erase_pushes(students);
    PERFORM attendrix_impl.delete_dead_letters(
        ARRAY(SELECT id FROM attendrix_impl.dead_letter WHERE user_id = ANY (students)));
    FOR archive IN
        SELECT name, attendrix_impl.erase_from_messages(name, students, archived => true) AS deleted
        FROM attendrix_impl.known_queue
    LOOP
        DELETE FROM attendrix_impl.dead_letter
        WHERE queue = archive.name AND msg_id = ANY (archive.deleted);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_students IS
    'Erases these students'' tokens, events, enrolments, summaries, mail, dead letters and '
    'rendered text, and revokes their grants.';
