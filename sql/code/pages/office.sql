-- The ways in to the office. Each takes a session's secret, and begins with office_member().

CREATE FUNCTION attendrix_impl.office_member(secret text) RETURNS attendrix_impl.visitor
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    visitor attendrix_impl.visitor := attendrix_impl.visitor_with(secret, needs_person => false);
BEGIN
    IF NOT visitor.may_enter_office THEN
        RAISE invalid_role_specification USING MESSAGE = CASE
            WHEN visitor.is_member THEN 'the office needs a new sign-in'
            ELSE 'this address is not in attendrix.office_members'
        END;
    END IF;
    RETURN visitor;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_member IS 'The member who has a session, or an error.';

CREATE FUNCTION attendrix_impl.office_contents(page text, query jsonb, changes text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM attendrix_impl.require_attached() WHERE page NOT IN ('health', 'history');
    RETURN CASE page
        WHEN 'find' THEN attendrix_impl.find(attendrix_impl.typed(query, 'q'))
        WHEN 'week' THEN attendrix_impl.office_week(query)
        WHEN 'class' THEN attendrix_impl.office_class(attendrix_impl.as_uuid(query ->> 'id'))
        WHEN 'add' THEN
            attendrix_impl.models_of(query ->> 'course', attendrix_impl.typed_day(query))
        WHEN 'close' THEN '{}'
        WHEN 'waiting' THEN attendrix_impl.office_waiting(query ->> 'after')
        WHEN 'announce' THEN attendrix_impl.audiences()
        WHEN 'announcements' THEN
            attendrix_impl.shown_announcements((query ->> 'before')::bigint, 21)
        WHEN 'announcement' THEN attendrix_impl.shown_announcement(
            (query ->> 'id')::bigint, coalesce((query ->> 'skip')::integer, 0))::json
        WHEN 'person' THEN attendrix_impl.office_person(attendrix_impl.as_uuid(query ->> 'id'))
        WHEN 'history' THEN attendrix_impl.history((query ->> 'before')::bigint)
        WHEN 'action' THEN attendrix_impl.shown_action((query ->> 'id')::bigint)::json
        WHEN 'health' THEN attendrix_impl.health()
        WHEN 'sheets' THEN
            json_build_object('is_imported', attendrix_impl.imported_schema() IS NOT NULL)
        WHEN 'upload' THEN attendrix_impl.shown_upload(attendrix_impl.as_uuid(query ->> 'id'))
        WHEN 'trial' THEN CASE WHEN NOT attendrix_impl.is_reading_bulk() THEN
            attendrix_impl.try_import(
                changes, ARRAY(SELECT jsonb_array_elements_text(query -> 'people')::uuid))
        END
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_contents IS
    'What a page shows; NULL if there is no such thing.';

CREATE FUNCTION attendrix.office_page(
    session text, page text, query jsonb DEFAULT '{}', changes text DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off SET lock_timeout = '3s' AS $$
DECLARE
    visitor attendrix_impl.visitor := attendrix_impl.office_member(session);
    shown json;
    closed text;
BEGIN
    BEGIN
        shown := attendrix_impl.office_contents(page, query, changes);
    EXCEPTION
        WHEN lock_not_available THEN
            closed := 'a large change has the timetable locked';
        WHEN object_not_in_prerequisite_state OR integrity_constraint_violation THEN
            closed := SQLERRM;
    END;
    RETURN json_build_object(
        'visitor', visitor, 'page', shown, 'closed', closed, 'now', now(),
        'zone', current_setting('timezone'), 'obstacles', attendrix_impl.obstacles(),
        'held_at', (SELECT held_at FROM attendrix_impl.publishing),
        'not_editable', attendrix_impl.why_not_editable());
END $$;
COMMENT ON FUNCTION attendrix.office_page IS
    'What a page under /office shows to a member who has this session. Its form may change in any '
    'release.';

CREATE FUNCTION attendrix.office_action(
    session text, action text, form jsonb, changes text DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off SET lock_timeout = '8s' AS $$
DECLARE
    actor text := (attendrix_impl.office_member(session)).address;
    -- Each form that is shown has a field "once" of its own.
    sent text := md5(concat(actor, action, form - 'confirmed'));
    answer jsonb := '{}';
BEGIN
    PERFORM attendrix_impl.require_attached(), attendrix_impl.take_turn_to_edit();
    IF NOT EXISTS (SELECT FROM attendrix_impl.office_action AS done WHERE fingerprint = sent) THEN
        CASE WHEN action IN ('move', 'cancel', 'add', 'close', 'undo') THEN
            answer := attendrix_impl.edit_classes(actor, action, form, sent);
        WHEN action IN ('hold', 'release', 'release_silently') THEN
            answer := attendrix_impl.hold_or_release(actor, action, form, sent);
        WHEN action IN ('announce', 'correct', 'withdraw') THEN
            answer := attendrix_impl.announce_from_office(actor, action, form, sent);
        WHEN action = 'import' THEN
            answer := attendrix_impl.publish_upload(actor, form, changes, sent);
        ELSE
            PERFORM attendrix_impl.refuse('The office has no such action.');
        END CASE;
    END IF;
    RETURN coalesce(
        (SELECT jsonb_build_object('done', id, 'subject', subject)
         FROM attendrix_impl.office_action AS done WHERE fingerprint = sent),
        answer);
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        RETURN json_build_object('refused',
            'Nothing was changed, because another change has the timetable locked. Send it again.');
    WHEN undefined_column OR undefined_table THEN
        RETURN json_build_object('refused', format(
            'Nothing was changed, because the timetable''s tables have been altered: %s. Tell '
            'whoever runs the database.', SQLERRM));
    -- Among these, whatever the app's own constraints, triggers and policies say.
    WHEN data_exception OR integrity_constraint_violation OR object_not_in_prerequisite_state
      OR plpgsql_error OR syntax_error_or_access_rule_violation THEN
        RETURN json_build_object('refused', SQLERRM);
END $$;
COMMENT ON FUNCTION attendrix.office_action IS
    'Carries out a form of the office once, and records who did; or says why not, or what to '
    'confirm. Its form may change in any release.';

CREATE FUNCTION attendrix.office_upload(session text, kinds text[], names text[], files bytea[])
RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    member text := (attendrix_impl.office_member(session)).address;
    upload uuid := gen_random_uuid();
BEGIN
    DELETE FROM attendrix_impl.office_upload WHERE id = ANY (ARRAY(
        SELECT id FROM attendrix_impl.office_upload WHERE actor = member
        GROUP BY id ORDER BY max(created_at) DESC OFFSET 2));
    INSERT INTO attendrix_impl.office_upload (id, place, actor, kind, name, bytes)
    SELECT upload, place, member, kind, name, bytes
    FROM unnest(kinds, names, files) WITH ORDINALITY AS given (kind, name, bytes, place);
    RETURN upload;
END $$;
COMMENT ON FUNCTION attendrix.office_upload IS
    'Keeps a member''s files until they are published, or for a day. Each keeps their last three '
    'uploads.';

CREATE FUNCTION attendrix.office_file(session text, upload uuid, place integer) RETURNS bytea
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    PERFORM attendrix_impl.office_member(session);
    RETURN (SELECT bytes FROM attendrix_impl.office_upload AS kept
            WHERE id = upload AND kept.place = office_file.place);
END $$;
COMMENT ON FUNCTION attendrix.office_file IS 'One file of an upload, for a member of the office.';

CREATE FUNCTION attendrix.office_rows(session text, part text, at timestamptz) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    PERFORM attendrix_impl.office_member(session);
    RETURN attendrix_impl.call_importer('load', part, at::text);
END $$;
COMMENT ON FUNCTION attendrix.office_rows IS
    'A part of the imported college as JSON, for a member of the office.';
