-- The answer to "what would this student hear if all that waits were published?".

CREATE FUNCTION attendrix.preview_changes(
    user_id uuid,
    OUT would_send boolean, OUT notification_type text, OUT outcome text, OUT reason text,
    OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    push attendrix.notification_log;
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require_student(user_id);
    BEGIN
        PERFORM attendrix.release_changes();
        push.user_id := user_id;
        push.change := (SELECT change FROM attendrix_impl.publishing);
        push.notification_type := 'timetable_changed';
        push.urgent := true;
        push.created_at := clock_timestamp();
        push.expires_at := push.created_at + interval '7 days';
        -- As log_news() would, but with no burst to wait for.
        INSERT INTO attendrix_impl.told AS known
            (user_id, through, owed_items, changed_at, dedup_key)
        VALUES (push.user_id, attendrix_impl.news_logged_through(), 1, push.created_at,
                'class_change:' || push.change)
        ON CONFLICT ON CONSTRAINT told_pkey DO UPDATE
        SET through = CASE WHEN known.owed_items > 0 THEN known.through
                           ELSE greatest(known.through, excluded.through)
                      END,
            dedup_key = excluded.dedup_key,
            burst = NULL
        RETURNING known.dedup_key INTO push.dedup_key;
        decision := attendrix_impl.decide_push(
            attendrix_impl.candidates(ARRAY[push], push.created_at) ->> 0, push.created_at);
        PERFORM attendrix_impl.undo();
    EXCEPTION WHEN triggered_action_exception THEN
        notification_type := decision ->> 'notification_type';
    END;
    SELECT * INTO would_send, outcome, reason, title, body, deep_link, held_until
    FROM attendrix_impl.as_preview(decision);
END $$;
COMMENT ON FUNCTION attendrix.preview_changes IS
    'The push that one student would get if all pending changes were released, or why none. Sends '
    'and stores nothing.';
