-- Revoking a grant that has ended. Its token waits in "revocation" for a revoke_grant job.

CREATE FUNCTION attendrix_impl.same_account(
    link attendrix_impl.connection, email text, subject text
) RETURNS boolean
IMMUTABLE RETURN coalesce(
    (link).google_subject = subject, lower((link).google_email) = lower(email)
);
COMMENT ON FUNCTION attendrix_impl.same_account IS
    'Compares Google accounts by id, or by address where an import left the id unknown.';

CREATE FUNCTION attendrix_impl.queue_revocation(
    link attendrix_impl.connection, remove_calendar boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF link.refresh_token IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO attendrix_impl.revocation (
        id, user_id, google_email, google_subject, refresh_token, remove_calendar, calendar_id)
    VALUES (link.grant_id, link.user_id, link.google_email, link.google_subject, link.refresh_token,
            remove_calendar, link.calendar_id);
    PERFORM attendrix_impl.add_job('revoke_grant', link.grant_id::text);
END $$;
COMMENT ON FUNCTION attendrix_impl.queue_revocation IS 'Hands a grant to the worker to be revoked.';

CREATE FUNCTION attendrix_impl.plan_revocation(revocation_id uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pending attendrix_impl.revocation;
BEGIN
    SELECT * INTO pending FROM attendrix_impl.revocation WHERE id = revocation_id;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN json_build_object(
        'user_id', pending.user_id,
        'refresh_token', pending.refresh_token,
        'calendar_id', CASE WHEN pending.remove_calendar THEN pending.calendar_id END,
        -- Revoking ends the account's whole grant, also one that has been given again since.
        'revoke', NOT EXISTS (
            SELECT FROM attendrix_impl.connection AS link
            WHERE link.status = 'active'
              AND attendrix_impl.same_account(link, pending.google_email, pending.google_subject)
        ),
        'wait', CASE
            WHEN EXISTS (
                SELECT FROM attendrix.gcal_user_sync_leases
                WHERE user_id = pending.user_id AND expires_at > now()
            ) THEN 'a sync is still running'
            WHEN EXISTS (
                SELECT FROM attendrix_impl.consent
                WHERE user_id = pending.user_id
                  AND status IN ('begun', 'pending')
                  AND expires_at > now()
            ) THEN 'the student is connecting again'
        END);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_revocation IS
    'What the worker needs to revoke a grant; NULL if there is none.';
