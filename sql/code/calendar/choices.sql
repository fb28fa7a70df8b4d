-- What students change about their Google connection in the app's own table.

CREATE FUNCTION attendrix_impl.refresh_choices() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.queue_syncs(students)
    FROM attendrix_impl.take_touched_students('wishes');
END $$;
COMMENT ON FUNCTION attendrix_impl.refresh_choices IS
    'Syncs the students who have changed their colour or their sync switch.';

CREATE FUNCTION attendrix_impl.disconnect_deleted_rows(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix.disconnect_google(student)
    FROM unnest(students) AS student
    WHERE NOT EXISTS (SELECT FROM attendrix_app.google_integrations WHERE user_id = student);
END $$;
COMMENT ON FUNCTION attendrix_impl.disconnect_deleted_rows IS
    'Disconnects those of these students whose row in the app has not come back.';

CREATE FUNCTION attendrix_impl.restore_integrations(students uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.queue_statuses(ARRAY(
        SELECT user_id FROM attendrix_impl.connection AS link
        WHERE user_id = ANY (students) AND status <> 'disconnected' AND NOT EXISTS (
            SELECT FROM attendrix_app.google_integrations WHERE user_id = link.user_id)
    ), '{"connecting": true}');
    PERFORM attendrix_impl.queue_syncs(students);
END $$;
COMMENT ON FUNCTION attendrix_impl.restore_integrations IS
    'Gives students who have come back the row that went with them, and syncs them.';
