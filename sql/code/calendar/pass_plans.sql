-- A student's sync is a series of passes. Each takes the lease, makes one step at Google, saves
-- what came of it (pass_results.sql), and continues the student's job if more is left.

CREATE FUNCTION attendrix_impl.calendar_choices(student uuid)
RETURNS TABLE (is_enabled boolean, time_zone text, colour text)
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT CASE WHEN integration.user_id IS NOT NULL THEN integration.is_sync_enabled IS NOT FALSE
                ELSE (SELECT NOT is_paused FROM attendrix_impl.connection WHERE user_id = student)
           END,
           person.time_zone::text,
           -- An RGB value, or one of Google's 24 numbered colours.
           substring(lower(integration.colour) FROM '^\s*0?(#[0-9a-f]{6}|[1-9]|1[0-9]|2[0-4])\s*$')
    FROM attendrix_app.students AS person
    LEFT JOIN attendrix_app.google_integrations AS integration USING (user_id)
    WHERE person.user_id = student;
END $$;
COMMENT ON FUNCTION attendrix_impl.calendar_choices IS
    'What a student has chosen in the app; no row if the app does not know them.';

CREATE FUNCTION attendrix_impl.step_before_writes(
    link attendrix_impl.connection, time_zone text, colour text
) RETURNS json
STABLE RETURN CASE
    WHEN (link).calendar_id IS NULL OR (link).calendar_in_doubt THEN json_build_object(
        'do', 'create', 'instead_of', (link).calendar_id, 'time_zone', time_zone)
    WHEN (link).repair_wanted THEN json_build_object(
        'do', 'list', 'calendar_id', (link).calendar_id, 'sync_token', (link).sync_token)
    WHEN colour <> coalesce((link).colour, '') THEN json_build_object(
        'do', 'colour', 'calendar_id', (link).calendar_id, 'colour', colour)
END;
COMMENT ON FUNCTION attendrix_impl.step_before_writes IS
    'What a calendar needs before events are written to it, or NULL.';

CREATE FUNCTION attendrix_impl.plan_pass(job_id bigint, batch_size integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sync attendrix_impl.job := (SELECT job FROM attendrix_impl.job WHERE id = job_id);
    student uuid := sync.subject;
    lease_seconds integer := ceil(extract(epoch FROM attendrix_impl.setting('lease_ttl')));
    link attendrix_impl.connection;
    choices record;
    step json;
    changes json;
    rest_at timestamptz;
BEGIN
    IF NOT attendrix.acquire_gcal_user_sync_lease(
        student, attendrix_impl.holder(sync.claim), lease_seconds
    ) THEN
        RETURN json_build_object('plan', 'lease_held');
    END IF;
    -- The connection keeps this until a listing has met it.
    IF sync.args ? 'repair' THEN
        UPDATE attendrix_impl.connection SET repair_wanted = true WHERE user_id = student;
        UPDATE attendrix_impl.job SET args = args - 'repair' WHERE id = job_id
        RETURNING * INTO sync;
    END IF;

    SELECT * INTO link FROM attendrix_impl.connection WHERE user_id = student AND status = 'active';
    SELECT * INTO choices FROM attendrix_impl.calendar_choices(student);
    IF link.is_paused = choices.is_enabled AND NOT EXISTS (
        SELECT FROM attendrix_impl.jobs_of('show_google_status', sync.subject)
        WHERE args ? 'connecting'
    ) THEN
        UPDATE attendrix_impl.connection SET is_paused = NOT is_paused WHERE user_id = student;
    END IF;
    IF link.user_id IS NULL OR choices.is_enabled IS NOT TRUE THEN
        PERFORM attendrix_impl.finish_job(sync.id, sync.claim);
        RETURN json_build_object('plan', 'nothing');
    ELSIF link.paused_until > clock_timestamp() THEN
        PERFORM attendrix_impl.continue_job(sync, resume_at => link.paused_until);
        RETURN json_build_object('plan', 'nothing');
    END IF;

    step := attendrix_impl.step_before_writes(link, choices.time_zone, choices.colour);
    IF step IS NULL THEN
        SELECT batch.changes, batch.rest_at INTO changes, rest_at
        FROM attendrix_impl.begin_writes(
            student, batch_size, first_week_only => sync.priority = '-infinity') AS batch;
        IF changes IS NULL THEN
            PERFORM attendrix_impl.finish_job(sync.id, sync.claim),
                    attendrix_impl.note_synced(student);
            RETURN json_build_object('plan', 'nothing');
        END IF;
        step := json_build_object(
            'do', 'write', 'calendar_id', link.calendar_id, 'changes', changes);
    END IF;
    RETURN json_build_object(
        'plan', 'pass',
        'user_id', student,
        'grant_id', link.grant_id,
        'refresh_token', link.refresh_token,
        'step', step,
        'rest_at', rest_at);
END $$;
COMMENT ON FUNCTION attendrix_impl.plan_pass IS
    'Takes a student''s lease and chooses the next step at Google, or finds that none is needed.';
