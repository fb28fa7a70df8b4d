-- Taking over from the Edge Functions, and the way back.

CREATE FUNCTION attendrix.set_cutover(at timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF at > '9999-01-01' OR NOT isfinite(at) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the cut-over must be a finite instant', HINT = 'NULL removes it.';
    END IF;
    DELETE FROM attendrix_impl.cutover;
    INSERT INTO attendrix_impl.cutover SELECT true, $1 WHERE $1 IS NOT NULL;
    -- Students who are below their target already have been told by the old system.
    IF at IS NOT NULL AND to_regclass('attendrix_app.students') IS NOT NULL THEN
        PERFORM attendrix_impl.record_falls(now());
    END IF;
    PERFORM attendrix_impl.wake('gcal_sync_queue');
END $$;
COMMENT ON FUNCTION attendrix.set_cutover IS 'No push that is due before this instant is sent, and no calendar is written until then. NULL removes it.';

CREATE FUNCTION attendrix_impl.adopt_event_ids(student uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- An id that Google does not allow names no event, and one that two classes share can serve only one.
    INSERT INTO attendrix_impl.calendar_event AS l (user_id, item_id, ends_at, event_id, id_state)
    SELECT DISTINCT ON (class_id) student, class_id, ends_at, id, 'taken' FROM (
        SELECT DISTINCT ON (id) c.class_id, c.ends_at, id
        FROM attendrix_app.legacy_events e JOIN attendrix_app.classes c USING (class_id), btrim(e.event_id, E' \t\r\n') id
        WHERE e.user_id = student AND c.ends_at > now() AND id ~ '^[a-v0-9]{5,}$' AND length(id) <= 1024
          AND id NOT IN (SELECT known.event_id FROM attendrix_impl.calendar_event known WHERE known.user_id = student)
        ORDER BY id, c.is_cancelled, c.ends_at) usable
    ON CONFLICT (user_id, item_id) DO UPDATE SET event_id = excluded.event_id, id_state = 'taken', sequence = 0, content_hash = NULL
    WHERE l.content_hash = 0;
END $$;
COMMENT ON FUNCTION attendrix_impl.adopt_event_ids IS 'Enters the events from before attendrix in the ledger under their own ids, so that each is rewritten and none doubled.';

CREATE FUNCTION attendrix.adopt_google_connections(secrets regclass DEFAULT NULL)
RETURNS TABLE (user_id uuid, outcome text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old record;
BEGIN
    secrets := coalesce(secrets, to_regclass('vault.decrypted_secrets'));
    IF secrets IS NULL THEN
        RAISE undefined_table USING MESSAGE = 'vault.decrypted_secrets does not exist',
            HINT = 'Pass a table or view with the columns id and decrypted_secret.';
    END IF;
    FOR old IN EXECUTE format($q$
        SELECT g.*, nullif(btrim(v.decrypted_secret::text, E' \t\r\n'), '') AS token, c.user_id IS NOT NULL AS known,
               c.calendar_id = btrim(g.calendar_id) AS same_calendar
        FROM attendrix_app.google_integrations g LEFT JOIN %s v ON v.id::text = g.vault_secret_id
        LEFT JOIN attendrix_impl.connection c USING (user_id) ORDER BY g.user_id$q$, secrets)
    LOOP
        user_id := old.user_id;
        outcome := CASE WHEN old.known THEN 'already known'
                        WHEN NOT old.is_sync_enabled OR old.sync_status = 'disconnected' THEN 'skipped: sync is off'
                        WHEN old.token IS NULL THEN 'skipped: no token' ELSE 'adopted' END;
        IF outcome = 'adopted' THEN
            BEGIN
                PERFORM attendrix.import_google_connection(old.user_id, old.google_email, old.token, old.calendar_id);
            EXCEPTION WHEN data_exception THEN
                outcome := 'skipped: ' || SQLERRM;
            END;
        ELSIF old.same_calendar THEN
            -- After a return to the old system, which may have added and changed events since.
            PERFORM attendrix_impl.adopt_event_ids(old.user_id), attendrix.request_calendar_sync(old.user_id, true);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION attendrix.adopt_google_connections IS 'Imports each connection in the app''s table, with its token from Supabase Vault. Safe to repeat.';

CREATE FUNCTION attendrix.plan_calendar_sync(student uuid DEFAULT NULL)
RETURNS TABLE (user_id uuid, action text, item_id uuid, event_id text, title text, starts_at timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT c.user_id, step.* FROM attendrix_impl.connection c LEFT JOIN attendrix_app.google_integrations g USING (user_id),
    LATERAL (
        SELECT 'create calendar', NULL::uuid, NULL, NULL, NULL::timestamptz WHERE c.calendar_id IS NULL
        UNION ALL
        (SELECT CASE WHEN d.content_hash = 0 THEN 'delete' WHEN d.id_state = 'free' THEN 'insert' ELSE 'update' END, d.item_id,
                coalesce(d.event_id, attendrix.gcal_event_id(c.user_id, d.item_id)), (d.event).title, (d.event).starts_at
         FROM attendrix_impl.calendar_changes(c.user_id) d ORDER BY d.happens_at, d.item_id)
    ) step
    WHERE c.status = 'active' AND g.is_sync_enabled IS NOT FALSE AND (student IS NULL OR c.user_id = student);
END $$;
COMMENT ON FUNCTION attendrix.plan_calendar_sync IS 'What a sync would write now, for one student or for all. Writes nothing.';

CREATE FUNCTION attendrix.export_calendar_event_ids() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    students bigint;
BEGIN
    PERFORM attendrix_app.store_event_ids(l.user_id, array_agg(l.item_id), array_agg(CASE WHEN l.content_hash IS DISTINCT FROM 0 THEN l.event_id END))
    FROM attendrix_impl.calendar_event l JOIN attendrix_app.classes c ON c.class_id = l.item_id GROUP BY l.user_id;
    GET DIAGNOSTICS students = ROW_COUNT;
    RETURN students;
END $$;
COMMENT ON FUNCTION attendrix.export_calendar_event_ids IS 'Writes our class events'' ids into the app''s user_calendar_events. Returns the number of students.';
