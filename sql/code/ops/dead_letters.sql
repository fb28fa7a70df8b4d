-- Choosing dead letters, to retry or to discard them.

CREATE FUNCTION attendrix_impl.lock_dead_letters(
    queue_name text, reason_part text, student uuid, ids bigint[],
    died_after timestamptz, died_before timestamptz
) RETURNS SETOF attendrix_impl.dead_letter
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    queues text[] := attendrix_impl.named_queues(queue_name);
    words text := lower(attendrix_impl.trimmed(reason_part));
BEGIN
    PERFORM attendrix_impl.require('reason', words IS DISTINCT FROM '');
    RETURN QUERY
    SELECT letter.*
    FROM attendrix_impl.dead_letter AS letter
    WHERE letter.queue = ANY (queues)
      AND (words IS NULL OR strpos(lower(letter.reason), words) > 0)
      AND (ids IS NULL OR letter.id = ANY (ids))
      AND (student IS NULL OR letter.user_id = student OR EXISTS (
          SELECT FROM attendrix_impl.push_call AS call
          WHERE call.idempotency_key = letter.idempotency_key AND student = ANY (call.user_ids)
      ))
      AND (died_after IS NULL OR letter.died_at >= died_after)
      AND (died_before IS NULL OR letter.died_at < died_before)
    ORDER BY letter.id
    FOR UPDATE OF letter;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_dead_letters IS
    'The dead letters that pass every filter given, locked so that two callers cannot both retry '
    'one.';

CREATE FUNCTION attendrix_impl.delete_dead_letters(ids bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    letters attendrix_impl.dead_letter[];
BEGIN
    WITH deleted AS (
        DELETE FROM attendrix_impl.dead_letter AS letter
        WHERE letter.id = ANY (ids)
        RETURNING letter
    )
    SELECT array_agg(letter) INTO letters FROM deleted;

    DELETE FROM attendrix_impl.push_call
    WHERE due_at IS NULL
      AND idempotency_key = ANY (ARRAY(
          SELECT letter.idempotency_key FROM unnest(letters) AS letter
      ));

    PERFORM attendrix_impl.delete_messages(letter.queue, array_agg(letter.msg_id), archived => true)
    FROM unnest(letters) AS letter
    WHERE letter.msg_id IS NOT NULL
    GROUP BY letter.queue;
    RETURN coalesce(cardinality(letters), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_dead_letters IS
    'Deletes dead letters with their archived messages and dead calls. Log rows stay.';

CREATE FUNCTION attendrix.retry_dead_letters(
    queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    user_id uuid DEFAULT NULL,
    ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL,
    died_before timestamptz DEFAULT NULL
) RETURNS TABLE (id bigint, outcome text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    letter attendrix_impl.dead_letter;
    blocker text;
BEGIN
    FOR letter IN
        SELECT *
        FROM attendrix_impl.lock_dead_letters(queue, reason, user_id, ids, died_after, died_before)
    LOOP
        blocker := attendrix_impl.requeue(letter);
        IF blocker IS NULL THEN
            PERFORM attendrix_impl.delete_dead_letters(ARRAY[letter.id]);
            PERFORM attendrix_impl.wake(letter.queue);
        END IF;
        id := letter.id;
        outcome := coalesce('kept: ' || blocker, 'retried');
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.retry_dead_letters IS
    'Gives new attempts to the dead letters that pass every filter given; reason is any part of '
    'one. A push that may have been delivered keeps its idempotency key.';

CREATE FUNCTION attendrix_impl.retry_owed_jobs(dead_since timestamptz) RETURNS void
BEGIN ATOMIC
    SELECT attendrix.retry_dead_letters(ids => ARRAY(
        SELECT id FROM attendrix_impl.dead_letter
        WHERE job IN ('show_google_status', 'send_announcement') AND died_at <= dead_since
        LIMIT 1000));
END;
COMMENT ON FUNCTION attendrix_impl.retry_owed_jobs IS
    'Retries the statuses and announcements that were given up, since nothing else repeats them.';

CREATE FUNCTION attendrix.discard_dead_letters(
    queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    user_id uuid DEFAULT NULL,
    ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL,
    died_before timestamptz DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A subquery that found no ids gives NULL, which must not come to mean everything.
    IF num_nonnulls(queue, reason, user_id, ids, died_after, died_before) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'discard_dead_letters needs at least one filter that is not NULL',
            HINT = 'To discard them all, pass queue => ''all''.';
    END IF;
    RETURN attendrix_impl.delete_dead_letters(ARRAY(
        SELECT id
        FROM attendrix_impl.lock_dead_letters(queue, reason, user_id, ids, died_after, died_before)
    ));
END $$;
COMMENT ON FUNCTION attendrix.discard_dead_letters IS
    'Deletes the dead letters that pass every filter given, with their archived messages. Returns '
    'how many.';
