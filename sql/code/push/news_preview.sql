-- The answer to "what would this student hear if all that waits were published?".

CREATE FUNCTION attendrix_impl.news_decisions(people uuid[], everywhere boolean) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    person uuid;
    push attendrix.notification_log;
    at timestamptz := clock_timestamp();
    decisions jsonb := '{}';
BEGIN
    PERFORM attendrix_impl.lock_publishing();
    PERFORM attendrix_impl.release_scanned(
        (attendrix_impl.scan(attendrix_impl.sources(), everywhere)).door, true, people);
    PERFORM attendrix_impl.log_news(only_for => people);
    FOREACH person IN ARRAY people LOOP
        SELECT log.* INTO push
        FROM attendrix_impl.told
        JOIN attendrix.notification_log AS log USING (user_id, dedup_key)
        WHERE told.user_id = person AND told.is_owed AND log.due_at IS NOT NULL;
        decisions := decisions || jsonb_build_object(person, CASE
            WHEN FOUND THEN attendrix_impl.decision_for(push, at)
            ELSE '{"outcome": "superseded", "reason": "all is as the student knows it"}'
        END);
    END LOOP;
    PERFORM attendrix_impl.undo();
EXCEPTION WHEN triggered_action_exception THEN
    RETURN decisions;
END $$;
COMMENT ON FUNCTION attendrix_impl.news_decisions IS
    'By user id, the decision on the news that a release would give these people. It publishes '
    'their courses alone, and undoes that.';

CREATE FUNCTION attendrix.preview_changes(
    user_id uuid,
    OUT would_send boolean, OUT notification_type text, OUT outcome text, OUT reason text,
    OUT title text, OUT body text, OUT deep_link text, OUT held_until timestamptz
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    decision jsonb;
BEGIN
    PERFORM attendrix_impl.require_student(user_id), attendrix_impl.await_source();
    decision := attendrix_impl.news_decisions(ARRAY[user_id], everywhere => true) -> user_id::text;
    notification_type := decision ->> 'notification_type';
    SELECT * INTO would_send, outcome, reason, title, body, deep_link, held_until
    FROM attendrix_impl.as_preview(decision);
END $$;
COMMENT ON FUNCTION attendrix.preview_changes IS
    'The push that one student would get if all pending changes were released, or why none. Sends '
    'and stores nothing.';
