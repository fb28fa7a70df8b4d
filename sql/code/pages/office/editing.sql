-- Editing classes through attendrix_app.edit_classes().

CREATE FUNCTION attendrix_impl.why_not_editable() RETURNS text
STABLE RETURN CASE
    WHEN attendrix_impl.is_following() THEN
        'This server only reads the app''s database, so classes are changed in the app.'
    WHEN attendrix_impl.adapter_function('edit_classes') IS NULL
       OR attendrix_impl.part_is_idle('edit_classes') THEN
        'Classes are kept in the app''s own tables, and are changed there. An administrator can '
        'allow it here with the function attendrix_app.edit_classes.'
END;
COMMENT ON FUNCTION attendrix_impl.why_not_editable IS
    'Why the office cannot edit classes; NULL if it can.';

CREATE FUNCTION attendrix_impl.office_class(id uuid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class attendrix_impl.step := (SELECT step FROM attendrix_impl.as_they_stand(ARRAY[id]) AS step
                                  LIMIT 1);
    item attendrix_impl.published := class.item;
BEGIN
    RETURN CASE WHEN class.class_id IS NOT NULL THEN json_build_object(
        'class', attendrix_impl.office_entry(item), 'seen', attendrix_impl.mark_of(class),
        'people', (SELECT count(*) FROM attendrix_impl.students_of(
            'class', item.course_id, item.lab_group, NULL, item.teacher_id)),
        'slot', (SELECT json_build_object('classes', count(*), 'until', max((before).starts_at))
                 FROM attendrix_impl.weekly_slot(class)),
        'history', attendrix_impl.history(NULL, id))
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.office_class IS 'The page "class".';

CREATE FUNCTION attendrix_impl.models_of(course text, day date) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT DISTINCT ON (lab_group, details ->> 'title', teacher_id) attendrix_impl.entry(class)
        FROM attendrix_impl.current_classes(ARRAY(
            SELECT class_id FROM attendrix_app.classes WHERE course_id = course)) AS class
        ORDER BY lab_group NULLS FIRST, details ->> 'title', teacher_id,
                 abs(starts_at::date - coalesce(day, current_date)), app_id));
END $$;
COMMENT ON FUNCTION attendrix_impl.models_of IS
    'The page "add": for each group, type and teacher of a course, its class nearest to a day.';

CREATE FUNCTION attendrix_impl.shown_steps(steps attendrix_impl.step[]) RETURNS jsonb
STABLE RETURN jsonb_build_object('count', cardinality(steps), 'first', ARRAY(
    SELECT jsonb_build_object(
        'id', class_id, 'title', (item).course_name, 'group', (item).lab_group, 'before', before,
        'after', after)
    FROM unnest(steps[:40])
));
COMMENT ON FUNCTION attendrix_impl.shown_steps IS 'Some steps as the template "steps" shows them.';

CREATE FUNCTION attendrix_impl.edit_in_words(action text, steps attendrix_impl.step[], form jsonb)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first attendrix_impl.step := steps[1];
    at timestamptz := coalesce((first.before).starts_at, (first.after).starts_at);
    classes text := attendrix_impl.counted(cardinality(steps), 'class', 'classes');
BEGIN
    IF action = 'undo' THEN
        RETURN format('Undid, for %s: ', classes) || (
            SELECT summary FROM attendrix_impl.office_action WHERE id = (form ->> 'id')::bigint);
    END IF;
    RETURN CASE action
        WHEN 'close' THEN format('Closed %s%s (%s)',
            to_char(attendrix_impl.typed_day(form), 'Dy FMDD Mon YYYY'),
            ' from ' || to_char(attendrix_impl.typed_time(form, 'start'), 'HH24:MI'), classes)
        ELSE concat_ws(' ',
            CASE WHEN action = 'add' THEN 'Added'
                 WHEN action = 'cancel' THEN 'Cancelled'
                 WHEN (first.before).is_cancelled THEN 'Put back on'
                 ELSE 'Moved'
            END,
            (first.item).course_name, 'for ' || (first.item).lab_group,
            CASE WHEN cardinality(steps) > 1 THEN 'weekly from' ELSE 'on' END,
            to_char(at, 'Dy FMDD Mon YYYY "at" HH24:MI'),
            CASE WHEN cardinality(steps) > 1 THEN format('(%s)', classes) END)
    END;
END $$;
COMMENT ON FUNCTION attendrix_impl.edit_in_words IS 'An edit''s line in the history.';

CREATE FUNCTION attendrix_impl.take_steps(steps attendrix_impl.step[], action bigint, reason text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken bigint;
BEGIN
    PERFORM attendrix_impl.call_adapter('edit_classes', ARRAY[jsonb_agg(
        coalesce(to_jsonb(after), '{}') || jsonb_build_object(
            'class_id', class_id, 'is_removed', (after).starts_at IS NULL,
            'like_id', nullif((item).app_id, class_id), 'lab_group', (item).lab_group))::text])
    FROM unnest(steps);
    -- A trigger, a policy or a team's function may have done something else. A table may have no
    -- place for the reason.
    WITH noted AS (
        INSERT INTO attendrix_impl.class_edit (action_id, class_id, before, after, reason)
        SELECT action, class_id, to_jsonb(step.before), to_jsonb(stands.before), take_steps.reason
        FROM unnest(steps) AS step
        LEFT JOIN attendrix_impl.as_they_stand(ARRAY(SELECT class_id FROM unnest(steps))) AS stands
            USING (class_id)
        WHERE to_jsonb(stands.before) - 'cancellation_reason'
            IS NOT DISTINCT FROM to_jsonb(step.after) - 'cancellation_reason'
        RETURNING 1
    )
    SELECT count(*) INTO taken FROM noted;
    IF taken <> cardinality(steps) THEN
        PERFORM attendrix_impl.refuse(
            'The app''s tables did not take this edit, so nothing was changed.');
    END IF;
    -- So that the next page can say when it leaves.
    PERFORM attendrix_impl.catch_up() WHERE NOT attendrix_impl.is_reading_bulk();
END $$;
COMMENT ON FUNCTION attendrix_impl.take_steps IS
    'Edits the app''s classes, and notes how to undo that.';

CREATE FUNCTION attendrix_impl.edit_classes(actor text, action text, form jsonb, fingerprint text)
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reason text := attendrix_impl.typed_text(form, 'reason', 200);
    class attendrix_impl.step;
    steps attendrix_impl.step[];
    warning jsonb;
    skipped bigint := 0;
    subject text;
    made bigint;
BEGIN
    PERFORM attendrix_impl.refuse(why) FROM attendrix_impl.why_not_editable() AS why
    WHERE why IS NOT NULL;
    IF action IN ('move', 'cancel') THEN
        class := (SELECT step FROM attendrix_impl.as_they_stand(
            ARRAY[attendrix_impl.as_uuid(form ->> 'id')]) AS step);
        IF attendrix_impl.mark_of(class) IS DISTINCT FROM form ->> 'seen' THEN
            RETURN jsonb_build_object('is_stale', true, 'refused',
                'This class has changed since you opened the page, so nothing was saved. It is '
                'shown as it is now, with what you typed. Check it, and send it again.');
        END IF;
    END IF;
    steps := ARRAY(
        SELECT step FROM attendrix_impl.planned_steps(action, form, class, fingerprint::uuid)
            AS step
        WHERE before IS DISTINCT FROM after
        ORDER BY coalesce((before).starts_at, (after).starts_at), class_id);
    IF steps = '{}' AND action NOT IN ('close', 'undo') THEN
        PERFORM attendrix_impl.refuse('That is how the class is already. Change its day, time or '
            'room.');
    ELSIF action = 'undo' THEN
        skipped := (SELECT count(*) FROM attendrix_impl.class_edit
                    WHERE action_id = (form ->> 'id')::bigint)
            - cardinality(steps);
    END IF;

    warning := jsonb_build_object(
        'steps', attendrix_impl.shown_steps(steps),
        'clashes', attendrix_impl.clashes_of(
            steps, undone => CASE action WHEN 'undo' THEN (form ->> 'id')::bigint END),
        'skipped', skipped);
    IF (action = 'close' OR cardinality(steps) > 1 AND action <> 'undo' OR skipped > 0
        OR warning -> 'clashes' <> '[]')
       AND md5(warning::text) IS DISTINCT FROM form ->> 'confirmed'
    THEN
        RETURN jsonb_build_object(
            'confirm', warning || jsonb_build_object('mark', md5(warning::text)));
    END IF;
    subject := CASE action
        WHEN 'undo' THEN (form ->> 'id')::bigint::text
        WHEN 'close' THEN to_json(attendrix_impl.closed_since(form)) #>> '{}'
    END;
    made := attendrix_impl.record_action(
        actor, action, attendrix_impl.edit_in_words(action, steps, form), reason, subject,
        fingerprint);
    PERFORM attendrix_impl.take_steps(steps, made, reason) WHERE steps <> '{}';
    RETURN '{}';
END $$;
COMMENT ON FUNCTION attendrix_impl.edit_classes IS
    'The actions move, cancel, add, close and undo. One that clashes, or is of many classes, is '
    'first shown, and is done only if it is still just that.';

CREATE FUNCTION attendrix_impl.shown_action(wanted bigint) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    door attendrix_impl.publishing := (SELECT publishing FROM attendrix_impl.publishing);
    ids uuid[] := ARRAY(SELECT class_id FROM attendrix_impl.class_edit WHERE action_id = wanted);
BEGIN
    RETURN (
        SELECT to_jsonb(done) - 'fingerprint' || jsonb_build_object(
            'undone_by', attendrix_impl.undoing_of(id), 'is_closure', attendrix_impl.is_closure(id),
            'stands', EXISTS (SELECT FROM attendrix_impl.undoing_steps(id)),
            'steps', attendrix_impl.shown_steps(ARRAY(
                SELECT ROW(class_id, item,
                           jsonb_populate_record(NULL::attendrix_impl.class_state, before),
                           jsonb_populate_record(NULL::attendrix_impl.class_state,
                               after))::attendrix_impl.step
                FROM attendrix_impl.class_edit
                LEFT JOIN attendrix_impl.current_classes(ids) AS item ON app_id = class_id
                WHERE action_id = wanted
                ORDER BY coalesce(before, after) ->> 'starts_at', class_id)),
            'wait', (
                SELECT to_jsonb(wait) FROM attendrix_impl.waiting,
                       attendrix_impl.wait_of(door, since) AS wait
                WHERE app_id = ANY (ids) AND state <> 'undone' LIMIT 1))
        FROM attendrix_impl.office_action AS done WHERE id = wanted);
END $$;
COMMENT ON FUNCTION attendrix_impl.shown_action IS 'The page "action".';
