-- The office's announcements. An audience travels in a form as the JSON [course, group, batch].

CREATE FUNCTION attendrix_impl.audience_name(course text, lab text, batch text) RETURNS text
RETURN coalesce(nullif(concat_ws(', ',
    CASE WHEN course IS NOT NULL THEN format('%s (%s)', (attendrix_impl.course(course)).name,
        course) END,
    'group ' || lab, 'batch ' || batch), ''), 'all students');
COMMENT ON FUNCTION attendrix_impl.audience_name IS 'Whom an announcement is for, in words.';

CREATE FUNCTION attendrix_impl.audiences() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT json_build_object(
            'parts', ARRAY[course, lab, batch], 'value',
            jsonb_build_array(course, lab, batch)::text,
            'name', name)
        FROM (
            SELECT 1, NULL, NULL, NULL, 'All students'
            UNION
            SELECT 2, NULL, NULL, batch_id, 'Batch ' || batch_id FROM attendrix_app.students
            WHERE batch_id IS NOT NULL
            UNION
            SELECT 3, NULL, name, NULL, 'Group ' || name FROM attendrix_impl.groups_in_use() AS name
            UNION
            SELECT 4, course_id, lab, NULL, format('%s (%s)%s', name, course_id, ', group ' || lab)
            FROM attendrix_impl.courses_in_use(), unnest(NULL::text || groups) AS lab
        ) AS audience (place, course, lab, batch, name)
        ORDER BY place, name));
END $$;
COMMENT ON FUNCTION attendrix_impl.audiences IS
    'The page "announce": all whom the office may write to.';

CREATE FUNCTION attendrix_impl.shown_announcements(before bigint, most integer) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT to_jsonb(made) || jsonb_build_object(
            'audience', attendrix_impl.audience_name(course_id, lab_group, batch_id),
            'to', jsonb_build_array(course_id, lab_group, batch_id)::text,
            'seen', md5(concat(title, body, extract(epoch FROM not_before))))
        FROM attendrix.announcements AS made
        WHERE id = ANY (ARRAY(
            SELECT id FROM attendrix_impl.announcement WHERE (id < before) IS NOT FALSE
            ORDER BY id DESC LIMIT most))
        ORDER BY id DESC));
END $$;
COMMENT ON FUNCTION attendrix_impl.shown_announcements IS
    'The page "announcements": the latest few.';

CREATE FUNCTION attendrix_impl.shown_announcement(wanted bigint, skipped integer DEFAULT 0)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made attendrix_impl.announcement := (SELECT one FROM attendrix_impl.announcement AS one
                                         WHERE id = wanted);
BEGIN
    RETURN CASE WHEN made.id IS NOT NULL THEN (
        attendrix_impl.shown_announcements(wanted + 1, 1)::jsonb -> 0) || jsonb_build_object(
        'history', ARRAY(
            SELECT to_jsonb(done) - 'fingerprint' FROM attendrix_impl.office_action AS done
            WHERE subject = 'announcement ' || wanted ORDER BY id DESC),
        'recipients', ARRAY(
            SELECT jsonb_build_object(
                'user_id', user_id, 'name', left(full_name, 200), 'outcome', outcome,
                'reason', reason, 'channel', channel)
            FROM attendrix.notification_log AS log
            LEFT JOIN attendrix_app.students USING (user_id)
            WHERE log.expires_at = made.expires_at AND log.subject = 'announcement:' || wanted
            ORDER BY outcome = 'accepted', outcome <> 'no_device', full_name, user_id
            OFFSET skipped LIMIT 200))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.shown_announcement IS
    'The page "announcement", with 200 of its students: first those whom it has not reached.';

CREATE FUNCTION attendrix_impl.announce_from_office(
    actor text, action text, form jsonb, fingerprint text
)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_title text := attendrix_impl.typed(form, 'title');
    new_body text := attendrix_impl.typed(form, 'body');
    audience text[] := ARRAY(SELECT jsonb_array_elements_text((form ->> 'to')::jsonb));
    leaves_at timestamptz;
    wanted bigint := attendrix_impl.typed(form, 'id');
    earlier jsonb := attendrix_impl.shown_announcement(wanted);
    warning jsonb;
BEGIN
    IF action <> 'withdraw' AND num_nulls(new_title, new_body) > 0 THEN
        PERFORM attendrix_impl.refuse('An announcement needs a title and a message.');
    ELSIF num_nonnulls(attendrix_impl.typed(form, 'day'), attendrix_impl.typed(form, 'start')) > 0
    THEN
        leaves_at := attendrix_impl.typed_instant(attendrix_impl.typed_day(form),
            attendrix_impl.typed_time(form, 'start'));
        IF leaves_at < now() - interval '5 minutes' THEN
            PERFORM attendrix_impl.refuse('That time is over. Leave it blank to send at once.');
        END IF;
    END IF;
    PERFORM attendrix_impl.announced_text('the title', new_title, most => 200),
            attendrix_impl.announced_text('the message', new_body, most => 1000);

    IF action = 'withdraw' THEN
        PERFORM attendrix.cancel_announcement(wanted, stop_rest => true);
    ELSIF action = 'correct' THEN
        IF earlier ->> 'left_at' IS NOT NULL THEN
            PERFORM attendrix_impl.refuse(
                'It has left already. Send your text as a correction, below.');
        ELSIF earlier ->> 'seen' IS DISTINCT FROM form ->> 'seen' THEN
            RETURN jsonb_build_object('is_stale', true, 'refused',
                'It has been changed since you opened the page, so nothing was saved. Check it, '
                'and save again.');
        END IF;
        PERFORM attendrix.edit_announcement(wanted, new_title, new_body,
                                            coalesce(leaves_at, now()));
    ELSE
        IF cardinality(audience) <> 3 THEN
            PERFORM attendrix_impl.refuse('Choose whom it is for.');
        END IF;
        SELECT jsonb_build_object(
            'students', count(*),
            'audience', attendrix_impl.audience_name(audience[1], audience[2], audience[3]),
            'title', new_title, 'body', new_body, 'leaves_at', leaves_at, 'urgent', form ? 'urgent',
            'sent_before_at', (
                SELECT max(created_at) FROM attendrix_impl.announcement
                WHERE (title, body) = (new_title, new_body)
                  AND ARRAY[course_id, lab_group, batch_id] = audience AND cancelled_at IS NULL))
        INTO warning FROM attendrix_impl.addressees(audience[1], audience[2], audience[3]);
        IF warning -> 'students' = '0' THEN
            PERFORM attendrix_impl.refuse(format('No student is in %s.', warning ->> 'audience'));
        ELSIF md5(warning::text) IS DISTINCT FROM form ->> 'confirmed' THEN
            RETURN jsonb_build_object(
                'confirm', warning || jsonb_build_object('mark', md5(warning::text)));
        END IF;
        -- Whoever still waits for the one that it corrects gets only the correction.
        PERFORM attendrix.cancel_announcement(wanted, stop_rest => true) WHERE earlier IS NOT NULL;
        wanted := attendrix_impl.add_announcement(
            new_title, new_body, audience[1], audience[2], audience[3], leaves_at, form ? 'urgent');
    END IF;
    PERFORM attendrix_impl.record_action(actor, action, format(
        '%s “%s” to %s',
        CASE action WHEN 'announce' THEN 'Announced' WHEN 'correct' THEN 'Corrected'
            ELSE 'Stopped' END,
        made.title, attendrix_impl.audience_name(course_id, lab_group, batch_id)
    ), NULL, 'announcement ' || id, fingerprint)
    FROM attendrix_impl.announcement AS made WHERE id = wanted;
    RETURN '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.announce_from_office IS
    'The actions announce, correct and withdraw. A new one is first shown with its audience''s '
    'size.';
