-- Saving what came of a pass.

CREATE TYPE attendrix_impl.pass_answer AS (
    -- What the step brought: a new calendar, the colour that was set, a listing, or ledger entries.
    calendar_id text,
    colour text,
    listing jsonb,
    entries jsonb,
    -- What any step may learn.
    calendar_gone boolean,
    grant_lost text,
    kept_out text,
    refresh_token text,
    pause_seconds float8
);
COMMENT ON TYPE attendrix_impl.pass_answer IS 'What came of a step at Google.';

CREATE FUNCTION attendrix_impl.update_connection(
    student uuid, pass_grant uuid, claim uuid, outcome attendrix_impl.pass_answer,
    resume_at timestamptz, has_failed boolean
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new_calendar boolean := outcome.calendar_id IS NOT NULL;
BEGIN
    UPDATE attendrix_impl.connection AS link
    SET paused_until = resume_at,
        refresh_token = coalesce(outcome.refresh_token, link.refresh_token),
        calendar_id = coalesce(outcome.calendar_id, link.calendar_id),
        calendar_in_doubt = outcome.calendar_gone OR (link.calendar_in_doubt AND has_failed),
        colour = CASE WHEN NOT is_new_calendar THEN coalesce(outcome.colour, link.colour) END,
        sync_token = CASE
            WHEN NOT is_new_calendar
            THEN coalesce(outcome.listing ->> 'sync_token', link.sync_token)
        END,
        repair_wanted = link.repair_wanted AND outcome.listing IS NULL AND NOT is_new_calendar
    WHERE link.user_id = student
      AND link.grant_id = pass_grant
      -- A calendar's id is kept even if the lease was lost: it could never be found again.
      AND (is_new_calendar OR EXISTS (
          SELECT FROM attendrix.gcal_user_sync_leases AS lease
          WHERE lease.user_id = student AND lease.worker_id = attendrix_impl.holder(claim)
      ));
    RETURN FOUND;
END $$;
COMMENT ON FUNCTION attendrix_impl.update_connection IS
    'Saves what a pass learnt about a connection. False if the student has disconnected or '
    'reconnected since, or the lease went to another.';

CREATE FUNCTION attendrix_impl.adopt_late_calendar(student uuid, old_grant uuid, calendar text)
RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE attendrix_impl.revocation
    SET calendar_id = calendar
    WHERE id = old_grant AND remove_calendar;
    IF NOT FOUND THEN
        -- If the student has since chosen another account, the id proves foreign and is replaced.
        UPDATE attendrix_impl.connection
        SET calendar_id = calendar
        WHERE user_id = student AND calendar_id IS NULL;
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_late_calendar IS
    'Keeps track of any calendar that was being made when its student disconnected or reconnected.';

CREATE FUNCTION attendrix_impl.settle_pass(
    job_id bigint, grant_id uuid, rest_at timestamptz, outcome attendrix_impl.pass_answer,
    has_failed boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sync attendrix_impl.job := (SELECT job FROM attendrix_impl.job WHERE id = job_id);
    student uuid := sync.subject;
    resume_at timestamptz := clock_timestamp() + make_interval(secs => outcome.pause_seconds);
    is_finished boolean := false;
BEGIN
    IF NOT attendrix_impl.update_connection(
        student, grant_id, sync.claim, outcome, resume_at, has_failed
    ) THEN
        PERFORM attendrix_impl.adopt_late_calendar(student, grant_id, outcome.calendar_id);
        resume_at := NULL;
    ELSIF outcome.grant_lost IS NOT NULL THEN
        PERFORM attendrix_impl.note_grant_lost(student, outcome.grant_lost);
        is_finished := true;
    ELSIF outcome.kept_out IS NOT NULL THEN
        PERFORM attendrix_impl.note_kept_out(student, outcome.kept_out);
        is_finished := true;
    ELSIF outcome.calendar_id IS NOT NULL THEN
        DELETE FROM attendrix_impl.calendar_event WHERE user_id = student;
        sync.priority := '-infinity';
    ELSIF outcome.listing IS NOT NULL THEN
        PERFORM attendrix_impl.record_listing(student, outcome.listing);
    ELSIF outcome.entries IS NOT NULL THEN
        rest_at := least(rest_at, attendrix_impl.record_writes(student, outcome.entries));
        is_finished := rest_at IS NULL;
        PERFORM attendrix_impl.note_synced(student) WHERE is_finished;
        sync.history := '{}';
        sync.last_error := NULL;
    END IF;

    -- After a failure too, or one event that keeps failing would hold the sync to its first week.
    sync.priority := coalesce(rest_at, sync.priority);
    IF has_failed THEN
        -- The claim stands until the worker's loop schedules the retry.
        UPDATE attendrix_impl.job SET priority = sync.priority WHERE id = job_id;
    ELSIF is_finished THEN
        PERFORM attendrix_impl.finish_job(job_id, sync.claim);
    ELSE
        PERFORM attendrix_impl.continue_job(sync, resume_at);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.settle_pass IS
    'Saves what came of a locked job''s pass, if its lease and its grant still stand. A sync''s '
    'priority is when the first event happens that it has yet to write.';
