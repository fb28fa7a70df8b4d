-- What happens to a claimed message in the same way for all workers: renewal, release, setbacks.
-- src/worker/store.rs is the other half.

CREATE FUNCTION attendrix_impl.holder(claim uuid) RETURNS text
IMMUTABLE RETURN 'attendrix:' || claim::text;
COMMENT ON FUNCTION attendrix_impl.holder IS
    'The name in which a claim holds leases and run locks. They end with it.';

CREATE FUNCTION attendrix_impl.drop_holds(claim uuid) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM attendrix.gcal_user_sync_leases WHERE worker_id = attendrix_impl.holder(claim);
    DELETE FROM attendrix.scheduler_locks WHERE holder = attendrix_impl.holder(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.drop_holds IS 'Releases the leases and run locks of a claim.';

CREATE FUNCTION attendrix_impl.claimed_message(queue text, msg_id bigint, claim uuid)
RETURNS attendrix_impl.message
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT message FROM attendrix_impl.lock_messages(queue, ARRAY[msg_id]) AS message
        WHERE claim IS NULL OR attendrix_impl.claim_in(message.headers) = claim
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.claimed_message IS
    'Locks a message; NULL if the claim on it is lost. One that needs no claim is given none.';

CREATE FUNCTION attendrix_impl.renew_claim(queue text, msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message := attendrix_impl.claimed_message(queue, msg_id, claim);
BEGIN
    message.vt := clock_timestamp() + attendrix_impl.setting('visibility_timeout');
    PERFORM attendrix_impl.rewrite_message(queue, message) WHERE message.msg_id IS NOT NULL;
    UPDATE attendrix.gcal_user_sync_leases
    SET expires_at = clock_timestamp() + attendrix_impl.setting('lease_ttl')
    WHERE worker_id = attendrix_impl.holder(claim);
    UPDATE attendrix.scheduler_locks
    SET expires_at = greatest(expires_at, message.vt)
    WHERE holder = attendrix_impl.holder(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.renew_claim IS
    'Extends the visibility, leases and locks of work that is still running.';

CREATE FUNCTION attendrix_impl.set_back_message(
    queue text, msg_id bigint, claim uuid, history jsonb, reason text, delay_seconds float8,
    suspect boolean
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message := attendrix_impl.claimed_message(queue, msg_id, claim);
BEGIN
    PERFORM attendrix_impl.drop_holds(claim);
    IF message.msg_id IS NULL THEN
        RETURN false;
    END IF;
    message.vt := coalesce(clock_timestamp() + make_interval(secs => delay_seconds), message.vt);
    message.headers := attendrix_impl.noted(message.headers, jsonb_build_object(
        'attendrix_claim', NULL,
        'attendrix_suspect', nullif(suspect, false),
        'attendrix_history', history,
        'attendrix_error', reason));
    PERFORM attendrix_impl.rewrite_message(queue, message);
    IF delay_seconds IS NULL THEN
        INSERT INTO attendrix_impl.dead_letter (queue, msg_id, user_id, reason, attempts)
        VALUES (queue, msg_id, attendrix_impl.as_uuid(message.body ->> 'user_id'), reason,
                (history -> 'attempts')::integer);
        PERFORM attendrix_impl.archive_message(queue, msg_id);
        RAISE WARNING 'attendrix archived message % of %: %', msg_id, queue, reason;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION attendrix_impl.set_back_message IS
    'Hides a message until its next try or, with no delay, archives it as a dead letter. False if '
    'the claim was lost, which changes nothing.';

CREATE FUNCTION attendrix_impl.stray_messages(queue text, kept uuid[])
RETURNS SETOF attendrix_impl.message
STABLE BEGIN ATOMIC
    SELECT * FROM attendrix_impl.messages(queue)
    WHERE headers ? 'attendrix_claim' AND headers ->> 'attendrix_claim' <> ALL (kept::text[]);
END;
COMMENT ON FUNCTION attendrix_impl.stray_messages IS 'The claimed messages but for those kept.';

CREATE FUNCTION attendrix_impl.stray_suspects(queue text, kept uuid[]) RETURNS json
STABLE RETURN to_json(ARRAY(
    SELECT attendrix_impl.ticket(msg_id, headers) FROM attendrix_impl.stray_messages(queue, kept)
    WHERE headers ? 'attendrix_suspect'
));
COMMENT ON FUNCTION attendrix_impl.stray_suspects IS
    'The tickets of messages that were running alone when the last worker ended.';

CREATE FUNCTION attendrix_impl.release_claims(queue text, kept uuid[], crashed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message attendrix_impl.message;
BEGIN
    FOR message IN
        SELECT * FROM attendrix_impl.lock_messages(
            queue, ARRAY(SELECT msg_id FROM attendrix_impl.stray_messages(queue, kept)))
    LOOP
        PERFORM attendrix_impl.drop_holds(attendrix_impl.claim_in(message.headers));
        message.vt := clock_timestamp();
        message.headers := attendrix_impl.noted(message.headers, jsonb_build_object(
            'attendrix_claim', NULL,
            'attendrix_suspect', nullif(crashed OR message.headers ? 'attendrix_suspect', false)));
        PERFORM attendrix_impl.rewrite_message(queue, message);
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix_impl.release_claims IS
    'Frees every claim but those kept. After a crash they become suspects, to be retried alone.';

CREATE FUNCTION attendrix_impl.next_suspect(queue text) RETURNS timestamptz
STABLE RETURN (
    SELECT min(greatest(vt, 'epoch')) FROM attendrix_impl.messages(queue)
    WHERE headers ? 'attendrix_suspect' AND vt < '9999-01-01'
);
COMMENT ON FUNCTION attendrix_impl.next_suspect IS
    'When a message that was unsettled at a crash is next due.';
