-- How a person is reached, and what they may choose. Each choice is safe to send twice.

CREATE FUNCTION attendrix_impl.feed_mark(person uuid) RETURNS text
STABLE RETURN coalesce(
    (SELECT left(md5(secret_hash), 12) FROM attendrix_impl.feed WHERE user_id = person), '');
COMMENT ON FUNCTION attendrix_impl.feed_mark IS
    'What tells a person''s feed from an earlier one, or none.';

CREATE FUNCTION attendrix_impl.feed_made_in(secret text) RETURNS text
STABLE RETURN (
    SELECT encode(attendrix_impl.hashed(secret || feed_seed), 'hex') FROM attendrix_impl.session
    WHERE secret_hash = attendrix_impl.hashed(secret)
);
COMMENT ON FUNCTION attendrix_impl.feed_made_in IS
    'The secret of the feed that a session last made. Only its browser can have it shown again.';

CREATE FUNCTION attendrix_impl.preferences_of(person uuid) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT chosen || jsonb_build_object('seen', md5(chosen::text))
        FROM attendrix_app.students, jsonb_build_object(
            'notifications_enabled', notifications_enabled, 'tone', tone,
            'time_format', time_format, 'quiet_start', left(quiet_start::text, 5),
            'quiet_end', left(quiet_end::text, 5), 'brief_time', left(brief_time::text, 5),
            'reminder_minutes', reminder_minutes,
            'off', jsonb_path_query_array(
                coalesce(attendrix_impl.switches_of(person), '{}'),
                '$.keyvalue() ? (@.value == false).key')
        ) AS chosen
        WHERE user_id = person LIMIT 1);
END $$;
COMMENT ON FUNCTION attendrix_impl.preferences_of IS
    'What a person has chosen, and a hash of that.';

CREATE FUNCTION attendrix_impl.own_settings(person uuid, secret text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN attendrix.student_account(person)::jsonb || jsonb_build_object(
        'feed_mark', attendrix_impl.feed_mark(person),
        'feed_secret', (
            SELECT made FROM attendrix_impl.feed, attendrix_impl.feed_made_in(secret) AS made
            WHERE user_id = person AND secret_hash = attendrix_impl.hashed(made)),
        'this_device', (SELECT device_id FROM attendrix_impl.session
                        WHERE secret_hash = attendrix_impl.hashed(secret)),
        'offers_google', current_setting('attendrix.google_redirect_uri') <> '',
        'preferences', attendrix_impl.preferences_of(person),
        'may_choose', attendrix_impl.imported_schema() IS NOT NULL);
END $$;
COMMENT ON FUNCTION attendrix_impl.own_settings IS 'The page "settings".';

CREATE FUNCTION attendrix_impl.change_feed(person uuid, secret text, seen text, is_wanted boolean)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('attendrix feed ' || person, 0));
    IF attendrix_impl.feed_mark(person) <> coalesce(seen, '') THEN
        -- The page then shows how it stands, which after a double click is as was asked.
        RETURN '{"done": "feed_stands"}';
    ELSIF NOT is_wanted THEN
        PERFORM attendrix.revoke_calendar_feed(person);
        RETURN '{"done": "feed_stopped"}';
    END IF;
    UPDATE attendrix_impl.session SET feed_seed = attendrix_impl.new_secret()
        WHERE secret_hash = attendrix_impl.hashed(secret);
    INSERT INTO attendrix_impl.feed (user_id, secret_hash)
    VALUES (person, attendrix_impl.hashed(attendrix_impl.feed_made_in(secret)))
    ON CONFLICT (user_id) DO UPDATE SET secret_hash = excluded.secret_hash;
    RETURN '{"done": "feed_made"}';
END $$;
COMMENT ON FUNCTION attendrix_impl.change_feed IS
    'Makes or ends a feed, unless it has changed since the page was shown.';

CREATE FUNCTION attendrix_impl.choose_preferences(person uuid, form jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    switches constant text[] :=
        '{notif_class_cancelled,notif_class_rescheduled,notif_class_reminder,notif_daily_brief}';
    minutes text := attendrix_impl.typed(form, 'reminder_minutes');
    earlier jsonb;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('attendrix preferences ' || person, 0));
    earlier := attendrix_impl.preferences_of(person);
    IF (CASE WHEN minutes ~ '^\d{1,3}$' THEN minutes::integer END BETWEEN 1 AND 180) IS NOT TRUE
    THEN
        PERFORM attendrix_impl.refuse('A reminder can come from 1 to 180 minutes before its '
            'class.');
    ELSIF num_nulls(attendrix_impl.typed(form, 'quiet_start'),
                    attendrix_impl.typed(form, 'quiet_end')) = 1 THEN
        PERFORM attendrix_impl.refuse('Give both ends of the quiet hours, or neither.');
    END IF;
    PERFORM attendrix_impl.call_importer('set_preferences', jsonb_build_object(
        'person_id', person, 'notifications_enabled', form ? 'notifications_enabled',
        'tone', form -> 'tone', 'time_format', form -> 'time_format',
        'quiet_start', attendrix_impl.typed_time(form, 'quiet_start'),
        'quiet_end', attendrix_impl.typed_time(form, 'quiet_end'),
        'brief_time', coalesce(attendrix_impl.typed_time(form, 'brief_time'), '07:00'),
        'reminder_minutes', minutes::integer,
        'switches', (SELECT jsonb_object_agg(name, form ? name) FROM unnest(switches) AS name)
    )::text);
    -- A repeat finds them changed too, but to just what it asks for.
    IF earlier ->> 'seen' NOT IN (form ->> 'seen', attendrix_impl.preferences_of(person) ->> 'seen')
    THEN
        PERFORM attendrix_impl.refuse(
            'Nothing was saved, because your choices have changed since this page was opened. '
            'Save again to replace them with these.');
    END IF;
    RETURN '{"done": "saved"}';
END $$;
COMMENT ON FUNCTION attendrix_impl.choose_preferences IS
    'Stores a person''s form in the importer''s tables.';
