-- The answer to "what would this student hear if all that waits were published?".

CREATE FUNCTION attendrix.preview_changes(
    user_id uuid,
    OUT would_send boolean, OUT notification_type text, OUT outcome text, OUT reason text,
    OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    push attendrix.notification_log;
    at timestamptz := clock_timestamp();
    decision jsonb := '{"outcome": "superseded", "reason": "all is as the student knows it"}';
BEGIN
    PERFORM attendrix_impl.require_student(preview_changes.user_id);
    BEGIN
        PERFORM attendrix.release_changes();
        PERFORM attendrix_impl.log_news(only_for => preview_changes.user_id);
        SELECT log.* INTO push
        FROM attendrix_impl.told
        JOIN attendrix.notification_log AS log USING (user_id, dedup_key)
        WHERE told.user_id = preview_changes.user_id AND told.is_owed AND log.due_at IS NOT NULL;
        IF FOUND THEN
            decision := attendrix_impl.decision_for(push, at);
        END IF;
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
