-- The job worker's claims on its messages. src/jobs/store.rs is the other half.

CREATE FUNCTION attendrix_impl.claim_job(
    room_for_nasa boolean, room_for_service boolean, room_for_mail boolean, busy bigint[],
    suspects_only boolean
) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    room_for_summary boolean := CASE
        WHEN EXISTS (SELECT FROM attendrix.summary_generator WHERE url IS NOT NULL)
        THEN room_for_service
        -- A SQL generator holds the worker's main thread, so no call may be in flight.
        ELSE busy = '{}'
    END;
    barred_jobs text[] := ARRAY(
        SELECT 'summary' WHERE NOT room_for_summary
        UNION ALL
        SELECT 'apod' WHERE NOT room_for_nasa
        UNION ALL
        SELECT 'email' WHERE NOT room_for_mail
    );
    due bigint[] := attendrix_impl.due_job(barred_jobs, busy, suspects_only);
BEGIN
    RETURN (
        SELECT attendrix_impl.envelope(claimed.msg_id, claimed.body::text, claimed.headers)
        FROM attendrix_impl.claim_messages('scheduled_job_queue', due, suspects_only) AS claimed
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.claim_job IS
    'Claims the message that has been due longest, of those that the job worker has room for.';

CREATE FUNCTION attendrix_impl.hold_job(msg_id bigint, claim uuid) RETURNS jsonb
STRICT RETURN (attendrix_impl.claimed_message('scheduled_job_queue', msg_id, claim)).body;
COMMENT ON FUNCTION attendrix_impl.hold_job IS
    'Locks a claimed message and returns its body; NULL if the claim is lost.';

CREATE FUNCTION attendrix_impl.end_job(msg_id bigint, claim uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF attendrix_impl.hold_job(msg_id, claim) IS NOT NULL THEN
        PERFORM attendrix_impl.delete_messages('scheduled_job_queue', ARRAY[msg_id]);
    END IF;
    PERFORM attendrix_impl.drop_holds(claim);
END $$;
COMMENT ON FUNCTION attendrix_impl.end_job IS
    'Deletes a claimed message, and releases its run lock.';
