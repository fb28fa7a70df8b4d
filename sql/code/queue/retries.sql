-- Storing what the retry rule of crates/rules/src/retry.rs has decided about a message.

CREATE TYPE attendrix_impl.retry AS (
    history jsonb,
    reason text,
    -- Seconds until the next try. NULL makes a dead letter.
    delay float8,
    suspect boolean,
    gives_way boolean
);
COMMENT ON TYPE attendrix_impl.retry IS 'What becomes of work that did not finish.';

CREATE FUNCTION attendrix_impl.fail_message(
    queue text, msg_id bigint, retry attendrix_impl.retry, job attendrix_impl.job DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message :=
        (SELECT locked FROM attendrix_impl.lock_messages(queue, ARRAY[msg_id]) AS locked);
BEGIN
    IF message.msg_id IS NULL THEN
        RETURN;
    END IF;
    message.vt := coalesce(clock_timestamp() + make_interval(secs => retry.delay), message.vt);
    message.headers := attendrix_impl.with_headers(message.headers, jsonb_build_object(
        'attendrix_history', retry.history, 'attendrix_error', retry.reason));
    PERFORM attendrix_impl.rewrite_message(queue, message);
    IF retry.delay IS NULL THEN
        INSERT INTO attendrix_impl.dead_letter (
            queue, msg_id, user_id, reason, attempts, job, subject)
        VALUES (queue, msg_id, attendrix_impl.as_uuid(message.body ->> 'user_id'), retry.reason,
                (retry.history -> 'attempts')::integer, job.kind, job.subject);
        PERFORM attendrix_impl.archive_message(queue, msg_id);
        RAISE WARNING 'attendrix archived message % of %: %', msg_id, queue, retry.reason;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.fail_message IS
    'Hides a message until its next try or, with no delay, archives it as a dead letter. It may '
    'stand for a job.';
