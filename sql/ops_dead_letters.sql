-- Retrying and discarding dead letters.

CREATE FUNCTION attendrix_impl.lock_dead_letters(queue text, reason text, user_id uuid, ids bigint[], died_after timestamptz, died_before timestamptz)
RETURNS SETOF attendrix_impl.dead_letter
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    queues text[] := attendrix_impl.named_queues(queue);
    words text := lower(btrim(reason, E' \t\r\n'));
BEGIN
    PERFORM attendrix_impl.require('reason', words IS DISTINCT FROM '');
    RETURN QUERY SELECT d.* FROM attendrix_impl.dead_letter d
    WHERE d.queue = ANY (queues) AND (words IS NULL OR strpos(lower(d.reason), words) > 0) AND (ids IS NULL OR d.id = ANY (ids))
      AND ($3 IS NULL OR d.user_id = $3 OR EXISTS (SELECT FROM attendrix_impl.push_call c WHERE c.idempotency_key = d.idempotency_key AND $3 = ANY (c.user_ids)))
      AND (died_after IS NULL OR d.died_at >= died_after) AND (died_before IS NULL OR d.died_at < died_before)
    ORDER BY d.id FOR UPDATE OF d;
END $$;
COMMENT ON FUNCTION attendrix_impl.lock_dead_letters IS 'The dead letters that pass every filter given, locked so that two callers cannot both revive one.';

CREATE FUNCTION attendrix_impl.delete_dead_letters(ids bigint[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    letters attendrix_impl.dead_letter[];
    archive record;
BEGIN
    WITH gone AS (DELETE FROM attendrix_impl.dead_letter d WHERE d.id = ANY (ids) RETURNING d AS letter)
    SELECT array_agg(letter) INTO letters FROM gone;
    DELETE FROM attendrix_impl.push_call WHERE idempotency_key = ANY (ARRAY(SELECT d.idempotency_key FROM unnest(letters) d)) AND due_at IS NULL;
    FOR archive IN SELECT to_regclass('pgmq.a_' || d.queue) AS relation, array_agg(d.msg_id) AS msg_ids FROM unnest(letters) d WHERE d.msg_id IS NOT NULL GROUP BY d.queue LOOP
        CONTINUE WHEN archive.relation IS NULL;
        EXECUTE format('DELETE FROM %s WHERE msg_id = ANY ($1)', archive.relation) USING archive.msg_ids;
    END LOOP;
    RETURN coalesce(cardinality(letters), 0);
END $$;
COMMENT ON FUNCTION attendrix_impl.delete_dead_letters IS 'Deletes dead letters with their archived messages and dead calls. Log rows stay.';

CREATE FUNCTION attendrix_impl.revive_message(d attendrix_impl.dead_letter) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m record;
    zone text;
BEGIN
    IF to_regclass('pgmq.q_' || d.queue) IS NULL OR to_regclass('pgmq.a_' || d.queue) IS NULL THEN
        RETURN 'its queue does not exist';
    END IF;
    EXECUTE format('SELECT msg_id, vt, message, headers FROM pgmq.%I WHERE msg_id = $1', 'a_' || d.queue) INTO m USING d.msg_id;
    IF m.msg_id IS NULL THEN
        RETURN 'its message is no longer in the archive';
    ELSIF d.queue = 'gcal_sync_queue' AND attendrix_impl.as_uuid(m.message ->> 'errand') IS NOT NULL THEN
        RETURN 'the token or code that it needs has been erased';
    END IF;
    SELECT r.time_zone INTO zone FROM attendrix.summary_runs r WHERE d.queue = 'scheduled_job_queue' AND attendrix_impl.is_run(r, m.message);
    IF FOUND THEN
        RETURN CASE attendrix_impl.queue_summary(attendrix_impl.summary_message(m.message ->> 'organisation_id', m.message ->> 'period_type', m.message ->> 'period_key'),
                                                 zone, 'manual', false)
               WHEN 'lock_contention' THEN 'its run lock is held' END;
    END IF;
    -- A push's lifetime is counted from vt, so old news stays old.
    EXECUTE format('INSERT INTO pgmq.%I (vt, message, headers) VALUES ($1, $2, $3)', 'q_' || d.queue)
    USING CASE WHEN d.queue = 'notification_queue' THEN least(m.vt, d.died_at) ELSE clock_timestamp() END,
          CASE WHEN d.queue = 'gcal_sync_queue' AND jsonb_typeof(m.message) = 'object' THEN m.message - 'next' ELSE m.message END,
          (SELECT jsonb_object_agg(key, value) FROM jsonb_each(attendrix_impl.noted(m.headers, '{}')) WHERE NOT starts_with(key, 'attendrix_'));
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_message IS 'Sends an archived message again with no history, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.revive_pushes(user_ids uuid[], dedup_keys text[], key uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix.notification_log l
    SET outcome = 'pending', reason = DEFAULT, due_at = clock_timestamp(), decided_at = NULL, attempts = 0, idempotency_key = NULL, title = NULL, body = NULL
    FROM unnest(user_ids, dedup_keys) r (user_id, dedup_key)
    WHERE l.user_id = r.user_id AND l.dedup_key = r.dedup_key AND l.outcome = 'failed' AND l.idempotency_key IS NOT DISTINCT FROM key;
    RETURN CASE WHEN NOT FOUND THEN 'the log no longer holds it as failed' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_pushes IS 'Has failed pushes that reached nobody decided and worded afresh, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.revive_call(key uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c attendrix_impl.push_call;
BEGIN
    SELECT * INTO c FROM attendrix_impl.push_call WHERE idempotency_key = key AND due_at IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'its call is no longer stored';
    -- Only a call whose one attempt was rejected is known to have reached nobody. Any other keeps its key.
    ELSIF c.history -> 'rejected' = 'true' AND c.tried_at = c.frozen_at THEN
        RETURN attendrix_impl.revive_pushes(c.user_ids, c.dedup_keys, key);
    END IF;
    UPDATE attendrix_impl.push_call SET due_at = clock_timestamp(), history = '{}', suspect = false WHERE idempotency_key = key;
    UPDATE attendrix.notification_log l SET outcome = 'sending', reason = 'it will be tried again: its dead letter was retried', decided_at = now()
    FROM unnest(c.user_ids, c.dedup_keys) r (user_id, dedup_key)
    WHERE l.user_id = r.user_id AND l.dedup_key = r.dedup_key AND l.idempotency_key = key AND l.outcome = 'failed';
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.revive_call IS 'Gives a dead call to OneSignal new attempts, or returns why it cannot.';

CREATE FUNCTION attendrix.retry_dead_letters(
    queue text DEFAULT NULL, reason text DEFAULT NULL, user_id uuid DEFAULT NULL, ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL, died_before timestamptz DEFAULT NULL)
RETURNS TABLE (id bigint, outcome text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d attendrix_impl.dead_letter;
    obstacle text;
BEGIN
    FOR d IN SELECT * FROM attendrix_impl.lock_dead_letters($1, $2, $3, $4, $5, $6) LOOP
        obstacle := CASE WHEN d.msg_id IS NOT NULL THEN attendrix_impl.revive_message(d)
                         WHEN d.idempotency_key IS NOT NULL THEN attendrix_impl.revive_call(d.idempotency_key)
                         ELSE attendrix_impl.revive_pushes(ARRAY[d.user_id], ARRAY[d.dedup_key], NULL) END;
        PERFORM attendrix_impl.delete_dead_letters(ARRAY[d.id]), attendrix_impl.wake(d.queue) WHERE obstacle IS NULL;
        id := d.id;
        outcome := coalesce('kept: ' || obstacle, 'retried');
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.retry_dead_letters IS
    'Gives new attempts to the dead letters that pass every filter given; reason is any part of one. A push that may have been delivered keeps its idempotency key.';

CREATE FUNCTION attendrix.discard_dead_letters(
    queue text DEFAULT NULL, reason text DEFAULT NULL, user_id uuid DEFAULT NULL, ids bigint[] DEFAULT NULL,
    died_after timestamptz DEFAULT NULL, died_before timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A subquery that found no ids gives NULL, which must not come to mean everything.
    IF num_nonnulls($1, $2, $3, $4, $5, $6) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'discard_dead_letters needs at least one filter that is not NULL',
            HINT = 'To discard them all, pass queue => ''all''.';
    END IF;
    RETURN attendrix_impl.delete_dead_letters(ARRAY(SELECT id FROM attendrix_impl.lock_dead_letters($1, $2, $3, $4, $5, $6)));
END $$;
COMMENT ON FUNCTION attendrix.discard_dead_letters IS 'Deletes the dead letters that pass every filter given, with their archived messages. Returns how many.';
