-- Students who go missing from the app, and who come back. The calendar worker follows both, and
-- erases those who stay deleted.

CREATE FUNCTION attendrix_impl.remembered_students() RETURNS uuid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        -- One look-up for each student in the log, instead of a scan of it, whatever its
        -- statistics say.
        WITH RECURSIVE logged (user_id) AS (
            (SELECT user_id FROM attendrix.notification_log ORDER BY user_id LIMIT 1)
            UNION ALL
            SELECT (SELECT log.user_id FROM attendrix.notification_log AS log
                    WHERE log.user_id > logged.user_id ORDER BY log.user_id LIMIT 1)
            FROM logged
            WHERE logged.user_id IS NOT NULL
        )
        SELECT user_id FROM logged
        WHERE EXISTS (
            SELECT FROM attendrix.notification_log AS log
            WHERE log.user_id = logged.user_id
              AND (log.body IS NOT NULL OR (log.vars IS NOT NULL AND log.due_at IS NULL))
            OFFSET 0)
        UNION SELECT user_id FROM attendrix_impl.connection
        UNION SELECT user_id FROM attendrix_impl.enrolment
        UNION SELECT user_id FROM attendrix_impl.preference
        UNION SELECT user_id FROM attendrix_impl.feed
        UNION SELECT user_id FROM attendrix.summaries
        UNION SELECT user_id FROM attendrix_impl.email_choice
        UNION SELECT user_id FROM attendrix_impl.news_email_choice
        UNION SELECT user_id FROM attendrix_impl.device
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.remembered_students IS 'Everyone we hold something about.';

CREATE FUNCTION attendrix_impl.presence_changes() RETURNS uuid[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absent uuid[] := attendrix_impl.absent_among(
        attendrix_impl.remembered_students()
        || ARRAY(SELECT user_id FROM attendrix_impl.missing_student));
    deleted uuid[] := attendrix_impl.deleted_among(absent);
BEGIN
    RETURN ARRAY(
        SELECT user_id
        FROM unnest(absent) AS hidden (user_id)
        FULL JOIN unnest(deleted) AS gone (user_id) USING (user_id)
        FULL JOIN attendrix_impl.missing_student AS noted USING (user_id)
        WHERE hidden.user_id IS NULL OR noted.is_deleted IS DISTINCT FROM (gone.user_id IS NOT NULL)
    );
END $$;
COMMENT ON FUNCTION attendrix_impl.presence_changes IS
    'The students who have been hidden or deleted, or have come back, without our noting it.';

CREATE FUNCTION attendrix_impl.note_presence(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    absent uuid[] := attendrix_impl.absent_among(students);
    back uuid[] := ARRAY(SELECT unnest(students) EXCEPT SELECT unnest(absent));
BEGIN
    PERFORM attendrix_impl.note_missing(absent);
    IF back <> '{}' THEN
        WITH returned AS (
            DELETE FROM attendrix_impl.missing_student WHERE user_id = ANY (back) RETURNING user_id
        ), frozen AS (
            UPDATE attendrix_impl.push_call SET due_at = now()
            WHERE user_ids && ARRAY(TABLE returned) AND tried_at = 'epoch' AND NOT claimed
        )
        -- A row with no due_at is in one of those calls, and must not be given a second.
        UPDATE attendrix.notification_log SET due_at = now()
        WHERE user_id = ANY (ARRAY(TABLE returned))
          AND (outcome = 'held' AND due_at IS NOT NULL) IS TRUE;
        PERFORM attendrix_impl.restore_integrations(back);
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.note_presence IS
    'Notes which of these students are missing. The others carry on as they were.';

CREATE FUNCTION attendrix_impl.refresh_presence() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students uuid[];
    disconnecting uuid[];
BEGIN
    -- Together, since a row of the one table may have gone only because its user went.
    WITH taken AS (
        DELETE FROM attendrix_impl.touch WHERE source = ANY ('{presence,integration}')
    ), touch AS MATERIALIZED (
        SELECT *, count(*) OVER (PARTITION BY source, xact) AS together
        FROM attendrix_impl.touches('{presence,integration}')
    )
    SELECT ARRAY(SELECT DISTINCT id FROM touch WHERE source = 'presence'),
           ARRAY(
               -- Many at once are no student's own choice. They show in attendrix.problems.
               SELECT id FROM touch
               WHERE source = 'integration' AND id IS NOT NULL AND together <= 20
               EXCEPT
               SELECT id FROM touch WHERE source = 'presence')
    INTO students, disconnecting;

    IF array_position(students, NULL) IS NOT NULL THEN
        students := ARRAY(
            SELECT unnest(attendrix_impl.remembered_students() || array_remove(students, NULL))
            UNION
            SELECT user_id FROM attendrix_impl.missing_student);
    END IF;
    PERFORM attendrix_impl.note_presence(students);
    PERFORM attendrix_impl.disconnect_deleted_rows(ARRAY(
        SELECT unnest(disconnecting)
        EXCEPT
        SELECT unnest(attendrix_impl.absent_among(disconnecting))));
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_presence IS
    'Acts on the touches of deleted users and of deleted Google rows.';

CREATE FUNCTION attendrix_impl.overdue_students(most integer) RETURNS uuid[]
STABLE RETURN ARRAY(
    SELECT user_id FROM attendrix_impl.missing_student
    WHERE since <= now() - attendrix_impl.setting('erasure_delay') AND is_deleted
    ORDER BY since
    LIMIT most
);
COMMENT ON FUNCTION attendrix_impl.overdue_students IS
    'Those who have been deleted for attendrix.erasure_delay.';

CREATE FUNCTION attendrix_impl.erase_overdue_students() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overdue uuid[] := attendrix_impl.overdue_students(most => 500);
BEGIN
    -- A last look at everyone: these may be back, or be the first of many to be noted.
    PERFORM attendrix_impl.note_presence(attendrix_impl.presence_changes());
    IF NOT attendrix_impl.too_many_are_missing() THEN
        PERFORM attendrix_impl.erase_students(ARRAY(
            SELECT user_id FROM attendrix_impl.missing_student
            WHERE user_id = ANY (overdue) AND is_deleted));
    END IF;
END $$;
COMMENT ON FUNCTION attendrix_impl.erase_overdue_students IS
    'An erase_students job: erases some who have been missing long enough, unless too many are.';

CREATE FUNCTION attendrix.erase_missing_students() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    missing uuid[];
BEGIN
    PERFORM attendrix_impl.require_attached();
    missing := attendrix_impl.absent_among(attendrix_impl.remembered_students() || ARRAY(
        SELECT user_id FROM attendrix_impl.missing_student
        UNION
        SELECT id FROM attendrix_impl.touches('{presence}') WHERE id IS NOT NULL));
    PERFORM attendrix_impl.erase_students(missing);
    RETURN cardinality(missing);
END $$;
COMMENT ON FUNCTION attendrix.erase_missing_students IS
    'Erases now all that is held about students whom the app no longer knows, however many they '
    'are, and revokes their grants. Returns how many.';

CREATE FUNCTION attendrix_impl.due_accounts() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due text[] := attendrix_impl.touched('{presence,integration,wishes}');
BEGIN
    IF attendrix_impl.overdue_students(most => 1) = '{}'
       OR EXISTS (SELECT FROM attendrix_impl.jobs_of('erase_students', ''))
    THEN
        RETURN due;
    END IF;
    RETURN due || CASE WHEN NOT attendrix_impl.too_many_are_missing() THEN '{erasure}'::text[] END;
END $$;
COMMENT ON FUNCTION attendrix_impl.due_accounts IS
    'What there is to do about students'' accounts: sources with a touch, and "erasure".';

CREATE FUNCTION attendrix_impl.refresh_accounts(due text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.refresh_presence() WHERE due && '{presence,integration}';
    PERFORM attendrix_impl.refresh_choices() WHERE 'wishes' = ANY (due);
    PERFORM attendrix_impl.add_job('erase_students', '') WHERE 'erasure' = ANY (due);
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_accounts IS 'Does what due_accounts() found.';
