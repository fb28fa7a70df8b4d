-- Giving the work behind a dead letter new attempts. Each function returns NULL, or why it cannot.

CREATE FUNCTION attendrix_impl.requeue_summary(message jsonb, time_zone text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run jsonb := attendrix_impl.summary_message(
        message ->> 'organisation_id', message ->> 'period_type', message ->> 'period_key');
BEGIN
    IF attendrix_impl.queue_summary(run, time_zone, 'manual', false) = 'lock_contention' THEN
        RETURN 'its run lock is held';
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.requeue_summary IS
    'Queues the summary run that a message names, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.requeue_message(letter attendrix_impl.dead_letter) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queue text := letter.queue;
    message attendrix_impl.message;
    zone text;
    senders_headers jsonb;
BEGIN
    IF NOT attendrix_impl.queue_exists(queue)
       OR NOT attendrix_impl.queue_exists(queue, archived => true)
    THEN
        RETURN 'its queue does not exist';
    END IF;
    SELECT * INTO message
    FROM attendrix_impl.messages(queue, ARRAY[letter.msg_id], archived => true);
    IF NOT FOUND THEN
        RETURN 'its message is no longer in the archive';
    ELSIF message.body IS NULL THEN
        RETURN 'its message is too large';
    END IF;

    SELECT run.time_zone INTO zone FROM attendrix.summary_runs AS run
    WHERE attendrix_impl.is_run(run, message.body) AND queue = 'scheduled_job_queue';
    IF FOUND THEN
        RETURN attendrix_impl.requeue_summary(message.body, zone);
    ELSIF letter.job IN ('connect_google', 'revoke_grant') AND NOT EXISTS (
        SELECT FROM attendrix_impl.revocation
        WHERE id::text = letter.subject AND refresh_token IS NOT NULL
    ) THEN
        RETURN 'the token or code that it needs has been erased';
    ELSIF letter.job IN (SELECT kind FROM attendrix_impl.job_kinds() WHERE is_write)
      AND NOT attendrix_impl.may_write(letter.job) THEN
        RETURN 'attendrix may not make that write; see doctor()';
    ELSIF letter.job IS NOT NULL THEN
        PERFORM attendrix_impl.add_job(letter.job, letter.subject, message.body - 'v');
        RETURN NULL;
    END IF;

    SELECT jsonb_object_agg(key, value) INTO senders_headers
    FROM jsonb_each(attendrix_impl.with_headers(message.headers, '{}'))
    WHERE NOT starts_with(key, 'attendrix_');
    -- A push's lifetime is counted from vt, so old news stays old.
    PERFORM attendrix_impl.post(
        queue, ARRAY[message.body], least(message.vt, letter.died_at), senders_headers);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.requeue_message IS
    'Queues an archived message or job again with no history, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.requeue_pushes(user_ids uuid[], dedup_keys text[], call_key uuid)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix.notification_log AS push
    SET outcome = 'pending',
        reason = DEFAULT,
        due_at = clock_timestamp(),
        decided_at = NULL,
        attempts = 0,
        idempotency_key = NULL,
        title = NULL,
        body = NULL,
        channel = NULL
    FROM unnest(user_ids, dedup_keys) AS recipient (user_id, dedup_key)
    WHERE push.user_id = recipient.user_id
      AND push.dedup_key = recipient.dedup_key
      AND push.outcome = 'failed'
      AND push.idempotency_key IS NOT DISTINCT FROM call_key;
    RETURN CASE WHEN NOT FOUND THEN 'the log no longer holds it as failed' END;
END $$;
COMMENT ON FUNCTION attendrix_impl.requeue_pushes IS
    'Has failed pushes that reached nobody decided and worded afresh, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.requeue_call(call_key uuid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dead attendrix_impl.push_call;
BEGIN
    SELECT * INTO dead
    FROM attendrix_impl.push_call
    WHERE idempotency_key = call_key AND due_at IS NULL
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'its call is no longer stored';
    END IF;
    -- Only a call whose one attempt was rejected is known to have reached nobody. Any other keeps
    -- its key.
    IF dead.history -> 'rejected' = 'true' AND dead.tried_at = dead.frozen_at THEN
        RETURN attendrix_impl.requeue_pushes(dead.user_ids, dead.dedup_keys, call_key);
    END IF;

    UPDATE attendrix_impl.push_call
    SET due_at = clock_timestamp(), history = '{}', suspect = false
    WHERE idempotency_key = call_key;
    UPDATE attendrix.notification_log AS push
    SET outcome = 'sending',
        reason = 'it will be tried again: its dead letter was retried',
        decided_at = now()
    FROM unnest(dead.user_ids, dead.dedup_keys) AS recipient (user_id, dedup_key)
    WHERE push.user_id = recipient.user_id
      AND push.dedup_key = recipient.dedup_key
      AND push.idempotency_key = call_key
      AND push.outcome = 'failed';
    RETURN NULL;
END $$;
COMMENT ON FUNCTION attendrix_impl.requeue_call IS
    'Gives a dead call new attempts, or returns why it cannot.';

CREATE FUNCTION attendrix_impl.requeue(letter attendrix_impl.dead_letter) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF letter.msg_id IS NOT NULL THEN
        RETURN attendrix_impl.requeue_message(letter);
    ELSIF letter.idempotency_key IS NOT NULL THEN
        RETURN attendrix_impl.requeue_call(letter.idempotency_key);
    END IF;
    RETURN attendrix_impl.requeue_pushes(ARRAY[letter.user_id], ARRAY[letter.dedup_key], NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.requeue IS
    'Requeues the work of a dead letter of any kind, or returns why it cannot.';
